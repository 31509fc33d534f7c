// Sends, receives and probes.
#include "lib/api/boundary.hpp"
#include "lib/api/short_path.hpp"

using namespace weir;

namespace {

const weir_options& send_options(const weir_options* given, size_t length, uint32_t more_flags = 0) {
    const weir_options& options = sized(given);
    check_flags(options.flags,
                WEIR_QUIET | WEIR_INJECT | WEIR_WITH_DATA | WEIR_UNTAGGED | WEIR_DELIVERED | WEIR_MATCHED |
                    WEIR_NO_CANCEL | more_flags,
                "a send");
    if ((options.flags & WEIR_NO_QUEUE) &&
        ((options.flags & (WEIR_DELIVERED | WEIR_MATCHED)) || options.timeout_ms))
        fail(WEIR_ERR_INVALID, "a send with WEIR_NO_QUEUE can wait for no delivery, match or timeout");
    check_inject(options, length);
    if (options.timeout_ms > 0 && (options.flags & WEIR_NO_CANCEL)) [[unlikely]]
        fail(WEIR_ERR_INVALID, "a send with WEIR_NO_CANCEL can have no timeout");
    return options;
}

weir_status queue_send(Worker& worker, Peer& peer, uint64_t tag, Buffer buffer, void* user,
                       const weir_options& options) {
    const weir_status status =
        pushed(worker, worker.sender.send(peer, tag, std::move(buffer), user, options));
    if (worker.sender.should_look_for_credit(peer)) worker.engine.progress();
    return status;
}

[[gnu::noinline]] weir_status send_in_general(weir_worker* handle, weir_peer to, uint64_t tag,
                                              const void* buffer, size_t length, void* user,
                                              const weir_options* given) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = send_options(given, length, WEIR_NO_QUEUE);
        check_memory(buffer, length);
        Peer& peer = worker.peer(to);
        if (Channel* open = peer.channel();
            open && open->is_flowing() && peer.messages.empty() && !peer.unreported) {
            worker.express.add(peer.handle(), *open);
            if (open->account.fits_eagerly(length) && !(options.flags & (WEIR_DELIVERED | WEIR_MATCHED)))
                open->make_room_for_copy(sizeof(wire::Message) + length);
        }
        Channel* link = short_path::link_for(worker, peer.handle(), buffer, length, options);
        if (link && link->account.is_near_renewal(length)) worker.credits.renew_before_send(*link);
        if (link && short_path::send(worker, *link, peer.handle(), tag, buffer, length, user, options))
            return WEIR_OK;
        if (options.flags & WEIR_NO_QUEUE)
            return remember(WEIR_AGAIN, "the message cannot go at once; send it without WEIR_NO_QUEUE");
        const weir_status status = queue_send(worker, peer, tag, {buffer, length}, user, options);
        // The link may be full only of what has long arrived, if this caller never polls.
        if (link) worker.engine.progress();
        return status;
    });
}

[[gnu::noinline]] weir_status receive_in_general(weir_worker* handle, weir_peer from, uint64_t tag,
                                                 void* buffer, size_t length, void* user,
                                                 const weir_options* given) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, WEIR_UNTAGGED | WEIR_MULTIPLE | WEIR_NO_CANCEL | WEIR_PERSISTENT,
                    "a receive");
        check_memory(buffer, length);
        if (from == WEIR_ANY_PEER) worker.peers.look_up_any();
        Peer* peer = peer_or_any(worker, from);
        if (!(options.flags & (WEIR_UNTAGGED | WEIR_MULTIPLE)) &&
            worker.receiver.take_at_once({peer, tag, options.ignore},
                                         {static_cast<std::byte*>(buffer), length}, user, options.label))
            return pushed(worker, WEIR_OK);
        Operation& receive = worker.receiver.prepare(peer, tag, {buffer, length}, user, options);
        const bool had_messages = worker.receiver.start(receive);
        if (short_path::awaits_only(worker, from)) worker.express[from].expect();
        return had_messages ? pushed(worker, WEIR_OK) : WEIR_OK;
    });
}

[[gnu::noinline]] weir_status expect_and_leave(Worker& worker, weir_peer from) {
    worker.express[from].expect();
    worker.gate.leave();
    return WEIR_OK;
}

