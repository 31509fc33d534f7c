#include "lib/worker.hpp"

#include "lib/api/short_path.hpp"
#include "lib/base/rivals.hpp"

namespace weir {
namespace {

// Nothing wakes a worker when a silent peer has had its time to answer a goodbye.
constexpr Time parting_period = 20 * millisecond;
constexpr Time longest_goodbyes = 100 * millisecond;
constexpr Time patience_for_matches = 500 * millisecond;
// The wait for peers that are owed only answers is counted in rounds, so a stall here does not use it up.
constexpr Time closing_round = 100 * millisecond;
constexpr int most_still_rounds = 20, most_still_rounds_in_crowd = 200;

Inlets inlets_with_short_path() {
    Inlets inlets = Connections::inlets;
    inlets.received = short_path::received;
    inlets.prefetch = short_path::prefetch;
    return inlets;
}

}  // namespace

// A layer is given the one above it only as the interface that it declares, and does not call it yet.
Worker::Worker(Context& context, const weir_worker_options& options)
    : context(context),
      gate(options.flags & WEIR_WORKER_THREAD_SAFE),
      withdraws_(options.flags & WEIR_WORKER_WITHDRAWS),
      retained_(context.settings.number("MAX_RETAINED")),
      rails(context, context.drivers, links, watches, inlets_with_short_path(),
            options.flags & WEIR_WORKER_SHARES_PORT),
      links(rails, pace, context.log, connections),
      handshake(rails.address(), context.settings.text("KEY")),
      peers(peer_store_, context.settings.number("MAX_GUESTS"), options.flags),
      sessions(peers, names, liveness, links, retained_, dispatcher),
      exchange(sessions, links, rails, paths, handshake, pace, dispatcher),
      dialer(sessions, peers, names, liveness, links, rails, paths, link_store_, handshake, context.log),
      keep_alives(sessions, peers, liveness, probes, links, rails, dispatcher,
                  options.flags & WEIR_WORKER_EVENTS),
      admission({sessions, peers, names, liveness, exchange, keep_alives, stripes, links, rails, paths,
                 link_store_, handshake, context.log, dispatcher},
                context.settings, options.flags & WEIR_WORKER_SCREENS),
      connections(sessions, exchange, dialer, probes, keep_alives, admission, promotions, stripes, links,
                  link_store_, dispatcher),
      losses(completions, peers, names, context.log, options.flags),
      operations(context.settings, sessions, names, retained_, completions, losses, express, pace,
                 [this] { sleep.offer_room(); }),
      engine(
          {pace,       *context.budget, watches,     rails,    links,   link_store_, peer_store_, sessions,
           exchange,   dialer,          keep_alives, paths,    stripes, promotions,  retained_,   completions,
           operations, credits.holds,   buffering,   receiver, endings, initiator,   closings},
          context.progress_thread, options.flags & WEIR_WORKER_EVENTS) {
    rails.open(options.listen ? clean_name(options.listen, true).c_str() : nullptr);
    const bool is_exposed = options.listen && !(rails.listener()->info().flags & WEIR_ENDPOINT_LOOPBACK);
    if (is_exposed && context.settings.text("KEY").empty() && !(options.flags & WEIR_WORKER_PUBLIC)) {
        fail(WEIR_ERR_INVALID,
             "anyone who can reach '{}' could enter this worker; set WEIR_KEY here and at its clients, "
             "listen on "
             "127.0.0.1, or open the worker with WEIR_WORKER_PUBLIC",
             clean_name(options.listen, true));
    }
}

WholeLink& Worker::LinkStore::take() {
    WholeLink& link = StoreOf::take();
    link.worker = &worker_;
    return link;
}

// The application is done with an injected send and with a copy, so those still have to arrive.
void Worker::withdraw_unmatched() {
    operations.for_each([&](Operation& send) {
        if (send.kind != WEIR_SEND || !send.is_visible() || (send.flags & WEIR_INJECT)) return;
        if (send.step == Step::unsent || (send.step == Step::announced && !send.transfer.matched))
            endings.stop(send, WEIR_ERR_CANCELED);
    });
}

// An answer to a peer's operation is no work of the application's.
const Operation* Worker::find_unfinished() {
    const Operation* found = nullptr;
    operations.for_each([&](const Operation& operation) {
        const Transfer& transfer = operation.transfer;
        if (!found && operation.peer && (operation.is_visible() || transfer.copy || transfer.parent))
            found = &operation;
    });
    return found;
}

// Only the application's own work is worth a wait for a peer that stands still.
void Worker::part(Time deadline) {
    const auto has_parted = [&] { return departure.part(); };
    uint64_t headway = 0;
    int still_rounds = 0;
    while (!engine.run_until(has_parted, std::min(deadline, now() + closing_round), parting_period)) {
        const uint64_t before = std::exchange(headway, exchange.headway());
        still_rounds = headway == before ? still_rounds + 1 : 0;
        const int most = rivals::crowd_the_host() ? most_still_rounds_in_crowd : most_still_rounds;
        if (now() >= deadline || (still_rounds >= most && !find_unfinished() && !departure.find_owed()))
            return;
    }
}

// Puts by RDMA count as delivered if their link has outlasted the whole wait for its peer.
void Worker::require_delivery(bool is_out_of_time) {
    if (const Operation* operation = find_unfinished()) {
        fail(WEIR_ERR_TIMEOUT, "closed with operations unfinished, such as a {} for {}",
             kind_name(operation->kind), names.describe(*operation->peer));
    }
    const Session* owed = departure.find_owed();
    peers.states().for_each([&](Session& session) {
        const Peer& peer = Peer::of(session);
        if (peer.is_live() && (peer.unflushed || (is_out_of_time && Initiator::has_unflushed_link(peer))))
            owed = &peer;
    });
    if (owed) {
        fail(WEIR_ERR_TIMEOUT, "closed before {} had confirmed what it was sent; allow a longer timeout",
             names.describe(*owed));
    }
}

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
        withdraw_unmatched();
    while (!engine.run_until(is_idle, std::min(for_operations, now() + closing_round)) &&
           now() < for_operations && find_unfinished()) {
    }
    part(deadline);
    require_delivery(now() >= deadline);
    engine.run_until([&] { return departure.say_goodbyes(); }, deadline, parting_period);
    if (const std::optional<Error> loss = completions.first_loss()) throw Error(*loss);
    if (const std::optional<Error> loss = losses.any()) throw Error(*loss);
}

}  // namespace weir
