#include "lib/worker.hpp"

#include "lib/api/short_path.hpp"

namespace weir {
namespace {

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

}  // namespace weir
