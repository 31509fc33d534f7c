#include "lib/link/loopback.hpp"

#include <cstring>
#include <utility>
#include <vector>

#include "support/error.hpp"

namespace weir {
namespace {

constexpr size_t max_frame = 8 << 10;
constexpr size_t capacity = 64 << 10;

struct Record {
    size_t length;
    const std::byte* payload;
    size_t payload_length;
    void* token;

    size_t span() const { return sizeof(Record) + (length + 7) / 8 * 8; }
};

struct Loop : weir_link {
    const weir_core* core;
    weir_owner* owner = nullptr;
    bool closing = false;
    size_t used = 0;
    std::vector<std::byte> queue = std::vector<std::byte>(capacity);

    std::byte* append(const Record& record) {
        if (used + record.span() > capacity) return nullptr;
        std::memcpy(&queue[used], &record, sizeof record);
        return &queue[std::exchange(used, used + record.span()) + sizeof record];
    }

    void deliver(const Record& record, const std::byte* frame) const {
        core->received(owner, frame, record.length, record.payload_length);
        for (size_t done = 0, room = 0; done < record.payload_length; done += room) {
            void* place = core->landing(owner, &room);
            room = std::min(room, record.payload_length - done);
            if (place) std::memmove(place, record.payload + done, room);
            core->landed(owner, room);
        }
        if (record.payload) core->done(owner, record.token);
    }

    bool poll() {
        if (std::exchange(closing, false)) {
            used = 0;
            core->closed(owner);
            return true;
        }
        Record record{};
        for (size_t at = 0; at < used; at += record.span()) {
            std::memcpy(&record, &queue[at], sizeof record);
            deliver(record, &queue[at + sizeof record]);
        }
        return std::exchange(used, 0) > 0;
    }
};

Loop& loop_of(weir_endpoint* endpoint) { return *reinterpret_cast<Loop*>(endpoint); }
Loop& loop_of(weir_link* link) { return static_cast<Loop&>(*link); }

weir_status open_loop(weir_domain*, const weir_endpoint_options* options, weir_endpoint_info* info,
                      weir_endpoint** endpoint, weir_reason* reason) {
    info->max_links = 1;
    return guarded(reason, [&] {
        *endpoint = reinterpret_cast<weir_endpoint*>(
            new Loop{{.max_frame = max_frame, .max_bulk = 1 << 20}, options->core});
    });
}

weir_status connect_loop(weir_endpoint* endpoint, const weir_dial*, weir_owner* owner, weir_link** link,
                         weir_reason*) {
    loop_of(endpoint).owner = owner;
    *link = &loop_of(endpoint);
    return WEIR_OK;
}

weir_status send_bulk(weir_link* link, const weir_bulk* bulk, int* copied) {
    std::byte* room = loop_of(link).append(
        {bulk->header_length, static_cast<const std::byte*>(bulk->payload), bulk->length, bulk->token});
    if (!room) return WEIR_AGAIN;
    std::memcpy(room, bulk->header, bulk->header_length);
    *copied = 0;
    return WEIR_OK;
}

constexpr weir_transport transport{
    .size = sizeof(weir_transport),
    .domain_open = [](const weir_host*, weir_domain**, weir_reason*) { return WEIR_OK; },
    .domain_close = [](weir_domain*) {},
    .endpoint_open = open_loop,
    .endpoint_close = [](weir_endpoint* endpoint) { delete &loop_of(endpoint); },
    .connect = connect_loop,
    .close = [](weir_link* link, int) { loop_of(link).closing = true; },
    .reserve = [](weir_link* link, size_t length) -> void* { return loop_of(link).append({length}); },
    .commit = [](weir_link*, size_t) {},
    .send_bulk = send_bulk,
    .poll = [](weir_endpoint* endpoint) -> int { return loop_of(endpoint).poll(); },
    .arm =
        [](weir_endpoint* endpoint) {
            return loop_of(endpoint).used || loop_of(endpoint).closing ? WEIR_AGAIN : WEIR_OK;
        },
};

}  // namespace

const weir_transport& loopback_transport() { return transport; }

}  // namespace weir
