// A worker's operations: where they come from, and the one place where each ends.
#pragma once

#include <set>

#include "lib/base/pool.hpp"
#include "lib/protocol/peer.hpp"

#include "lib/base/wire.hpp"

namespace weir {

class Worker;

class Operations {
public:
    Operations(Worker& worker, uint64_t limit);

    // Whether the application may post one more. Throws at the ceiling, unless a quiet one can try again.
    bool admit(Peer* peer, uint32_t flags);
    bool is_full(size_t completions) const { return gauge.used + completions >= gauge.limit; }

    Operation& open(uint8_t kind, Peer* peer, void* user, const weir_options& options);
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
    // Replaces the buffer by a copy.
    void inject(Operation& operation);
    void set_deadline(Operation& operation, Time deadline);
    void assign(Operation& operation, Peer* peer);

    // Joins the peer's `messages` or `requests`, and leaves them.
    void enqueue(Operation& operation, Step step);
    void dequeue(Operation& operation);

    // Queues a control frame. An answer counts against what a peer may make us hold.
    template <typename Frame>
    void note(Peer& peer, const Frame& frame, bool is_answer = false) {
        static_assert(sizeof frame <= sizeof(SmallBlock::bytes));
        note(peer, bytes_of(frame), is_answer);
    }
    void note(Peer& peer, Bytes frame, bool is_answer);
    void count_as_answer(Operation& operation);

    // Null unless the peer names one of its own operations that still exists.
    Operation* find(uint64_t id, const Peer* peer);

    // Completes and frees it. Nothing else refers to it.
    void finish(Operation& operation, weir_status status = WEIR_OK, std::string_view cause = {});
    // Only completes it: it lives on unseen, and leaves the application's buffer alone.
    void orphan(Operation& operation, weir_status status);
    // Only frees it.
    void release(Operation& operation);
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
        for (uint32_t at = 0; at < pool_.size(); ++at) {
            if (pool_[at].step != Step::free) visit(pool_[at]);
        }
    }
    template <typename Visit>
    void for_each(const Peer* peer, Visit&& visit) {
        if (peer->operations == 0) return;
        for_each([&](Operation& operation) {
            if (operation.peer == peer) visit(operation);
        });
    }
    Operation& at(uint32_t index) { return pool_[index]; }

    Time due() const { return deadlines_.empty() ? never : deadlines_.begin()->first; }
    Operation* take_overdue(Time time);
    // Ends a sleep that followed WEIR_AGAIN.
    void offer_room();

    Gauge gauge;
    Pool<SmallBlock> blocks;

private:
    bool admit_quiet(Peer& peer);
    void complete(Operation& operation, weir_status status, std::string_view cause, uint32_t flags);
    void tidy(Operation& operation);
    void end_child(Operation& child, weir_status status, std::string_view cause);

    Worker& worker_;

    Pool<Operation> pool_;
    std::set<std::pair<Time, Operation*>> deadlines_;
    bool said_again_ = false;
};

const char* kind_name(uint8_t kind);

}  // namespace weir
