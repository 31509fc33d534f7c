#include "verbs/survey.hpp"

#include <algorithm>
#include <climits>

#include "verbs/cold_link.hpp"
#include "verbs/endpoint.hpp"
#include "verbs/rc_link.hpp"
#include "verbs/xrc_link.hpp"

namespace weir::verbs {
namespace {

class Surveyor {
public:
    Surveyor(const weir_host& host, weir_sink& sink) : settings_(host), sink_(sink) {}

    void survey(ibv_device& device, const Ranking* ranking) {
        name_ = ibv_get_device_name(&device);
        const Adapter adapter = open_adapter(device);
        const ibv_device_attr limits = query_limits(*adapter);
        const int node = numa_node_of(device);
        fact("firmware", limits.fw_ver);
        fact("numa_node", node < 0 ? "unknown" : std::to_string(node));
        fact("xrc", limits.device_cap_flags & IBV_DEVICE_XRC ? "yes" : "no");
        fact("max_queue_pairs", std::to_string(limits.max_qp));
        fact("max_cq_entries", std::to_string(limits.max_cqe));
        for (int number = 1; number <= limits.phys_port_cnt; ++number) {
            survey_port(*adapter, number, ranking ? ranking->position_of(name_, number) : std::nullopt);
            if (ranking) fact(fmt::format("port{}.rail", number), ranking->verdict(name_, number));
        }
    }

    void problem(const std::string& what, const std::string& fix) {
        sink_.problem(&sink_, what.c_str(), fix.c_str());
    }

    // This transport's errors read "what is wrong; the remedy", or have a colon there.
    void problem(const Error& error) {
        const std::string sentence = error.what();
        const size_t split = std::min(sentence.find("; "), sentence.find(": "));
        problem(sentence.substr(0, split),
                split == std::string::npos ? "see dmesg" : sentence.substr(split + 2));
    }

    void check_memory(const Device& device) {
        const Sizes sizes = Sizes::fit(settings_, device.limits(), device.xrcd() != nullptr);
        if (!sizes.shrunk) return;
        const size_t kibibytes = settings_.host.pinned_room(&settings_.host) / 1024;
        problem(fmt::format("only {} KiB of memory may be pinned, so verbs uses small buffers and is slower",
                            kibibytes),
                "raise `ulimit -l` and WEIR_MAX_PINNED to 8 MiB or more");
    }

private:
    void fact(const std::string& name, const std::string& value) {
        sink_.fact(&sink_, name_.c_str(), name.c_str(), value.c_str());
    }

    // Plain values for programs, of which "gid" and "rail" are the prose.
    void survey_rail(const std::string& prefix, const Port& port, size_t position) {
        fact(prefix + "rail_position", std::to_string(position));
        fact(prefix + "rail_gid_index", std::to_string(port.primary().index));
        fact(prefix + "rail_gid", describe(port.primary().gid));
        fact(prefix + "rail_mtu", std::to_string(mtu_bytes(port.attributes().active_mtu)));
    }

