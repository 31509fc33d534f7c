// The common case of a send, a receive and an arrival, as straight code. Each function does the whole job or
// changes nothing, and then the general code does it, or says what is wrong.
#pragma once

#include "lib/base/best_effort.hpp"
#include "lib/worker.hpp"
#include "support/copy.hpp"

namespace weir::short_path {

inline constexpr weir_options no_options{.size = sizeof(weir_options)};

inline constexpr uint32_t no_completion = WEIR_QUIET | WEIR_NO_QUEUE;

inline bool is_ordinary(const weir_options& options, uint32_t flags) {
    if (options.size != sizeof options) [[unlikely]]
        return false;
    return ((options.flags & ~flags) | options.timeout_ms) == 0;
}

inline bool is_missing(const void* data, size_t length) { return __builtin_expect(!data, 0) && length > 0; }

// The link on which a message can go straight into the transport, with no Operation; or null.
[[gnu::always_inline]] inline Channel* link_for(Worker& worker, weir_peer to, const void* data, size_t length,
                                                const weir_options& options) {
    constexpr uint32_t flags = no_completion | WEIR_INJECT | WEIR_WITH_DATA | WEIR_UNTAGGED | WEIR_NO_CANCEL;
    if (!worker.express.has(to)) [[unlikely]]
        return nullptr;
    if (!(options.flags & no_completion) &&
        (worker.operations.is_full(worker.completions.size()) || worker.completions.full())) [[unlikely]] {
        return nullptr;
    }
    Channel& link = worker.express[to];
    if (!link.account.may_send() || !is_ordinary(options, flags) || is_missing(data, length)) [[unlikely]]
        return nullptr;
    if (length > WEIR_INJECT_SIZE) [[unlikely]] {
        if (!link.account.fits_eagerly(length) || (options.flags & WEIR_INJECT)) return nullptr;
    }
    return link.has_room_for_copy(sizeof(wire::Message) + length) ? &link : nullptr;
}

// False if the link is full.
[[gnu::always_inline]] inline bool send(Worker& worker, Channel& link, weir_peer to, uint64_t tag,
                                        const void* data, size_t length, void* user,
                                        const weir_options& options) {
    if (!link.post_message(options.flags, tag, options.data, data, length)) [[unlikely]]
        return false;
    link.count_departure(length, worker.pace.polls());
    if (!(options.flags & no_completion)) {
        worker.completions.draft(WEIR_SEND, user, options.label, to, tag, length);
        worker.completions.publish();
    }
    worker.pace.note_work();
    return true;
}

// No message waits, so it is only posted.
[[gnu::always_inline]] inline bool receive(Worker& worker, weir_peer from, uint64_t tag, void* data,
                                           size_t length, void* user, const weir_options& options) {
    Session& peer = worker.peers.recent(from);
    if (peer.handle() != from) [[unlikely]]
        return false;
    Receiver::Queue& queue = worker.receiver.tagged();
    if (!is_ordinary(options, WEIR_NO_CANCEL | WEIR_PERSISTENT) || is_missing(data, length) ||
        length > longest_message || !worker.operations.has_spare(worker.completions.size()) ||
        !queue.unexpected.all().empty() || worker.credits.holds.is_holding()) [[unlikely]] {
        return false;
    }
    const auto post = [&](Peer * sender) __attribute__((always_inline)) {
        Operation& receive =
            worker.operations.open_spare(WEIR_RECEIVE, sender, user, options, worker.pace.clock());
        receive.plain = true;
        receive.tag = tag;
        receive.ignore = options.ignore;
        receive.buffer.point_at(data, length);
        Receiver::post(worker.operations, queue, receive);
    };
    from == WEIR_ANY_PEER ? post(nullptr) : post(&Peer::of(peer));
    return true;
}

// The receive that has just been posted is the worker's only operation, and its link is one of several. A
// message on another could only be kept as unexpected, which costs more than leaving it there for a poll or
// two.
inline bool awaits_only(Worker& worker, weir_peer from) {
    return worker.operations.gauge.used == 1 && worker.express.has(from) &&
           worker.express[from].rail().connections().used > 1;
}

// Which receives a message is tried on. A search needs calls, which the usual case should not pay for. Nor
// does it pay for the credit that a message above WEIR_INJECT_SIZE costs.
enum class Among { oldest, all };

// An eager tagged message for a posted receive. `frame` has at least a header.
template <Among among>
[[gnu::always_inline]] inline bool arrive(WholeLink& link, const std::byte* frame, size_t length) {
    // Each is read once, since the peer may still be writing there.
    const auto word = [&](size_t at) {
        uint64_t value = 0;
        std::memcpy(&value, frame + 8 * at, 8);
        asm("" : "+r"(value));
        return value;
    };
    Worker& worker = *link.worker;
    Posted& posted = worker.receiver.tagged().posted;
    const size_t cost = among == Among::all ? eager_cost(length) : 0;
    if (!link.takes_short_path || link.account.is_running_low(cost) || posted.all().empty() ||
        worker.completions.full() || worker.receiver.needs_matches()) [[unlikely]] {
        return false;
    }
    const uint64_t head = word(0);
    constexpr uint32_t with_data = wire::has_data << 8;
    if ((static_cast<uint32_t>(head) & ~with_data) != static_cast<uint8_t>(wire::Kind::message)) [[unlikely]]
        return false;
    const uint64_t tag = word(1);
    Operation* found = &posted.all().front();
    if constexpr (among == Among::all) {
        if (!best_effort([&] { found = posted.find(&link.peer(), tag); }) || !found) return false;
    } else if (!selector_of(*found).accepts(&link.peer(), tag) || Posted::is_indexed(*found)) [[unlikely]] {
        return false;
    }
    Operation& receive = *found;
    if (!receive.plain || length > receive.buffer.size()) [[unlikely]]
        return false;

    worker.completions.draft_receipt(receive, link.peer(), tag, length);
    if (head & with_data) [[likely]]
        worker.completions.attach_data(word(2));
    worker.completions.publish();
    link.count_arrival(head >> 32);
    link.account.charge(cost);
    link.count_message(length, worker.pace.polls());
    if constexpr (among == Among::all) posted.unindex(receive);
    Receiver::unpost_unindexed(worker.operations, receive);
    worker.operations.release_plain(receive);
    copy_bytes(receive.buffer.data(), frame + sizeof(wire::Message), length);
    return true;
}

[[gnu::noinline, gnu::flatten]] inline void arrive_out_of_turn(weir_owner* owner, const void* data,
                                                               size_t payload) {
    auto& link = static_cast<WholeLink&>(Connection::of(owner));
    const size_t length = payload + sizeof(wire::Message);
    if (length < sizeof(wire::Message) || Exchange::is_costly_to_keep(link, length) ||
        !arrive<Among::all>(link, static_cast<const std::byte*>(data), payload))
        Connections::received(owner, data, length, 0);
}

// The transports' upcall.
inline void received(weir_owner* owner, const void* data, size_t length, size_t bulk) {
    const size_t payload = length - sizeof(wire::Message);  // huge if the frame is too short
    if (bulk != 0 || *static_cast<const wire::Kind*>(data) != wire::Kind::message) [[unlikely]] {
        return Connections::received(owner, data, length, bulk);
    }
    if (payload > WEIR_INJECT_SIZE || !arrive<Among::oldest>(static_cast<WholeLink&>(Connection::of(owner)),
                                                             static_cast<const std::byte*>(data), payload))
        [[unlikely]]
        arrive_out_of_turn(owner, data, payload);
}

// The lines of a link that the functions above touch.
inline void prefetch(const weir_owner* owner) {
    const auto& link = static_cast<const WholeLink&>(Connection::of(const_cast<weir_owner*>(owner)));
    link.prefetch();
    prefetch_span(&link.takes_short_path, &link.pipeline);
    prefetch_line(&link.worker);
}

}  // namespace weir::short_path
