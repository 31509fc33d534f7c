// An endpoint is one weir worker.
//
// The provider keeps no record of an operation. Its weir label holds the flags of its libfabric completion,
// which also say to which queue and counter it belongs, and FI_COMPLETION if success is to be reported.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <unordered_map>
#include <vector>

#include "address_vector.hpp"
#include "completion_queue.hpp"
#include "counter.hpp"
#include "region.hpp"
#include "support/clock.hpp"

namespace weir::ofi {

extern fi_ops_msg untagged_operations;
extern fi_ops_tagged tagged_operations;
extern fi_ops_rma rma_operations;
extern fi_ops_atomic atomic_operations;

int query_atomic(fid_domain*, fi_datatype type, fi_op operation, fi_atomic_attr* attributes, uint64_t flags);

// As libfabric returns addresses: as much as fits, and the whole length. False if it was cut short.
inline bool copy_address(const weir_address& address, void* buffer, size_t& length) {
    if (length != 0) std::memcpy(buffer, &address, std::min(length, sizeof address));
    return std::exchange(length, sizeof address) >= sizeof address;
}

// Bits of a label that no completion flag uses.
namespace label {
inline constexpr uint32_t watch = 1U << 27;     // a receive that stands for a program's probes
inline constexpr uint32_t in_queue = 1U << 28;  // takes room in the transmit queue
inline constexpr uint32_t discard = 1U << 29;   // a receive that wants none of its message
inline constexpr uint32_t notice = 1U << 31;    // the standing receive for notices
inline constexpr uint32_t special = watch | in_queue | discard | notice;
}  // namespace label

// Marks a call, such as fi_inject, that reports no success whatever the queue's binding.
inline constexpr uint64_t unreported = uint64_t{1} << 63;
inline constexpr uint64_t injected = FI_INJECT | unreported;

class Endpoint : public Member<Endpoint, fid_ep>, public Hook<> {
public:
    static int open(Domain& domain, const fi_info& info, fid_ep*& endpoint, void* context);
    ~Endpoint();

    int close();
    int bind(fid_t other, uint64_t flags);
    int control(int command, void* value);

    weir_worker* worker() const { return worker_; }
    uint64_t default_transmit_flags() const { return transmit_.flags; }
    uint64_t default_receive_flags() const { return receive_.flags; }
    size_t min_multi_receive = 64;

    // ---- Addresses ----

    bool uses(const AddressVector& vector) const { return addresses_ && &**addresses_ == &vector; }
    int learn(fi_addr_t index);
    void forget(fi_addr_t index);

    // 0 until it has been used.
    weir_peer known_peer(fi_addr_t index) const { return index < peers_.size() ? peers_[index] : 0; }
    weir_peer known_source(uint64_t interface, fi_addr_t index) const {
        const uint64_t directed = FI_DIRECTED_RECV | (interface == FI_TAGGED ? tagged_directed_receive : 0);
        if (index != FI_ADDR_UNSPEC && (capabilities_ & directed)) return known_peer(index);
        return enabled_ ? WEIR_ANY_PEER : 0;
    }

    // Each gives 0, or an error to return.
    int find_destination(fi_addr_t index, weir_peer& peer) {
        peer = known_peer(index);
        return peer != 0 ? 0 : add_peer(index, peer);
    }
    int find_source(uint64_t interface, fi_addr_t index, weir_peer& peer) {
        peer = known_source(interface, index);
        return peer != 0 ? 0 : add_peer(index, peer);
    }

    // ---- Posting. `kind` is the completion's flags, and `flags` the call's ----

    weir_options transmit_options(uint32_t kind, uint64_t flags) const {
        const uint32_t report = flags & unreported ? 0 : (flags | transmit_.implied) & FI_COMPLETION;
        weir_options options = {.size = sizeof options, .label = kind | report};
        if (flags & FI_INJECT) options.flags |= WEIR_INJECT;
        if (!report && !(kind & counted_)) {
            options.flags |= WEIR_QUIET;
        } else if (kind & FI_SEND) {
            if (flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)) options.flags |= WEIR_DELIVERED;
            if (flags & FI_MATCH_COMPLETE) options.flags |= WEIR_MATCHED;
        } else if (kind == (FI_RMA | FI_WRITE) && (flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE))) {
            options.flags |= WEIR_DELIVERED;
        }
        return options;
    }

    // A receive that has been matched is past cancelling, since its message would be lost.
    weir_options receive_options(uint32_t kind, uint64_t flags) const {
        const uint32_t report = (flags | receive_.implied) & FI_COMPLETION;
        return {.size = sizeof(weir_options), .flags = receive_flags_, .label = kind | report};
    }

    // What a call that posts an operation returns.
    int posted(weir_status status) {
        if (status != WEIR_OK) [[unlikely]]
            return on_refusal(status);
        at_limit_since_ = 0;
        return 0;
    }

    // `post` takes the options. Those that will complete are held to the transmit queue's size, since a
    // program that counts them has no other reason to poll.
    template <typename Post>
    int post_one_sided(weir_options options, Post&& post) {
        if (options.flags & WEIR_QUIET) return posted(post(&options));
        if (one_sided_room_ == 0) return on_refusal(WEIR_AGAIN);
        options.label |= label::in_queue;
        const int result = posted(post(&options));
        one_sided_room_ -= result == 0;
        return result;
    }

    int cancel(void* context);
    void on_missed_peek(weir_peer peer);

    // ---- Regions ----

    int expose(const Region& region);
    void withdraw(const Region& region);

    // ---- Completions ----

    static constexpr size_t batch_size = 64;
    bool is_awake() const { return awake_; }
    void progress() {
        if (awake_) collect();
    }
    void after_poll(weir_status status) {
        if (status != WEIR_OK || owes_notice_receive_) [[unlikely]]
            on_troubled_poll(status);
    }
    // A success that has FI_COMPLETION alone of these needs only its entry in this queue.
    uint32_t telling_labels(const CompletionQueue& queue) const;
    bool arm() const { return !awake_ || weir_arm(worker_) == WEIR_OK; }

    // Routes one completion to its counter and queue.
    void complete(const weir_completion& completion);

    // The outcome of a peek, which is always reported and never counted.
    void report(const weir_completion& completion, uint64_t flags);

