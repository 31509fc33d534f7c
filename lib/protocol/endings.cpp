#include "lib/protocol/endings.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr int scans_before_sorting = 16;
constexpr uint8_t most_graces = 120;
constexpr Time persistence = 5 * second;

bool is_cancelable(const Operation& operation, void* user) {
    return operation.user == user && operation.step != Step::free && operation.kind != Operation::internal &&
           !operation.transfer.parent && operation.transfer.verdict == WEIR_OK;
}

bool has_begun(const Operation& operation) {
    return operation.step != Step::posted && operation.step != Step::unsent &&
           operation.step != Step::unstarted;
}

bool outlasts_failed_dial(const Operation& receive) {
    return (receive.flags & WEIR_PERSISTENT) && receive.peer->last_rail == 0 &&
           now() < receive.began + persistence;
}

// A peer that closes reads its link to the end, so it has had such a message, though it never says so.
bool lacks_only_proof(const Operation& operation) {
    return operation.kind == WEIR_SEND &&
           (operation.step == Step::unproven || operation.step == Step::awaiting);
}

}  // namespace

void Endings::cancel(void* user) {
    Operation* operation = find(user);
    if (!operation) fail(WEIR_ERR_NOT_FOUND, "no operation under way has this `user`; it may have completed");
    if ((operation->flags & WEIR_NO_CANCEL) && has_begun(*operation)) {
        fail(WEIR_ERR_INVALID, "the operation has begun, and was posted with WEIR_NO_CANCEL");
    }
    stop(*operation, WEIR_ERR_CANCELED);
}

Operation* Endings::find(void* user) {
    Operations& operations = worker_.operations;
    for (auto at = std::lower_bound(by_user_.begin(), by_user_.end(), std::pair(user, uint32_t{0}));
         at != by_user_.end() && at->first == user; ++at) {
        if (is_cancelable(operations.at(at->second), user)) return &operations.at(at->second);
    }
    const bool sort = ++scans_ % scans_before_sorting == 0;
    if (sort) by_user_.clear();
    Operation* found = nullptr;
    operations.for_each([&](Operation& operation) {
        if (!found && is_cancelable(operation, user)) found = &operation;
        if (sort) by_user_.emplace_back(operation.user, operation.index);
    });
    if (sort) std::sort(by_user_.begin(), by_user_.end());
    return found;
}

void Endings::stop(Operation& operation, weir_status status) {
    Operations& operations = worker_.operations;
    Transfer& transfer = operation.transfer;
    if (transfer.verdict != WEIR_OK) return;
    operation.plain = false;
    const Step step = operation.step;
    const bool receiving =
        operation.kind == WEIR_RECEIVE && (step == Step::granting || step == Step::landing);

    // It keeps its place in the window until the answer comes.
    const bool answer_due =
        !receiving && (step == Step::landing || step == Step::awaiting) && transfer.out == 0;
    if (answer_due || (operation.kind == WEIR_FLUSH && has_begun(operation)))
        return operations.orphan(operation, status);

    transfer.verdict = status;
    if (operation.kind == WEIR_SEND && (step == Step::offered || step == Step::streaming)) {
        operations.note(*operation.peer,
                        wire::Withdraw{{.flags = transfer.matched ? wire::Withdraw::granted : uint8_t{0}},
                                       operation.id(),
                                       transfer.remote});
    }
    if (receiving) {
        operations.note(*operation.peer, wire::Decline{.send = transfer.remote});
        // The peer may be writing by RDMA until it answers.
        if (step == Step::landing && transfer.pin && allow_grace(operation)) return;
    }
    leave_queue(operation);
    if (transfer.out == 0) return operations.finish(operation, status);
    if (!(operation.flags & WEIR_MULTIPLE) && allow_grace(operation)) return;
    operations.for_each([&](Operation& child) {
        if (child.transfer.parent == &operation) stop(child, status);
    });
}

// The first is always allowed, and another only while payload is moving.
bool Endings::allow_grace(Operation& operation) {
    Transfer& transfer = operation.transfer;
    const uint32_t advances = operation.peer->link ? operation.peer->link->advances : 0;
    const bool moving = std::exchange(transfer.advances, advances) != advances;
    if (transfer.graces > 0 && (!moving || transfer.graces == most_graces)) return false;
    ++transfer.graces;
    worker_.operations.set_deadline(operation, now() + grace);
    return true;
}

void Endings::leave_queue(Operation& operation) {
    switch (operation.step) {
        case Step::posted: worker_.receiver.unpost(operation); break;
        case Step::unsent:
        case Step::unstarted:
        case Step::unproven:
            worker_.operations.dequeue(operation);
            worker_.connector.wake(*operation.peer);  // it may have kept others waiting
            break;
        default: List<Operation>::remove(operation);
    }
    operation.step = Step::ending;
}

void Endings::expire(Time time) {
    while (Operation* operation = worker_.operations.take_overdue(time)) {
        if (operation->transfer.verdict == WEIR_OK) {
            stop(*operation, WEIR_ERR_TIMEOUT);
        } else if (!(operation->flags & WEIR_MULTIPLE) && !allow_grace(*operation)) {
            worker_.sessions.disconnect(
                *operation->peer, WEIR_ERR_PEER_LOST,
                "it stalled while it held the buffer of an operation that was to end, so "
                "the connection was reset");
        }
    }
}

void Endings::fail_operations(Peer& peer, weir_status status, std::string_view cause, bool everything) {
    worker_.operations.for_each(&peer, [&](Operation& operation) {
        if (!everything && !has_begun(operation)) return;
        if (status == WEIR_ERR_UNREACHABLE && outlasts_failed_dial(operation)) return;
        Transfer& transfer = operation.transfer;
        const bool delivered = status == WEIR_ERR_PEER_CLOSED && lacks_only_proof(operation);
        operation.plain = false;
        leave_queue(operation);
        if ((operation.flags & WEIR_MULTIPLE) && transfer.out > 0) {
            transfer.verdict = status;  // it ends with its last child
        } else if (transfer.verdict != WEIR_OK || delivered) {
            worker_.operations.finish(operation, transfer.verdict);
        } else {
            worker_.operations.finish(operation, status, cause);
        }
    });
}

}  // namespace weir