// The general code enters the gate afresh, so it need not be left first. These two are compiled with and
// without options.
[[gnu::always_inline]] inline weir_status send(weir_worker* handle, weir_peer to, uint64_t tag,
                                               const void* buffer, size_t length, void* user,
                                               const weir_options& options) {
    auto* worker = reinterpret_cast<Worker*>(handle);
    Channel* link = worker && worker->gate.try_enter()
                        ? short_path::link_for(*worker, to, buffer, length, options)
                        : nullptr;
    if (!link || link->account.is_near_renewal(length) ||
        !short_path::send(*worker, *link, to, tag, buffer, length, user, options)) [[unlikely]]
        return send_in_general(handle, to, tag, buffer, length, user, &options);
    worker->gate.leave();
    return WEIR_OK;
}

[[gnu::always_inline]] inline weir_status receive(weir_worker* handle, weir_peer from, uint64_t tag,
                                                  void* buffer, size_t length, void* user,
                                                  const weir_options& options) {
    auto* worker = reinterpret_cast<Worker*>(handle);
    if (!worker || !worker->gate.try_enter() ||
        !short_path::receive(*worker, from, tag, buffer, length, user, options)) [[unlikely]]
        return receive_in_general(handle, from, tag, buffer, length, user, &options);
    if (short_path::awaits_only(*worker, from)) [[unlikely]]
        return expect_and_leave(*worker, from);
    worker->gate.leave();
    return WEIR_OK;
}

}  // namespace

weir_status weir_send(weir_worker* handle, weir_peer to, uint64_t tag, const void* buffer, size_t length,
                      void* user, const weir_options* given) {
    return given ? send(handle, to, tag, buffer, length, user, *given)
                 : send(handle, to, tag, buffer, length, user, short_path::no_options);
}

weir_status weir_sendv(weir_worker* handle, weir_peer to, uint64_t tag, const iovec* segments, size_t count,
                       void* user, const weir_options* given) {
    if (segments && count == 1 && !(given && (given->flags & WEIR_NO_QUEUE)))
        return weir_send(handle, to, tag, segments->iov_base, segments->iov_len, user, given);
    return visit(handle, [&](Worker& worker) {
        Buffer buffer = checked_vector(segments, count);
        const weir_options& options = send_options(given, buffer.size());
        return queue_send(worker, worker.peer(to), tag, std::move(buffer), user, options);
    });
}

weir_status weir_receive(weir_worker* handle, weir_peer from, uint64_t tag, void* buffer, size_t length,
                         void* user, const weir_options* given) {
    return given ? receive(handle, from, tag, buffer, length, user, *given)
                 : receive(handle, from, tag, buffer, length, user, short_path::no_options);
}

weir_status weir_receivev(weir_worker* handle, weir_peer from, uint64_t tag, const iovec* segments,
                          size_t count, void* user, const weir_options* given) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, WEIR_UNTAGGED | WEIR_NO_CANCEL | WEIR_PERSISTENT,
                    "a receive into a vector");
        Buffer buffer = checked_vector(segments, count);
        Operation& receive =
            worker.receiver.prepare(peer_or_any(worker, from), tag, std::move(buffer), user, options);
        worker.receiver.start(receive);
        return pushed(worker, WEIR_OK);
    });
}

weir_status weir_probe(weir_worker* handle, weir_peer from, uint64_t tag, weir_message* message,
                       const weir_options* given) {
    Pace::Rest rest;
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, WEIR_UNTAGGED | WEIR_CLAIM, "a probe");
        weir_message& result = sized_output(message, "message");
        if (worker.receiver.probe(peer_or_any(worker, from), tag, options, result)) return WEIR_OK;
        worker.engine.catch_up();
        Peer* peer = peer_or_any(worker, from);
        if (worker.receiver.probe(peer, tag, options, result)) return WEIR_OK;
        worker.credits.holds.on_failed_probe(peer);
        rest.after_poll(worker.pace);
        return remember(WEIR_ERR_NOT_FOUND, "no such message has arrived");
    });
}

weir_status weir_receive_claimed(weir_worker* handle, uint64_t claim, const iovec* segments, size_t count,
                                 void* user, const weir_options* given) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, WEIR_UNTAGGED | WEIR_NO_CANCEL, "a claimed message");
        worker.receiver.receive_claimed(claim, checked_vector(segments, count), user, options);
        return pushed(worker, WEIR_OK);
    });
}

weir_status weir_cancel(weir_worker* handle, void* user) {
    return visit(handle, [&](Worker& worker) {
        worker.endings.cancel(user);
        return pushed(worker, WEIR_OK);
    });
}
