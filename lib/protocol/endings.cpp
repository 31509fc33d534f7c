#include "lib/protocol/endings.hpp"

#include "lib/base/best_effort.hpp"

namespace weir {
namespace {

constexpr int scans_before_sorting = 16;
constexpr uint8_t most_graces = 120;
constexpr Time closing_span = 5 * millisecond;  // about what a transport takes to let go

bool is_cancelable(const Operation& operation, void* user) {
    return operation.user == user && Operations::is_under_way(operation) && operation.is_visible() &&
           !operation.transfer.parent && operation.transfer.verdict == WEIR_OK;
}

bool has_begun(const Operation& operation) {
    return operation.step != Step::posted && operation.step != Step::unsent &&
           operation.step != Step::unstarted;
}

bool persists(const Operation& operation, const Ending& ending) {
    return operation.step == Step::posted && (operation.flags & WEIR_PERSISTENT) &&
           ending.status == WEIR_ERR_UNREACHABLE && !ending.timed_out && !operation.peer->has_connected();
}

}  // namespace

void Endings::cancel(void* user) {
    Operation* operation = find(user);
    if (!operation) fail(WEIR_ERR_NOT_FOUND, "no operation under way has this `user`; it may have completed");
    if ((operation->flags & WEIR_NO_CANCEL) && has_begun(*operation)) {
        operation->transfer.is_unwanted = operation->kind == WEIR_RECEIVE;
        fail(WEIR_ERR_INVALID, "the operation has begun, and was posted with WEIR_NO_CANCEL");
    }
    stop(*operation, WEIR_ERR_CANCELED);
}

Operation* Endings::find(void* user) {
    for (Operation* likely : receiver_.oldest_and_newest()) {
        if (likely && is_cancelable(*likely, user)) return likely;
    }
    for (auto at = std::lower_bound(by_user_.begin(), by_user_.end(), std::pair(user, uint32_t{0}));
         at != by_user_.end() && at->first == user; ++at) {
        Operation* known = operations_.at(at->second);
        if (known && is_cancelable(*known, user)) return known;
    }
    const bool sort = ++scans_ % scans_before_sorting == 0;
    if (sort) by_user_.clear();
    Operation* found = nullptr;
    operations_.for_each([&](Operation& operation) {
        if (!found && is_cancelable(operation, user)) found = &operation;
        if (sort) by_user_.emplace_back(operation.user, operation.index);
    });
    if (sort) std::sort(by_user_.begin(), by_user_.end());
    return found;
}

void Endings::stop(Operation& operation, weir_status status) {
    Transfer& transfer = operation.transfer;
    if (transfer.verdict != WEIR_OK) return;
    operation.plain = false;

    // It keeps its place in the window until the answer comes.
    const bool answer_due = !is_receiving(operation) && transfer.out == 0 &&
                            (operation.step == Step::receiving || operation.step == Step::awaiting);
    if (answer_due) return operations_.orphan(operation, status);
    if (operation.kind == WEIR_FLUSH && has_begun(operation)) return stop_flush(operation, status);

    tell_peer(operation);
    transfer.pledge.withdraw();
    transfer.verdict = status;
    if (is_open_to_writes(operation)) {
        allow_grace(operation);
        return;
    }
    leave_queue(operation);
    if (transfer.out == 0) return operations_.finish(operation, status);
    if (!(operation.flags & WEIR_MULTIPLE)) {
        allow_grace(operation);
        return;
    }
    // The messages that it has matched go on, and it ends with the last.
    if ((operation.flags & WEIR_NO_CANCEL) && status == WEIR_ERR_CANCELED) return;
    operations_.for_each([&](Operation& child) {
        if (child.transfer.parent == &operation) best_effort([&] { stop(child, status); });
    });
}

// Its parts that wait behind a stopped peer's requests would pile up.
void Endings::stop_flush(Operation& flush, weir_status status) {
    operations_.orphan(flush, status);
    if (flush.peer) return;
    operations_.for_each([&](Operation& part) {
        if (part.transfer.parent != &flush || has_begun(part)) return;
        leave_queue(part);
        operations_.finish(part);
    });
}

void Endings::tell_peer(Operation& operation) {
    const Transfer& transfer = operation.transfer;
    const bool is_rendezvous = operation.step == Step::announced || operation.step == Step::streaming ||
                               (operation.step == Step::confirming && transfer.matched);
    if (operation.kind == WEIR_SEND && is_rendezvous) {
        const uint8_t flags = transfer.matched ? wire::Withdraw::matched : 0;
        operations_.note(*operation.peer, wire::Withdraw{{.flags = flags}, operation.id(), transfer.remote});
        operation.peer->withdrawn += operation.peer->withdrawn != Peer::uncounted;
    } else if (is_receiving(operation)) {
        const uint8_t flags = sessions_.is_closing() ? wire::Decline::closing : 0;
        operations_.note(*operation.peer, wire::Decline{{.flags = flags}, transfer.remote});
    }
}

// The first is always allowed, and another only while payload is moving.
bool Endings::allow_grace(Operation& operation) noexcept {
    Transfer& transfer = operation.transfer;
    const Channel* link = operation.peer->channel();
    const uint32_t advances = link ? link->pipeline.advances() : 0;
    const bool moving = std::exchange(transfer.advances, advances) != advances;
    if (transfer.graces > 0 && (!moving || transfer.graces == most_graces)) return false;
    ++transfer.graces;
    return best_effort([&] { operations_.set_deadline(operation, now() + grace); });
}

// The buffer of an operation that has been stopped.
void Endings::take_back(Operation& operation) {
    if (operation.transfer.out == 0 && !is_open_to_writes(operation)) {
        leave_queue(operation);
        return operations_.finish(operation, operation.transfer.verdict);
    }
    if (allow_grace(operation)) return;
    sessions_.drop(*operation.peer->link());
    operations_.set_deadline(operation, now() + closing_span);
}

void Endings::leave_queue(Operation& operation) noexcept {
    switch (operation.step) {
        case Step::posted: receiver_.unpost(operation); break;
        case Step::unsent:
        case Step::unstarted:
            operations_.dequeue(operation);
            sessions_.wake(*operation.peer);  // it may have kept others waiting
            break;
        default: List<Operation>::remove(operation);
    }
    operation.step = Step::ending;
}

void Endings::expire(Time time) {
    while (Operation* operation = operations_.take_overdue(time)) {
        try {
            if (operation->transfer.verdict == WEIR_OK) {
                stop(*operation, WEIR_ERR_TIMEOUT);
            } else if (!(operation->flags & WEIR_MULTIPLE)) {
                take_back(*operation);
            }
        } catch (const std::bad_alloc&) {
            return operations_.set_deadline(*operation, time);
        }
    }
}

Aftermath Endings::fail_operations(Peer& peer, const Ending& ending) noexcept {
    // Nothing may go on past a message whose send has completed, and which waits to go again.
    bool spares_unstarted = ending.spares_unstarted;
    for (const Operation& send : peer.messages) spares_unstarted &= !send.transfer.copy;

    Aftermath aftermath{};
    operations_.for_each(&peer, [&](Operation& operation) {
        if ((spares_unstarted && !has_begun(operation)) || persists(operation, ending)) return;
        Transfer& transfer = operation.transfer;
        const bool is_stopped = transfer.verdict != WEIR_OK;
        const Operation& owner = transfer.parent ? *transfer.parent : operation;
        // Every close fails the receives that wait on the peer, so those say nothing of a loss.
        const bool is_routine = operation.step == Step::posted && ending.status == WEIR_ERR_PEER_CLOSED;
        aftermath.reported |= owner.is_visible() && !is_stopped && !is_routine;
        aftermath.lost_message |= transfer.copy && operation.step != Step::confirming;
        operation.plain = false;
        leave_queue(operation);
        if ((operation.flags & WEIR_MULTIPLE) && transfer.out > 0) {
            if (!is_stopped) transfer.verdict = ending.status;  // it ends with its last child
        } else if (is_stopped) {
            operations_.finish(operation, transfer.verdict);
        } else {
            operations_.finish(operation, ending.status, ending.cause);
        }
    });
    return aftermath;
}

}  // namespace weir
