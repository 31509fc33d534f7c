#include "verbs/port.hpp"

#include <endian.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>

#include "support/error.hpp"
#include "support/selection.hpp"

namespace weir::verbs {
namespace {

// Lossless RoCE fabrics are commonly set up for this class.
constexpr int usual_roce_dscp = 26;
constexpr int ecn_capable = 2;
constexpr int subnet_prefix_bits = 64;

bool is_link_local(const Gid& gid) {
    return is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

Network network_of(uint32_t type, const Gid& gid) {
    if (type == IBV_GID_TYPE_IB) return Network::infiniband;
    if (type == IBV_GID_TYPE_ROCE_V1) return Network::roce_v1;
    return is_ipv4(gid) ? Network::roce_v2_ipv4 : Network::roce_v2_ipv6;
}

// Those of this network namespace. The kernel also lists the GIDs of others, such as a container's
// neighbours.
std::optional<std::vector<Gid>> own_addresses() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return std::nullopt;
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
    std::vector<Gid> addresses;
    for (const ifaddrs* each = first; each; each = each->ifa_next) {
        const int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
        if (family == AF_INET6) {
            addresses.push_back(
                std::bit_cast<Gid>(reinterpret_cast<sockaddr_in6*>(each->ifa_addr)->sin6_addr));
        } else if (family == AF_INET) {
            Gid& mapped = addresses.emplace_back();
            mapped[10] = mapped[11] = 0xff;
            std::memcpy(&mapped[12], &reinterpret_cast<sockaddr_in*>(each->ifa_addr)->sin_addr, 4);
        }
    }
    return addresses;
}

// Lower is better: our own come first, then what crosses routers, and then IPv4.
int rank(const Port::Source& source) {
    if (source.network == Network::infiniband) return 0;
    return 8 * source.foreign + 4 * (source.network == Network::roce_v1) + 2 * is_link_local(source.gid) +
           !is_ipv4(source.gid);
}

// Of one lane, by the bit that names it.
int lane_megabits(uint8_t speed) {
    constexpr int megabits[] = {2500, 5000, 10'000, 10'000, 14'000, 25'000, 50'000, 100'000};
    return speed == 0 ? 0 : megabits[std::countr_zero(speed)];
}

int lanes(uint8_t width) {
    constexpr int counts[] = {1, 4, 8, 12, 2};
    const size_t bit = std::countr_zero(width);
    return bit < std::size(counts) ? counts[bit] : 0;
}

// SYSFS_PATH moves the files for libibverbs too.
int active_members(unsigned interface) {
    char name[IF_NAMESIZE];
    if (interface == 0 || !if_indextoname(interface, name)) return 1;
    const char* const moved = getenv("SYSFS_PATH");
    const std::string folder = fmt::format("{}/class/net/{}/bonding/", moved ? moved : "/sys", name);
    std::ifstream modes(folder + "mode"), members(folder + "slaves");
    if (std::string mode; !(modes >> mode) || mode == "active-backup") return 1;
    return static_cast<int>(std::distance(std::istream_iterator<std::string>(members), {}));
}

bool same_partition(uint16_t one, uint16_t other) { return ((one ^ other) & ~full_member) == 0; }

}  // namespace

const char* describe(ibv_port_state state) {
    switch (state) {
        case IBV_PORT_DOWN: return "down";
        case IBV_PORT_INIT: return "initializing";
        case IBV_PORT_ARMED: return "armed";
        case IBV_PORT_ACTIVE: return "active";
        default: return "in transition";
    }
}

std::string rail_name(const std::string& device, int port) { return fmt::format("{}:{}", device, port); }

Port::Port(ibv_context& context, uint8_t number, const Settings& settings)
    : settings_(&settings),
      number_(number),
      device_(ibv_get_device_name(context.device)),
      name_(fmt::format("{} port {}", device_, number)) {
    if (const int error = ibv_query_port(&context, number, &attributes_)) {
        fail_errno("querying " + name_, error);
    }
    if (attributes_.state != IBV_PORT_ACTIVE) {
        fail(WEIR_ERR_SYSTEM, "{} is {}: {}", name_, verbs::describe(attributes_.state),
             attributes_.state == IBV_PORT_DOWN
                 ? "check its cable, its switch port and `ip link`"
                 : "its cable is up but there is no subnet manager; start opensm");
    }
    if (attributes_.active_mtu < IBV_MTU_512) {
        fail(WEIR_ERR_UNSUPPORTED, "{} has an MTU of 256 bytes; raise it to 512 or more", name_);
    }
    if (settings.mtu > 0) {
        const auto wanted = static_cast<uint64_t>(settings.mtu);
        if (!std::has_single_bit(wanted))
            fail(WEIR_ERR_INVALID, "WEIR_VERBS_MTU is {}; give 512, 1024, 2048 or 4096", wanted);
        attributes_.active_mtu =
            std::min(attributes_.active_mtu, static_cast<ibv_mtu>(std::countr_zero(wanted / 128)));
    }
    read_gids(context);
    choose_pkey(context);
}

int Port::megabits() const {
    return lanes(attributes_.active_width) * lane_megabits(attributes_.active_speed);
}

std::array<int, 3> Port::merit() const { return {megabits(), -rank(primary()), attributes_.active_mtu}; }

std::string Port::describe_merit() const {
    return fmt::format("{:g} Gb/s, {}, MTU {}", megabits() / 1000.0, verbs::describe(primary().network),
                       mtu_bytes(attributes_.active_mtu));
}

bool Port::is_like(const Port& other) const {
    const auto used = [](const Port& port) {
        return std::tuple(port.attributes_.lid, port.attributes_.flags, port.pkey_, port.pkey_index_,
                          port.merit());
    };
    return sources_ == other.sources_ && used(*this) == used(other);
}

std::optional<size_t> Port::choose_sources(const Selection& selection) {
    const std::vector<std::string> names = {device_, rail_name(device_, number_)};
    const auto place = [&](const Source& source) { return selection.place(names, {source.gid}); };
    std::erase_if(sources_, [&](const Source& source) { return !place(source); });
    std::ranges::stable_sort(sources_, {}, place);
    return sources_.empty() ? std::nullopt : place(primary());
}

void Port::read_gids(ibv_context& context) {
    const int64_t wanted = settings_->gid_index;
    const auto own = attributes_.link_layer == IBV_LINK_LAYER_ETHERNET ? own_addresses() : std::nullopt;
    // An address vector has one byte for the index.
    for (int index = 0; index < std::min(attributes_.gid_tbl_len, 256); ++index) {
        ibv_gid_entry entry{};
        if (wanted >= 0 && index != wanted) continue;
        if (ibv_query_gid_ex(&context, number_, index, &entry, 0) != 0) continue;  // tables have holes
        const auto gid = std::bit_cast<Gid>(entry.gid);
        bond_members_ = std::max(bond_members_, active_members(entry.ndev_ifindex));
        const bool foreign = own && entry.ndev_ifindex != 0 && std::ranges::find(*own, gid) == own->end();
        if (gid != Gid{}) sources_.push_back({index, gid, network_of(entry.gid_type, gid), foreign});
    }
    if (sources_.empty() && wanted >= 0) {
        fail(WEIR_ERR_INVALID,
             "{} has no GID at index {}; unset WEIR_VERBS_GID_INDEX, or see `ibv_devinfo -v`", name_, wanted);
    }
    if (sources_.empty())
        fail(WEIR_ERR_SYSTEM, "{} has no GID; give its network interface an address", name_);
    std::stable_sort(sources_.begin(), sources_.end(),
                     [](const Source& one, const Source& other) { return rank(one) < rank(other); });
}

// An index means nothing to another host, so keys are chosen by value. Full membership is preferred.
void Port::choose_pkey(ibv_context& context) {
    const int64_t wanted = settings_->pkey;
    std::string seen;
    for (int index = 0; index < attributes_.pkey_tbl_len && !(pkey_ & full_member); ++index) {
        __be16 raw = 0;
        if (ibv_query_pkey(&context, number_, index, &raw) != 0) continue;
        const uint16_t key = be16toh(raw);
        if (same_partition(key, 0)) continue;
        seen += fmt::format(" {:#06x}", key);
        if (wanted >= 0 && !same_partition(key, wanted)) continue;
        if (pkey_ != 0 && !(key & full_member)) continue;
        pkey_ = key;
        pkey_index_ = index;
    }
    if (seen.empty()) fail(WEIR_ERR_SYSTEM, "{} is in no partition; check the subnet manager's list", name_);
    if (pkey_ == 0) {
        fail(WEIR_ERR_INVALID, "{} is not in partition {:#06x}; set WEIR_VERBS_PKEY to one of its keys:{}",
             name_, wanted, seen);
    }
}

std::string Port::explain_gid() const {
    const Source& chosen = primary();
    const char* why = "routable RoCE v2 is preferred, and IPv4 to IPv6";
    if (is_link_local(chosen.gid)) why = "the port has no routable RoCE v2 address";
    if (chosen.network == Network::roce_v1) why = "the port has no RoCE v2 address";
    if (chosen.foreign) why = "the port has no address in this network namespace";
    if (chosen.network == Network::infiniband) why = "the port's own";
    if (settings_->gid_index >= 0) why = "set by WEIR_VERBS_GID_INDEX";
    return fmt::format("GID index {}, {} ({}): {}", chosen.index, verbs::describe(chosen.gid),
                       verbs::describe(chosen.network), why);
}

Address Port::address(int gid_index) const {
    const auto found = std::ranges::find(sources_, gid_index, &Source::index);
    const Source& source = found == sources_.end() ? primary() : *found;
    Address address{.gid = source.gid, .lid = attributes_.lid, .pkey = pkey_};
    address.mtu = attributes_.active_mtu;
    address.network = source.network;
    address.needs_grh = (attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0;
    return address;
}

// The rest of an InfiniBand GID is a serial number, which says nothing of where the port is.
weir_rail Port::rail() const {
    weir_rail rail{.megabits = static_cast<uint32_t>(megabits())};

    const bool roce = primary().network != Network::infiniband;
    std::copy_n(primary().gid.begin(), roce ? sizeof rail.place : subnet_prefix_bits / 8, rail.place);
    return rail;
}

Path Port::path_to(const Address& peer) const {
    // As IP picks a source address: of the same kind, with the longest prefix in common.
    const auto fit = [&](const Source& source) {
        return std::pair(!source.foreign, common_bits(source.gid, peer.gid));
    };
    const Source* best = nullptr;
    for (const Source& source : sources_) {
        if (source.network != peer.network) continue;
        if (!best || fit(source) > fit(*best)) best = &source;
        if (peer.network == Network::infiniband) break;
    }
    if (!best) {
        fail(WEIR_ERR_UNREACHABLE,
             "the peer at {} uses {}, and {} has no such GID (it uses {}); choose the same kind at both ends "
             "with WEIR_VERBS_DEVICE and WEIR_VERBS_GID_INDEX",
             verbs::describe(peer), verbs::describe(peer.network), name_, verbs::describe(primary().network));
    }
    const uint16_t theirs = peer.pkey;
    if (!same_partition(pkey_, theirs) || !((pkey_ | theirs) & full_member)) {
        fail(WEIR_ERR_UNREACHABLE,
             "partition mismatch: the peer at {} uses pkey {:#06x} and {} uses {:#06x}; set WEIR_VERBS_PKEY "
             "to a key that both ports have, and of which one is a full member",
             verbs::describe(peer), theirs, name_, pkey_);
    }
    return {peer, best->index};
}

ibv_ah_attr Port::vector(const Path& path) const {
    const Address& peer = path.peer;
    const bool roce = peer.network != Network::infiniband;
    ibv_ah_attr vector{.dlid = peer.lid, .port_num = number_};
    vector.sl = settings_->service_level & (roce ? 7 : 15);
    vector.is_global = roce || peer.needs_grh || (attributes_.flags & IBV_QPF_GRH_REQUIRED) ||
                       common_bits(peer.gid, primary().gid) < subnet_prefix_bits;
    if (!vector.is_global) return vector;

    const bool over_ip = peer.network == Network::roce_v2_ipv4 || peer.network == Network::roce_v2_ipv6;
    const int64_t dscp = settings_->dscp >= 0 ? settings_->dscp : (over_ip ? usual_roce_dscp : 0);
    std::memcpy(vector.grh.dgid.raw, peer.gid.data(), peer.gid.size());
    vector.grh.sgid_index = path.gid_index;
    vector.grh.hop_limit = settings_->hop_limit;
    vector.grh.traffic_class = dscp << 2 | (over_ip ? ecn_capable : 0);
    return vector;
}

ibv_mtu Port::mtu(const Path& path) const {
    return std::min(attributes_.active_mtu, static_cast<ibv_mtu>(path.peer.mtu));
}

std::string Port::describe(const Path& path) const {
    return fmt::format("{} from {} ({}, GID index {}, pkey {:#06x}, MTU {})", verbs::describe(path.peer),
                       name_, verbs::describe(path.peer.network), path.gid_index, pkey_,
                       mtu_bytes(mtu(path)));
}

}  // namespace weir::verbs
