// Walks the subnet by directed route, which needs no subnet manager, then reads each port's counters twice.
#include <infiniband/ibnetdisc.h>
#include <infiniband/mad.h>

#include <algorithm>
#include <map>
#include <thread>

#include "support/clock.hpp"
#include "support/error.hpp"
#include "tools/fabric/subnet.hpp"

namespace weir::tool {
namespace {

using Fabric = std::unique_ptr<ibnd_fabric_t, decltype(&ibnd_destroy_fabric)>;
using MadPort = std::unique_ptr<ibmad_port, decltype(&mad_rpc_close_port)>;

constexpr unsigned port_is_down = 1;
constexpr unsigned port_is_active = 4;
constexpr unsigned link_is_disabled = 3;
constexpr unsigned manager_is_master = 3;
constexpr unsigned has_extended_speeds = 1 << 14;

// The names are those that perfquery prints.
constexpr struct {
    MAD_FIELDS field;
    const char* name;
    int bits;
    bool physical;
    bool outage = false;
} error_counters[] = {
    {IB_PC_ERR_SYM_F, "SymbolErrorCounter", 16, true},
    {IB_PC_LINK_RECOVERS_F, "LinkErrorRecoveryCounter", 8, true, true},
    {IB_PC_LINK_DOWNED_F, "LinkDownedCounter", 8, true, true},
    {IB_PC_ERR_RCV_F, "PortRcvErrors", 16, true},
    {IB_PC_ERR_LOCALINTEG_F, "LocalLinkIntegrityErrors", 4, true, true},
    {IB_PC_ERR_EXCESS_OVR_F, "ExcessiveBufferOverrunErrors", 4, true, true},
    {IB_PC_ERR_PHYSRCV_F, "PortRcvRemotePhysicalErrors", 16, false},
    {IB_PC_ERR_SWITCH_REL_F, "PortRcvSwitchRelayErrors", 16, false},
    {IB_PC_XMT_DISCARDS_F, "PortXmitDiscards", 16, false},
    {IB_PC_ERR_XMTCONSTR_F, "PortXmitConstraintErrors", 8, false},
    {IB_PC_ERR_RCVCONSTR_F, "PortRcvConstraintErrors", 8, false},
    {IB_PC_VL15_DROPPED_F, "VL15Dropped", 16, false},
};

Port describe(ibnd_port_t& port, size_t node) {
    // A switch has one LID and one capability mask, which are port 0's.
    ibnd_port_t* management = port.node->type == IB_NODE_SWITCH ? port.node->ports[0] : nullptr;
    ibnd_port_t& owner = management ? *management : port;
    const bool extended = mad_get_field(owner.info, 0, IB_PORT_CAPMASK_F) & has_extended_speeds;
    const auto field = [&](MAD_FIELDS name) { return mad_get_field(port.info, 0, name); };
    const auto speed = [&](MAD_FIELDS basic, MAD_FIELDS extension) {
        return field(basic) | (extended ? field(extension) << 4 : 0);
    };
    return {.node = node,
            .number = port.portnum,
            .lid = owner.base_lid,
            .lmc = owner.lmc,
            .active = field(IB_PORT_STATE_F) == port_is_active,
            .width = {field(IB_PORT_LINK_WIDTH_ACTIVE_F), field(IB_PORT_LINK_WIDTH_ENABLED_F),
                      field(IB_PORT_LINK_WIDTH_SUPPORTED_F)},
            .speed = {speed(IB_PORT_LINK_SPEED_ACTIVE_F, IB_PORT_LINK_SPEED_EXT_ACTIVE_F),
                      speed(IB_PORT_LINK_SPEED_ENABLED_F, IB_PORT_LINK_SPEED_EXT_ENABLED_F),
                      speed(IB_PORT_LINK_SPEED_SUPPORTED_F, IB_PORT_LINK_SPEED_EXT_SUPPORTED_F)}};
}

Subnet describe(const ibnd_fabric_t& fabric) {
    std::vector<ibnd_node_t*> nodes;
    for (ibnd_node_t* node = fabric.nodes; node; node = node->next) nodes.push_back(node);
    const auto order = [](const ibnd_node_t* node) {
        return std::tuple(node->type != IB_NODE_SWITCH, std::string_view(node->nodedesc), node->guid);
    };
    std::sort(nodes.begin(), nodes.end(), [&](auto* a, auto* b) { return order(a) < order(b); });

    Subnet subnet;
    std::map<const ibnd_node_t*, size_t> index;
    for (const ibnd_node_t* node : nodes) {
        index[node] = subnet.nodes.size();
        const char* type = node->type == IB_NODE_SWITCH ? "switch"
                           : node->type == IB_NODE_CA   ? "adapter"
                                                        : "router";
        subnet.nodes.push_back({node->guid, node->nodedesc, type, node->numports});
    }
    for (const ibnd_node_t* node : nodes) {
        for (int number = 1; number <= node->numports; ++number) {
            ibnd_port_t* near = node->ports[number];
            ibnd_port_t* far = near ? near->remoteport : nullptr;
            const unsigned state = near ? mad_get_field(near->info, 0, IB_PORT_STATE_F) : 0;
            // An adapter is asked only about the ports by which the walk comes to it.
            if (state == 0 && node->type == IB_NODE_SWITCH) ++subnet.nodes[index[node]].unread_ports;
            if (state != 0 && !far) {
                const bool disabled = mad_get_field(near->info, 0, IB_PORT_PHYS_STATE_F) == link_is_disabled;
                subnet.loose_ends.push_back(
                    {describe(*near, index[node]), !disabled && state != port_is_down, disabled});
            }
            // Each cable is met from both ends, and kept from the first.
            if (!far || std::pair(index[far->node], far->portnum) < std::pair(index[node], number)) continue;
            subnet.cables.push_back({{describe(*near, index[node]), describe(*far, index[far->node])}});
        }
    }
    subnet.origin = fmt::format("\"{}\" port {} (GUID {})", fabric.from_node->nodedesc, fabric.from_portnum,
                                show_guid(fabric.from_node->guid));
    return subnet;
}

// A port remembers its manager's LID after the manager has died, so the manager itself is asked.
std::optional<Manager> find_manager(const ibmad_port* via) {
    ib_portid_t manager{};
    uint8_t info[IB_SMP_DATA_SIZE] = {};
    if (ib_resolve_smlid_via(&manager, 0, via) < 0 || manager.lid == 0) return std::nullopt;
    if (!smp_query_via(info, &manager, IB_ATTR_SMINFO, 0, 0, via)) return std::nullopt;
    if (mad_get_field(info, 0, IB_SMINFO_STATE_F) != manager_is_master) return std::nullopt;
    return Manager{mad_get_field64(info, 0, IB_SMINFO_GUID_F), static_cast<uint16_t>(manager.lid)};
}

void read_counters(Port& port, const ibmad_port* via) {
    ib_portid_t target{.lid = port.lid};
    uint8_t data[IB_MAD_SIZE] = {};
    if (!pma_query_via(data, &target, port.number, 0, IB_GSI_PORT_COUNTERS, via)) return port.errors.reset();
    const uint32_t waits = mad_get_field(data, 0, IB_PC_XMT_WAIT_F);
    port.waits = {waits, !port.errors ? 0 : waits < port.waits.total ? waits : waits - port.waits.total};
    std::vector<Counter> errors;
    for (const auto& counter : error_counters) {
        const uint32_t total = mad_get_field(data, 0, counter.field);
        if (total == 0) continue;
        uint32_t before = port.errors ? 0 : total;
        for (const Counter& earlier : port.errors.value_or(std::vector<Counter>())) {
            // One that fell was cleared meanwhile, and has risen from zero.
            if (earlier.name == counter.name && earlier.total <= total) before = earlier.total;
        }
        errors.push_back({counter.name, counter.physical, counter.outage, (1U << counter.bits) - 1, total,
                          total - before});
    }
    port.errors = errors;
}

void read_all_errors(Subnet& subnet, const ibmad_port* via) {
    size_t done = 0;
    for (Cable& cable : subnet.cables) {
        show_progress("reading error counters", static_cast<double>(done++) / subnet.cables.size());
        for (Port& port : cable.ends) {
            if (port.active && port.lid != 0) read_counters(port, via);
        }
    }
}

void let_errors_happen(double seconds) {
    const Time start = now();
    for (double passed = 0; passed < seconds; passed = static_cast<double>(now() - start) / second) {
        show_progress("watching error counters", passed / seconds);
        std::this_thread::sleep_for(std::chrono::duration<double>(std::min(0.1, seconds - passed)));
    }
}

}  // namespace

Subnet survey(const FabricOptions& options) {
    std::string name = options.device;
    char* device = name.empty() ? nullptr : name.data();
    const int port = static_cast<int>(options.port);
    const auto fail_to_open = [&] {
        fail(WEIR_ERR_UNSUPPORTED,
             "no subnet could be reached through {}: this needs an InfiniBand port (RoCE has no subnet to "
             "walk), the module ib_umad, and the right to open /dev/infiniband/umad*, usually root's",
             device ? device : "any adapter");
    };

    show_progress("walking the subnet", 0);
    ibnd_config_t config{};
    const Fabric fabric(ibnd_discover_fabric(device, port, nullptr, &config), ibnd_destroy_fabric);
    if (!fabric || !fabric->nodes) fail_to_open();
    Subnet subnet = describe(*fabric);

    int classes[] = {IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_PERFORMANCE_CLASS};
    const MadPort via(mad_rpc_open_port(device, port, classes, std::size(classes)), mad_rpc_close_port);
    if (!via) fail_to_open();
    subnet.manager = find_manager(via.get());
    read_all_errors(subnet, via.get());
    for (LooseEnd& end : subnet.loose_ends) {
        // A switch answers for a port that is down, and an adapter cannot.
        if (subnet.manager && end.port.lid != 0 && !end.disabled) read_counters(end.port, via.get());
    }
    const bool readable = std::any_of(subnet.cables.begin(), subnet.cables.end(), [](const Cable& cable) {
        return cable.ends[0].errors || cable.ends[1].errors;
    });
    if (readable && options.interval_seconds > 0) {
        let_errors_happen(options.interval_seconds);
        read_all_errors(subnet, via.get());
    }
    return subnet;
}

}  // namespace weir::tool
