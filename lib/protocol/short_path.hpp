// The common case of a send, a receive and an arrival, as straight code. Each function does the whole job or
// changes nothing and returns false, and then the general code does it, or says what is wrong.
#pragma once

#include "lib/base/copy.hpp"
#include "lib/worker.hpp"

namespace weir::short_path {

inline constexpr weir_options no_options{.size = sizeof(weir_options)};

inline bool is_ordinary(const weir_options& options, uint32_t flags) {
    return options.size == sizeof options && !(options.flags & ~flags) && options.timeout_ms == 0;
}

// Straight into the transport, with no Operation.
[[gnu::always_inline]] inline bool send(Worker& worker, weir_peer to, uint64_t tag, const void* data,
                                        size_t length, void* user, const weir_options& options) {
    constexpr uint32_t flags = WEIR_QUIET | WEIR_INJECT | WEIR_WITH_DATA | WEIR_UNTAGGED | WEIR_NO_CANCEL;
    Peer& peer = worker.peers.recent(to);
    Link* const link = peer.link;
    if (peer.handle != to || !link || !link->flowing || link->allowed.messages <= 0 ||
        !peer.messages.empty() || !is_ordinary(options, flags) || (!data && length > 0) ||
        worker.completions.full()) [[unlikely]] {
        return false;
    }
    if (length > WEIR_INJECT_SIZE && (!link->fits_whole(length) || (options.flags & WEIR_INJECT)))
        [[unlikely]]
        return false;
    std::byte* room = link->reserve(sizeof(wire::Message) + length);
    if (!room) [[unlikely]]
        return false;

    // Word by word: a header put together on the stack would stall the load that copies it.
    const uint64_t words[] = {
        static_cast<uint8_t>(wire::Kind::message) | uint64_t{wire::flags_for(options.flags)} << 8, tag,
        options.data};
    for (size_t at = 0; at < 3; ++at) std::memcpy(room + 8 * at, &words[at], 8);
    copy_bytes(room + sizeof(wire::Message), data, length);
    // At once, before a polling reader can take the cache line back.
    link->commit(sizeof(wire::Message) + length);
    if (!(options.flags & WEIR_QUIET))
        worker.completions.succeed(WEIR_SEND, user, options.label, to, tag, length);
    link->spend(length, worker.pace.polls());
    worker.pace.note_work();

    return true;
}

// No message waits, so it is only posted.
[[gnu::always_inline]] inline bool receive(Worker& worker, weir_peer from, uint64_t tag, void* data,
                                           size_t length, void* user, const weir_options& options) {
    Peer* peer = from == WEIR_ANY_PEER ? nullptr : &worker.peers.recent(from);
    Receiver::Queue& queue = worker.receiver.tagged();
    if ((peer && peer->handle != from) || !is_ordinary(options, WEIR_NO_CANCEL) || (!data && length > 0) ||
        length > longest_message || !queue.unexpected.all().empty() || !worker.operations.has_spare() ||
        worker.allowances.is_holding()) [[unlikely]] {
        return false;
    }
    Operation& receive = worker.operations.open_spare(WEIR_RECEIVE, peer, user, options);
    receive.tag = tag;
    receive.ignore = options.ignore;
    receive.plain = true;
    receive.buffer.point_at(data, length);
    worker.receiver.post(queue, receive);
    return true;
}

// A tagged message for the oldest receive.
[[gnu::always_inline]] inline bool arrive(Link& link, const std::byte* frame, size_t size) {
    const size_t length = size - sizeof(wire::Message);
    if (length > WEIR_INJECT_SIZE || !link.flowing || link.lent.messages <= link.low.messages + 1)
        [[unlikely]]
        return false;
    // Each is read once, since the peer may still be writing there.
    const auto word = [&](size_t at) {
        uint64_t value = 0;
        std::memcpy(&value, frame + 8 * at, 8);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return value;
    };
    const uint64_t head = word(0);
    const uint64_t tag = word(1);
    constexpr uint64_t has_data = wire::has_data << 8;
    Worker& worker = link.lane->worker;
    Receiver::Queue& queue = worker.receiver.tagged();
    if ((head & ~has_data) != static_cast<uint8_t>(wire::Kind::message) || queue.posted.all().empty())
        [[unlikely]]
        return false;
    Operation& receive = queue.posted.all().front();
    if (!selector_of(receive).accepts(link.peer, tag) || !receive.plain || length > receive.buffer.size() ||
        queue.posted.is_indexed(receive) || worker.completions.full()) [[unlikely]] {
        return false;
    }

    --link.lent.messages;
    link.last_use = worker.pace.polls();
    link.lane->counters.messages_received += 1;
    link.lane->counters.bytes_received += length;
    std::byte* const buffer = receive.buffer.data();
    worker.completions.succeed(WEIR_RECEIVE, receive.user, receive.label, link.peer->handle, tag, length,
                               buffer, head & has_data ? word(2) : 0, head & has_data ? WEIR_HAS_DATA : 0);
    worker.receiver.unpost_unindexed(receive);
    worker.operations.release_plain(receive);
    copy_bytes(buffer, frame + sizeof(wire::Message), length);
    return true;
}

}  // namespace weir::short_path
