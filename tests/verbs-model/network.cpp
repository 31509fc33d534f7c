// Addresses, and whether a packet gets from one port to another.
#include <endian.h>
#include <netinet/ip.h>

#include <cstring>
#include <optional>

#include "fabric.hpp"

namespace model {
namespace {

bool same(const ibv_gid& a, const ibv_gid& b) { return memcmp(&a, &b, sizeof a) == 0; }

bool is_link_local(const ibv_gid& gid) {
    return is_ipv4(gid) ? gid.raw[12] == 169 && gid.raw[13] == 254 : gid.raw[0] == 0xfe && gid.raw[1] == 0x80;
}

bool has_gid(int node, const ibv_gid& value, std::optional<ibv_gid_type> type = {}) {
    if (node < 0 || node >= fabric->node_limit || !fabric->nodes[node].exists) return false;
    for (int index = 0; index < table_size; ++index) {
        const Gid gid = gid_at(node, index);
        if (!is_gap(gid) && same(gid.value, value) && type.value_or(gid.type) == gid.type) return true;
    }
    return false;
}

int node_with(const ibv_gid& gid) {
    const int by_default = (gid.raw[14] << 8 | gid.raw[15]) - 1;
    if (has_gid(by_default, gid)) return by_default;
    for (int node = 0; node < fabric->node_limit; ++node)
        if (has_gid(node, gid)) return node;
    return -1;
}

int node_with_lid(uint16_t lid) {
    const int by_default = lid <= max_nodes ? lid - 1 : -1;
    if (by_default >= 0 && fabric->nodes[by_default].exists && lid_of(by_default) == lid) return by_default;
    for (int node = 0; node < fabric->node_limit; ++node)
        if (lid != 0 && settings_of(node).lid == lid) return node;
    return by_default;
}

bool is_cut(int from, int to) {
    bool found = false;
    pool<Cut>().for_each(
        [&](const Cut& cut) { found |= (cut.from < 0 || cut.from == from) && (cut.to < 0 || cut.to == to); });
    return found;
}

}  // namespace

bool is_gap(const Gid& gid) { return same(gid.value, {}); }

bool is_ipv4(const ibv_gid& gid) { return IN6_IS_ADDR_V4MAPPED(reinterpret_cast<const in6_addr*>(&gid)); }

uint16_t lid_of(int node) {
    const NodeSettings& port = settings_of(node);
    if (port.roce) return 0;
    return port.lid != 0 ? port.lid : node + 1;
}

uint64_t guid_of(int node) { return htobe64(0x0200'00ff'fe00'0001 + node); }

// By default RoCE has a link-local pair and then a 10.0.0.0/16 pair, each v1 before v2, as mlx5 does.
Gid gid_at(int node, uint32_t index) {
    const NodeSettings& port = settings_of(node);
    if (index >= table_size) return {};
    if (port.custom_gids) return port.gids[index];
    const ibv_gid link_local{.global = {htobe64(0xfe80ULL << 48), guid_of(node)}};
    const ibv_gid ipv4{.global = {0, htobe64(0xffff'0a00'0001 + node)}};
    if (index >= (port.roce ? 4 : 1)) return {};
    if (!port.roce) return {link_local, IBV_GID_TYPE_IB};
    return {index < 2 ? link_local : ipv4, index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2};
}

Path resolve(int node, const ibv_ah_attr& attr) {
    const NodeSettings& port = settings_of(node);
    require(attr.port_num == 1, EINVAL, "the address names no port of this device");
    require(attr.sl < (port.roce ? 8 : 16), EINVAL, "the service level is too high");
    require(attr.is_global || !(port.roce || port.grh_required), EINVAL, "this port needs is_global");
    Path path{.from = node, .to = port.roce ? -1 : node_with_lid(attr.dlid), .attr = attr};
    if (!attr.is_global) return path;

    path.source = gid_at(node, attr.grh.sgid_index);
    require(!is_gap(path.source), EINVAL, "sgid_index names no GID");
    if (!port.roce) return path;
    require(is_ipv4(path.source.value) == is_ipv4(attr.grh.dgid), EINVAL, "the GIDs differ in family");
    path.to = node_with(attr.grh.dgid);
    require(path.to >= 0, ETIMEDOUT, "no neighbour has the destination GID");
    return path;
}

const char* obstacle(const Path& path, uint64_t packet_bytes) {
    if (path.to < 0 || !fabric->nodes[path.to].exists) return "no port has that address";
    const NodeSettings &from = settings_of(path.from), &to = settings_of(path.to);
    const ibv_global_route& grh = path.attr.grh;
    if (!from.port_up || !to.port_up) return "a port is down";
    if (from.fatal || to.fatal) return "an adapter has failed";
    if (from.roce != to.roce) return "the link layers differ";
    if (!to.roce && path.attr.dlid != lid_of(path.to)) return "no port has that LID any longer";
    if (packet_bytes > from.mtu || packet_bytes > to.mtu) return "the packet exceeds a port's MTU";
    if (path.attr.is_global && !has_gid(path.to, grh.dgid, path.source.type))
        return "the destination has no such GID of the source's type";
    if (from.segment != to.segment) {
        if (!path.attr.is_global || grh.hop_limit < 2) return "another segment needs a GRH and a hop limit";
        if (from.roce && (path.source.type == IBV_GID_TYPE_ROCE_V1 || is_link_local(path.source.value) ||
                          is_link_local(grh.dgid)))
            return "RoCE v1 and link-local GIDs stay within a segment";
    }
    return is_cut(path.from, path.to) ? "the test drops this path" : nullptr;
}

bool are_opposite(const Path& out, const Path& back) {
    if (back.to != out.from) return false;
    return !settings_of(out.from).roce ||
           (out.source.type == back.source.type && same(out.source.value, back.attr.grh.dgid) &&
            same(back.source.value, out.attr.grh.dgid));
}

bool share_partition(const Qp& a, const Qp& b) {
    constexpr uint16_t full_member = 0x8000, partition = 0x7fff;
    const uint16_t first = settings_of(a.node).pkeys[a.attr.pkey_index];
    const uint16_t second = settings_of(b.node).pkeys[b.attr.pkey_index];
    return (first & partition) != 0 && ((first ^ second) & partition) == 0 &&
           ((first | second) & full_member);
}

ibv_grh routing_header(const Path& path, uint64_t payload_bytes) {
    const ibv_global_route& route = path.attr.grh;
    ibv_grh header;
    memset(&header, 0xa5, sizeof header);  // what a receiver must not rely on
    if (!path.attr.is_global) return header;
    if (path.source.type != IBV_GID_TYPE_ROCE_V2 || !is_ipv4(route.dgid))
        return {.version_tclass_flow = htobe32(6U << 28 | route.traffic_class << 20 | route.flow_label),
                .paylen = htobe16(payload_bytes),
                .next_hdr = 0x1b,
                .hop_limit = route.hop_limit,
                .sgid = path.source.value,
                .dgid = route.dgid};
    iphdr ip{
        .ihl = 5, .version = 4, .tos = route.traffic_class, .ttl = route.hop_limit, .protocol = IPPROTO_UDP};
    memcpy(&ip.saddr, path.source.value.raw + 12, sizeof ip.saddr);
    memcpy(&ip.daddr, route.dgid.raw + 12, sizeof ip.daddr);
    memcpy(reinterpret_cast<char*>(&header + 1) - sizeof ip, &ip, sizeof ip);
    return header;
}

}  // namespace model
