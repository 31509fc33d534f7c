// A worker's operations: where they come from, and the one place where each ends.
#pragma once

#include <set>

#include "lib/protocol/channel.hpp"
#include "lib/protocol/express.hpp"
#include "lib/protocol/losses.hpp"
#include "lib/session/sessions.hpp"

namespace weir {

inline constexpr uint64_t longest_message = (uint64_t{1} << 48) - 1;

class Operations {
public:
    // on_room() ends a sleep that followed WEIR_AGAIN.
    Operations(const Settings& settings, Sessions& sessions, Names& names, RetentionBudget& retained,
               Completions& completions, Losses& losses, Express& express, const Pace& pace,
               std::function<void()> on_room);

    // Whether the application may post one more. Throws at the ceiling, unless a quiet one can try again.
    bool admit(Peer* peer, uint32_t flags);
    bool is_full(size_t completions) const { return gauge.used + completions >= gauge.limit; }

    // With WEIR_INJECT the buffer is copied. If this throws, nothing was opened.
    Operation& open(uint8_t kind, Peer* peer, void* user, const weir_options& options, Buffer buffer = {});
    // A send of a copy, for a message that was lost after its own send had completed. It counts against
    // MAX_RETAINED, as it did, and not against MAX_OPERATIONS.
    Operation& open_copy(Peer& peer, Bytes payload);
    // Makes such a one of a send that waits to be matched, if the budget has room.
    void complete_from_copy(Operation& send) noexcept;
    bool has_copies() const { return copies_ > 0; }
    // The peer has given such a one up, so the next operation on it is to fail.
    void note_dropped_copy(Peer& peer) noexcept;
    Operation& open_internal(Peer& peer) { return open(Operation::internal, &peer, nullptr, {}); }
    // One is ready, within the limit; open_spare() takes it, and sets no deadline.
    bool has_spare(size_t completions) const { return pool_.has_spare() && !is_full(completions); }
    Operation& open_spare(uint8_t kind, Peer* peer, void* user, const weir_options& options, Time time) {
        ++gauge.used;
        if (peer) ++peer->operations;
        Operation& operation = pool_.take_spare();
        operation.began = time;
        operation.peer = peer;
        operation.user = user;
        operation.flags = options.flags;
        operation.label = options.label;
        operation.step = Step::ending;
        operation.kind = kind;
        operation.plain = false;
        operation.has_data = false;
        operation.buffer.point_at(nullptr, 0);
        return operation;
    }
    void set_deadline(Operation& operation, Time deadline);
    void assign(Operation& operation, Peer* peer);

    // Joins the peer's `messages` or `requests`, unless it is to fail for an earlier loss.
    void submit(Operation& operation, Step step);
    // Joins them, at the back unless it has a successor, and leaves them.
    void enqueue(Operation& operation, Step step, Operation* successor = nullptr);
    void dequeue(Operation& operation);

    // Queues a control frame.
    template <typename Frame>
    Operation& note(Peer& peer, const Frame& frame) {
        static_assert(sizeof frame <= RetentionBudget::slip_size);
        Operation& operation = open_note(peer, sizeof frame, nullptr);
        new (operation.buffer.data()) Frame(frame);
        return operation;
    }
    Operation& note(Peer& peer, Bytes frame, Operation* successor);
    // Counts it against what a peer may make us hold.
    static void count_as_answer(Operation& operation);

    // Null unless the peer names one of its own operations that still exists.
    Operation* find(uint64_t id, const Peer* peer);

    // Completes and frees it. Nothing else refers to it.
    void finish(Operation& operation, weir_status status = WEIR_OK, std::string_view cause = {}) noexcept;
    // Only completes it: it lives on unseen, and leaves the application's buffer alone.
    void orphan(Operation& operation, weir_status status);
    // A matched receive is for any peer again, and is yet to be started.
    void unmatch(Operation& receive) noexcept;
    // Only frees it.
    void release(Operation& operation) noexcept;
    // One whose id no peer has been told.
    void release_plain(Operation& operation) {
        if (operation.peer) --operation.peer->operations;
        operation.step = Step::free;

        --gauge.used;
        pool_.give(operation);
    }

    // `visit` may finish the operation, or others.
    template <typename Visit>
    void for_each(Visit&& visit) {
        pool_.for_each([&](Operation& operation) {
            if (is_under_way(operation)) visit(operation);
        });
    }
    template <typename Visit>
    void for_each(const Peer* peer, Visit&& visit) {
        if (peer->operations == 0) return;
        for_each([&](Operation& operation) {
            if (operation.peer == peer) visit(operation);
        });
    }
    Operation* at(uint32_t index) { return pool_.find(index); }

    static bool is_under_way(const Operation& operation) {
        return operation.step != Step::free && operation.step != Step::ended;
    }

    Time due() const { return deadlines_.empty() ? never : deadlines_.begin()->first; }
    // Completes those that had ended while memory was short.
    void complete_ended();
    Operation* take_overdue(Time time);
    // Ends a sleep that followed WEIR_AGAIN.
    void offer_room();
    // Frees what a past peak took, and gives the bytes.
    size_t shrink() noexcept { return pool_.shrink(gauge.used + copies_); }

    Gauge gauge;
    uint64_t undirected = 0;  // posted receives for any peer
    Pool<SmallBlock> blocks;

private:
    bool admit_quiet(Peer& peer);

    void adopt_copy(Operation& send, std::unique_ptr<std::byte[]> copy, size_t length) noexcept;
    void stock_for_note();
    Operation& open_note(Peer& peer, size_t length, Operation* successor);
    void inject(Operation& operation);
    void complete(Operation& operation, weir_status status, std::string_view cause, uint32_t flags) noexcept;
    void complete_in_general(Operation& operation, uint8_t kind, weir_status status, std::string_view cause,
                             uint32_t flags) noexcept;
    void tidy(Operation& operation) noexcept;
    void renew(Operation& operation) noexcept;
    void go_on_as_send(Operation& put) noexcept;
    void end_child(Operation& child, weir_status status, std::string_view cause) noexcept;

    Pool<Operation> pool_;
    Sessions& sessions_;
    Names& names_;
    RetentionBudget& retained_;
    Completions& completions_;
    Losses& losses_;
    Express& express_;
    const Pace& pace_;
    const std::function<void()> on_room_;

    std::set<std::pair<Time, Operation*>> deadlines_;
    // So that the one last overdue can be given another when the heap has run out.
    decltype(deadlines_)::node_type spare_deadline_;
    List<Operation> ended_;
    // For a control frame when the heap has run out, since ending an operation may take one.
    Operation* reserve_ = nullptr;
    SmallBlock* reserve_block_ = nullptr;
    uint64_t copies_ = 0;
    bool said_again_ = false;
};

const char* kind_name(uint8_t kind);

}  // namespace weir