    void survey_port(ibv_context& context, uint8_t number, std::optional<size_t> position) {
        const std::string prefix = fmt::format("port{}.", number);
        ibv_port_attr attributes{};
        if (ibv_query_port(&context, number, &attributes) != 0) return;
        fact(prefix + "state", describe(attributes.state));
        fact(prefix + "link_layer",
             attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
        fact(prefix + "mtu", std::to_string(mtu_bytes(attributes.active_mtu)));
        fact(prefix + "max_message", std::to_string(attributes.max_msg_sz));
        if (attributes.lid != 0) fact(prefix + "lid", std::to_string(attributes.lid));
        try {
            Port port(context, number, settings_);
            // A subnet in WEIR_VERBS_DEVICE decides which GID a rail has.
            if (position && !port.choose_sources(settings_.selection()))
                fail(WEIR_ERR_SYSTEM, "{} has just lost its address", port.name());
            fact(prefix + "megabits_per_second", std::to_string(port.megabits()));
            fact(prefix + "gid", port.explain_gid());
            fact(prefix + "pkey", fmt::format("{:#06x}", port.pkey()));
            if (position) survey_rail(prefix, port, *position);
        } catch (const Error& error) {
            fact(prefix + "unusable", error.what());
        }
    }

    Settings settings_;
    weir_sink& sink_;
    std::string name_;
};

struct Needs {
    void add_rail(const Sizes& sizes, uint64_t peers, uint64_t nodes) {
        uint64_t reached = std::min<uint64_t>(peers, sizes.max_links());
        uint64_t senders = reached;
        if (sizes.xrc && peers > 0) {
            // Each node that is reached costs an initiator here and, on average, a target.
            nodes = std::clamp<uint64_t>(nodes, 1, peers);
            senders = std::min<uint64_t>(nodes, sizes.queue_pairs / 2);
            reached = std::min(reached, (peers + nodes - 1) / nodes * senders);
        }
        const uint64_t works = std::min<uint64_t>(sizes.works(), senders * sizes.depth / 4);
        links = std::max(links, reached);  // the advertised rail's; the others' are stripes to the same peers
        pinned += sizes.fixed_bytes() + sizes.growth_bytes() + senders * sizes.ring_bytes();
        heap += sizeof(Endpoint) + reached * (sizes.xrc ? sizeof(XrcLink) : sizeof(RcLink)) +
                works * sizeof(Work) + senders * sizes.ring_bytes() / 4;  // the last is the driver's
        queue_pairs += 1 + (sizes.xrc ? 2 : 1) * senders;
        cq_entries += sizes.cq_entries;
        descriptors += 3;  // the device, its events and the completion channel
    }

    uint64_t links = 0, pinned = 0, heap = 0, queue_pairs = 0, cq_entries = 0, descriptors = 0;
};

}  // namespace

void survey(const weir_host& host, weir_sink& sink) {
    Surveyor surveyor(host, sink);
    const DeviceList list;
    if (list.all().empty()) return;
    std::shared_ptr<const Ranking> ranking;
    try {
        ranking = std::make_shared<const Ranking>(Settings(host));
    } catch (const Error& error) {
        surveyor.problem(error);
    }
    for (ibv_device* device : list.all()) {
        try {
            surveyor.survey(*device, ranking.get());
        } catch (const Error& error) {
            surveyor.problem(error.what(), "check the permissions of /dev/infiniband");
        }
    }
    if (!ranking) return;
    try {
        const Device device(host, ranking, std::countr_zero(ranking->best()));
        const char* name = ibv_get_device_name(device.context().device);
        sink.fact(&sink, name, "chosen", device.port().name().c_str());
        sink.fact(&sink, name, "chosen_port", std::to_string(device.port().number()).c_str());
        surveyor.check_memory(device);
    } catch (const Error& error) {
        surveyor.problem(error);
    }
}

// Assumes adapters that allow whatever the settings ask for, and one of them unless MAX_RAILS is set. Each
// rail is reckoned to connect to all the peers that it can, as it does when they stripe.
void plan(const weir_host& host, uint64_t peers, uint64_t nodes, weir_sink& sink) {
    const Settings settings(host);
    const ibv_device_attr ample{
        .max_qp = INT_MAX, .max_qp_wr = INT_MAX, .max_cqe = INT_MAX, .max_srq_wr = INT_MAX};
    const uint64_t rails = settings.is_set("MAX_RAILS") ? Share::most_rails(settings).first : 1;

    Needs total;
    size_t taken = 0;
    for (uint64_t position = 0; position < rails; ++position) {
        try {
            const Sizes sizes =
                Sizes::fit(settings, ample, !settings.xrc_domain.empty(), {rails, position == 0}, taken);
            taken += sizes.fixed_bytes() + Sizes::reserved_rings * sizes.ring_bytes();
            total.add_rail(sizes, peers, nodes);
        } catch (const Error&) {
            if (position == 0) throw;  // a worker does without any other
        }
    }
    const uint64_t cold_links = std::min<uint64_t>(peers - total.links, settings.max_cold_peers);
    sink.number(&sink, "links", total.links);
    sink.number(&sink, "cold_links", cold_links);
    sink.number(&sink, "memory_bytes", total.pinned + total.heap + cold_links * sizeof(ColdLink));
    sink.number(&sink, "pinned_bytes", total.pinned);
    sink.number(&sink, "queue_pairs", total.queue_pairs);
    sink.number(&sink, "cq_entries", total.cq_entries);
    sink.number(&sink, "descriptors", total.descriptors);
}

}  // namespace weir::verbs
