// What a closing worker delivers, whom it waits for, and what it tells its caller.
#include "lib/base/rivals.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

// Nothing wakes a worker when a silent peer has had its time to answer a goodbye.
constexpr Time parting_period = 20 * millisecond;
constexpr Time longest_goodbyes = 100 * millisecond;
constexpr Time patience_for_matches = 500 * millisecond;
// The wait for peers that are owed only answers is counted in rounds, so a stall here does not use it up.
constexpr Time closing_round = 100 * millisecond;
constexpr int most_still_rounds = 20, most_still_rounds_in_crowd = 200;
// A peer can keep something moving without end, so that wait has a ceiling too.
constexpr int most_peer_timeouts = 10;

// The application is done with an injected send and with a copy, so those still have to arrive.
void withdraw_unmatched(Worker& worker) {
    worker.operations.for_each([&](Operation& send) {
        if (send.kind != WEIR_SEND || !send.is_visible() || (send.flags & WEIR_INJECT)) return;
        if (send.step == Step::unsent || (send.step == Step::announced && !send.transfer.matched))
            worker.endings.stop(send, WEIR_ERR_CANCELED);
    });
}

// An answer to a peer's operation is no work of the application's.
const Operation* find_unfinished(Worker& worker) {
    const Operation* found = nullptr;
    worker.operations.for_each([&](const Operation& operation) {
        const Transfer& transfer = operation.transfer;
        if (!found && operation.peer && (operation.is_visible() || transfer.copy || transfer.parent))
            found = &operation;
    });
    return found;
}

// Only the application's own work is worth a wait for a peer that stands still.
void part(Worker& worker, Time deadline) {
    const auto has_parted = [&] { return worker.departure.part(); };
    const Time peer_timeout = worker.context.settings.number("PEER_TIMEOUT") * millisecond;
    auto rounds_left = static_cast<int>(most_peer_timeouts * peer_timeout / closing_round);
    int still_rounds = 0;
    while (!worker.engine.run_until(has_parted, std::min(deadline, now() + closing_round), parting_period)) {
        still_rounds = worker.departure.has_moved() ? 0 : still_rounds + 1;
        const int most = rivals::crowd_the_host() ? most_still_rounds_in_crowd : most_still_rounds;
        rounds_left -= rounds_left > 0;
        const bool has_waited = still_rounds >= most || rounds_left == 0;
        if (now() >= deadline || (has_waited && !find_unfinished(worker) && !worker.departure.find_owed()))
            return;
    }
}

// Puts by RDMA count as delivered if their link has outlasted the whole wait for its peer.
void require_delivery(Worker& worker, bool is_out_of_time) {
    if (const Operation* operation = find_unfinished(worker)) {
        fail(WEIR_ERR_TIMEOUT, "closed with operations unfinished, such as a {} for {}",
             kind_name(operation->kind), worker.names.describe(*operation->peer));
    }
    const Session* owed = worker.departure.find_owed();
    worker.peers.states().for_each([&](Session& session) {
        const Peer& peer = Peer::of(session);
        if (peer.is_live() && (peer.unflushed || (is_out_of_time && Initiator::has_unflushed_link(peer))))
            owed = &peer;
    });
    if (owed) {
        fail(WEIR_ERR_TIMEOUT, "closed before {} had confirmed what it was sent; allow a longer timeout",
             worker.names.describe(*owed));
    }
}

}  // namespace

void Worker::close(Time deadline) {
    departure.begin();
    operations.for_each([&](Operation& operation) {
        if (operation.kind == WEIR_RECEIVE) endings.stop(operation, WEIR_ERR_CANCELED);
    });
    initiator.drop_delayed_usage();
    receiver.discard_messages(nullptr);

    // Peers that have had everything get their goodbyes, even if others keep the worker to its deadline.
    const Time for_goodbyes = std::min(longest_goodbyes, (deadline - std::min(deadline, now())) / 8);
    const Time for_operations = deadline == never ? never : deadline - for_goodbyes;
    const auto is_idle = [&] { return operations.gauge.used == 0 && !operations.has_copies(); };
    if (withdraws_ && !engine.run_until(is_idle, std::min(for_operations, now() + patience_for_matches)))
        withdraw_unmatched(*this);
    while (!engine.run_until(is_idle, std::min(for_operations, now() + closing_round)) &&
           now() < for_operations && find_unfinished(*this)) {
    }
    part(*this, deadline);
    require_delivery(*this, now() >= deadline);
    engine.run_until([&] { return departure.say_goodbyes(); }, deadline, parting_period);
    if (const std::optional<Error> loss = completions.first_loss()) throw Error(*loss);
    if (const std::optional<Error> loss = losses.any()) throw Error(*loss);
}

}  // namespace weir
