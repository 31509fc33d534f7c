// The C entry points of a stream transport, made from its two classes.
#pragma once

#include "support/stream/endpoint.hpp"

namespace weir::stream {

// Each link takes one descriptor, and nothing of an adapter's.
inline void report_plan(weir_sink& sink, uint64_t links, uint64_t memory_bytes, uint64_t other_descriptors) {
    sink.number(&sink, "links", links);
    sink.number(&sink, "memory_bytes", memory_bytes);
    sink.number(&sink, "descriptors", links + other_descriptors);
    for (const char* name : {"pinned_bytes", "queue_pairs", "cq_entries"}) sink.number(&sink, name, 0);
}

// Neither transport has a device, so a domain is only the way to the host.
template <typename OwnEndpoint, typename OwnLink, auto connect = &OwnEndpoint::connect>
struct Table {
    static OwnEndpoint& own(weir_endpoint* endpoint) { return *reinterpret_cast<OwnEndpoint*>(endpoint); }
    static OwnLink& own(weir_link* link) { return static_cast<OwnLink&>(*link); }

    static constexpr weir_transport make(uint8_t id, uint32_t preference) {
        return {
            .size = sizeof(weir_transport),
            .id = id,
            .preference = preference,
            .domain_open =
                [](const weir_host* host, weir_domain** domain, weir_reason* reason) {
                    *domain = reinterpret_cast<weir_domain*>(const_cast<weir_host*>(host));
                    return guarded(reason, [&] {
                        if (host->size < sizeof *host)
                            fail(WEIR_ERR_UNSUPPORTED,
                                 "the transport is newer than libweir; install one release");
                        OwnEndpoint::check_usable(*host);
                    });
                },
            .domain_close = [](weir_domain*) {},
            .endpoint_open =
                [](weir_domain* domain, const weir_endpoint_options* options, weir_endpoint_info* info,
                   weir_endpoint** endpoint, weir_reason* reason) {
                    const auto& host = *reinterpret_cast<const weir_host*>(domain);
                    return guarded(reason, [&] {
                        *endpoint = reinterpret_cast<weir_endpoint*>(new OwnEndpoint(host, *options, *info));
                    });
                },
            .endpoint_close = [](weir_endpoint* endpoint) { delete &own(endpoint); },
            .connect =
                [](weir_endpoint* endpoint, const weir_dial* dial, weir_owner* owner, weir_link** link,
                   weir_reason* reason) {
                    return guarded(reason, [&] { *link = (own(endpoint).*connect)(*dial, owner); });
                },
            .accept =
                [](weir_link* link, weir_owner* owner, const void* reply, size_t length,
                   weir_reason* reason) {
                    return guarded(reason, [&] { own(link).accept(owner, reply, length); });
                },
            .refuse = [](weir_link* link, const void* reply,
                         size_t length) { own(link).refuse(reply, length); },
            .close = [](weir_link* link, int graceful) { own(link).close(graceful != 0); },
            .reserve = [](weir_link* link, size_t length) { return own(link).reserve(length); },
            .commit = [](weir_link* link, size_t length) { own(link).commit(length); },
            .send_bulk = [](weir_link* link, const weir_bulk* bulk,
                            int* copied) { return own(link).send_bulk(*bulk, *copied); },
            .poll = [](weir_endpoint* endpoint) -> int { return own(endpoint).poll(); },
            .arm = [](weir_endpoint* endpoint) { return own(endpoint).arm() ? WEIR_OK : WEIR_AGAIN; },
            .tick = [](weir_endpoint* endpoint, uint64_t time) { own(endpoint).tick(time); },
            .probe = [](weir_link* link) { own(link).attempt([&] { own(link).probe(); }); },
            .counters = [](weir_endpoint* endpoint, weir_sink* sink) { own(endpoint).counters(*sink); },
            .survey =
                [](const weir_host* host, weir_sink* sink) {
                    weir_reason ignored;  // domain_open() gives the same reason
                    guarded(&ignored, [&] { OwnEndpoint::survey(*host, *sink); });
                },
            .plan = [](const weir_host* host, uint64_t peers, uint64_t nodes,
                       weir_sink* sink) { OwnEndpoint::plan(*host, peers, nodes, *sink); },
        };
    }
};

}  // namespace weir::stream
