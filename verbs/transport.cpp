// The verbs transport's entry points.
#include <unistd.h>
#include <weir/transport.h>

#include "verbs/cold_link.hpp"
#include "verbs/lasting_endpoint.hpp"
#include "verbs/survey.hpp"

namespace weir::verbs {
namespace {

Domain& unwrap(weir_domain* domain) { return *reinterpret_cast<Domain*>(domain); }
LastingEndpoint& unwrap(weir_endpoint* endpoint) { return *reinterpret_cast<LastingEndpoint*>(endpoint); }
Link& unwrap(weir_link* link) { return Link::of(link); }

// The core says nothing of a transport that the host simply lacks, but whoever has an adapter expects it to
// be used. It does warn where WEIR_TRANSPORTS is set.
void warn_once(const Settings& settings, const Error& error) {
    static std::atomic<pid_t> warned = 0;
    if (!settings.is_set("TRANSPORTS") && warned.exchange(getpid()) != getpid())
        settings.log(WEIR_LOG_WARNING, fmt::format("this host's adapters go unused: {}", error.what()));
}

weir_status domain_open(const weir_host* host, weir_domain** domain, weir_reason* reason) {
    return guarded(reason, [&] {
        if (host->size < sizeof *host)
            fail(WEIR_ERR_UNSUPPORTED, "the transport is newer than libweir; install one release");
        const Settings settings(*host);
        const auto ranking = std::make_shared<const Ranking>(settings);
        try {
            *domain = reinterpret_cast<weir_domain*>(new Domain(*host, ranking, 0));
        } catch (const Error& error) {
            if (ranking->is_hopeless()) warn_once(settings, error);
            throw;
        }
    });
}

uint32_t count_domains(weir_domain* first, uint32_t* best) {
    const Ranking& ranking = *unwrap(first).ranking();
    *best = ranking.best();
    return ranking.rails().size();
}

weir_status domain_open_at(weir_domain* first, uint32_t position, weir_domain** domain, weir_reason* reason) {
    return guarded(reason, [&] {
        const Domain& sibling = unwrap(first);
        *domain = reinterpret_cast<weir_domain*>(new Domain(sibling.host(), sibling.ranking(), position));
    });
}

weir_status endpoint_open(weir_domain* domain, const weir_endpoint_options* options, weir_endpoint_info* info,
                          weir_endpoint** endpoint, weir_reason* reason) {
    return guarded(reason, [&] {
        const Share share{options->rails, (options->flags & WEIR_RAIL_ADVERTISED) != 0};
        auto* opened = new LastingEndpoint(unwrap(domain), *options->core, share);
        info->part = opened->get().address().part();
        info->max_links = opened->get().sizes.max_links();
        info->flags = WEIR_ENDPOINT_SILENT_DEAD | WEIR_ENDPOINT_ROUTED;
        *endpoint = reinterpret_cast<weir_endpoint*>(opened);
    });
}

template <auto make>
weir_status connect(weir_endpoint* endpoint, const weir_dial* dial, weir_owner* owner, weir_link** link,
                    weir_reason* reason) {
    return guarded(reason, [&] { *link = &(unwrap(endpoint).get().*make)(*dial, owner); });
}

weir_status accept(weir_link* link, weir_owner* owner, const void* reply, size_t length,
                   weir_reason* reason) {
    return guarded(reason, [&] { unwrap(link).accept(owner, reply, length); });
}

void refuse(weir_link* link, const void* reply, size_t length) { unwrap(link).refuse(reply, length); }
void close(weir_link* link, int graceful) { unwrap(link).close(graceful); }
void probe(weir_link* link) { unwrap(link).probe(); }

weir_status register_memory(weir_domain* domain, void* memory, size_t length, uint32_t access,
                            weir_registration** registration) {
    return unwrap(domain).register_memory(memory, length, access, registration);
}

template <typename Report>
void report(weir_sink* sink, Report&& body) {
    weir_reason reason{};
    if (guarded(&reason, body) != WEIR_OK) sink->problem(sink, reason.text, "see weir(7)");
}

constexpr weir_transport cold{
    .size = sizeof(weir_transport),
    .connect = connect<&Endpoint::connect_cold>,
    .accept = accept,
    .refuse = refuse,
    .close = close,
    .reserve = [](weir_link* link, size_t length) { return static_cast<ColdLink*>(link)->reserve(length); },
    .commit = [](weir_link* link, size_t length) { static_cast<ColdLink*>(link)->commit(length); },
    .probe = probe,
};

constexpr weir_transport transport{
    .size = sizeof(weir_transport),
    .id = 2,
    .preference = 200,
    .domain_open = domain_open,
    .domain_close = [](weir_domain* domain) { delete &unwrap(domain); },
    .endpoint_open = endpoint_open,
    .endpoint_close = [](weir_endpoint* endpoint) { delete &unwrap(endpoint); },
    .connect = connect<&Endpoint::connect>,
    .accept = accept,
    .refuse = refuse,
    .close = close,
    .reserve = [](weir_link* link, size_t length) { return Connection::of(link).reserve(length); },
    .commit = [](weir_link* link, size_t length) { Connection::of(link).commit(length); },
    .send = send_frame<Connection>,
    .poll = [](weir_endpoint* endpoint) -> int { return unwrap(endpoint).poll(); },
    .arm = [](weir_endpoint* endpoint) { return unwrap(endpoint).arm() ? WEIR_OK : WEIR_AGAIN; },
    .tick = [](weir_endpoint* endpoint, uint64_t now) { unwrap(endpoint).tick(now); },
    .probe = probe,
    .register_memory = register_memory,
    .deregister_memory =
        [](weir_domain* domain, weir_registration* registration) {
            unwrap(domain).deregister_memory(static_cast<Registration*>(registration));
        },
    .write = [](weir_link* link,
                const weir_transfer* it) { return Connection::of(link).transfer(IBV_WR_RDMA_WRITE, *it); },
    .read = [](weir_link* link,
               const weir_transfer* it) { return Connection::of(link).transfer(IBV_WR_RDMA_READ, *it); },
    .counters = [](weir_endpoint* endpoint, weir_sink* sink) { unwrap(endpoint).report(*sink); },
    .survey = [](const weir_host* host, weir_sink* sink) { report(sink, [&] { survey(*host, *sink); }); },
    .plan = [](const weir_host* host, uint64_t peers, uint64_t nodes,
               weir_sink* sink) { report(sink, [&] { plan(*host, peers, nodes, *sink); }); },
    .cold = &cold,
    .locate =
        [](weir_link* link, const weir_part*, weir_location* location) {
            weir_reason ignored;
            guarded(&ignored, [&] {
                describe(Link::of(link).path().peer).copy(location->text, sizeof location->text - 1);
            });
        },
    .list_rails = [](weir_endpoint* endpoint, weir_rail* rails) -> size_t {
        return *rails = unwrap(endpoint).rail(), 1;
    },
    .count_domains = count_domains,
    .domain_open_at = domain_open_at,
};

}  // namespace
}  // namespace weir::verbs

const weir_transport* weir_transport_v1(void) { return &weir::verbs::transport; }