private:
    struct Side {
        CompletionQueue* queue = nullptr;
        uint64_t implied = 0;  // FI_COMPLETION, unless the queue was bound selectively
        uint64_t flags = 0;    // for the calls that take none
    };

    Endpoint(Domain& domain, const fi_info& info, void* context);
    int bind_queue(CompletionQueue& queue, uint64_t flags);
    int bind_counter(Counter& counter, uint64_t flags);
    int enable();
    // It must know a peer before that is first addressed, to name it as a source or not to take it for a
    // client.
    bool learns_at_once() const { return (capabilities_ & FI_SOURCE) || is_service_; }
    int add_peer(fi_addr_t index, weir_peer& peer);
    fi_addr_t index_of(weir_peer peer) const;

    [[gnu::cold]] int on_refusal(weir_status status) noexcept;

    size_t collect();
    [[gnu::cold]] void on_troubled_poll(weir_status status) noexcept;
    void take_loss(const weir_completion& event);
    void take_watch(const weir_completion& watch);
    void end_job(const char* cause);
    void abort_queues();
    void take_notice(const weir_completion& notice);
    void await_notice();

    weir_worker* worker_ = nullptr;
    std::vector<weir_peer> peers_;  // by index; 0 until first used
    const uint64_t capabilities_;
    Side transmit_, receive_;
    uint32_t counted_ = 0;  // the directions that have a counter
    size_t one_sided_room_;
    bool enabled_ = false;

    // An endpoint with no messages, no region, no peer and no use for remote data has nothing to progress.
    // Open MPI polls one such beside the busy one.
    bool awake_ = false;
    bool owes_notice_receive_ = false;  // there was no room for it

    std::array<Counter*, 4> counters_{};  // by direction
    std::optional<AddressVector::Use> addresses_;
    std::unordered_multimap<weir_peer, fi_addr_t> indices_;  // with FI_SOURCE
    std::unordered_map<const Region*, weir_region*> regions_;
    std::unordered_multimap<void*, uint32_t> stranded_;  // receives whose peer has left: context to label
    std::unordered_map<weir_peer, Time> watches_due_;
    const bool under_mpi_;
    const bool is_service_;
    // An MPI program may hold a receive from a rank that has finalized, and cancel it later.
    const uint32_t receive_flags_ = WEIR_NO_CANCEL | (under_mpi_ ? WEIR_PERSISTENT : 0);
    bool aborted_ = false;
    bool has_told_of_limit_ = false;
    Time at_limit_since_ = 0;  // with nothing accepted since
};

inline uint64_t usual(fid_ep* endpoint) { return Endpoint::of(endpoint).default_transmit_flags(); }

// A label holds one of these four, which are neighbours.
inline constexpr uint32_t directions = FI_READ | FI_WRITE | FI_RECV | FI_SEND;
inline uint32_t Endpoint::telling_labels(const CompletionQueue& queue) const {
    uint32_t telling = FI_COMPLETION | FI_MULTI_RECV | label::special | counted_;
    if (receive_.queue != &queue) telling |= FI_RECV;
    if (transmit_.queue != &queue) telling |= directions & ~FI_RECV;
    return telling;
}

inline uint64_t flags_of(const weir_completion& completion) {
    constexpr uint32_t shown = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | directions | FI_MULTI_RECV;
    return (completion.label & shown) | (completion.flags & WEIR_HAS_DATA ? FI_REMOTE_CQ_DATA : 0);
}

inline void fill_entry(fi_cq_tagged_entry& entry, const weir_completion& completion, uint64_t flags) {
    entry.flags = flags;
    entry.op_context = completion.user;
    entry.len = completion.length;
    entry.buf = completion.buffer;
    entry.data = completion.data;
    entry.tag = completion.tag;
}

inline size_t direction_index(uint32_t flags) {
    return std::countr_zero(flags & directions) - std::countr_zero(directions);
}

}  // namespace weir::ofi
