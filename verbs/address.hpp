// Where a worker is on the fabric: the verbs part of its address.
#pragma once

#include <infiniband/verbs.h>
#include <weir/transport.h>

#include <array>
#include <bit>
#include <string>

namespace weir::verbs {

static_assert(std::endian::native == std::endian::little, "addresses and datagrams are little-endian");

using Gid = std::array<uint8_t, 16>;

enum class Network : uint8_t { infiniband, roce_v1, roce_v2_ipv4, roce_v2_ipv6 };

inline constexpr uint16_t full_member = 0x8000;  // the top bit of a partition key

struct [[gnu::packed]] Address {
    Gid gid;
    uint16_t lid;
    uint16_t pkey;
    uint32_t mailbox : 24;  // the number of the UD queue pair
    uint32_t mtu : 3;       // an ibv_mtu
    Network network : 2;
    uint32_t needs_grh : 1;
    uint32_t unused : 2;
    uint32_t xrc_domain : 24;  // tells one node's domains apart; 0 without XRC

    static Address from(const weir_part& part);
    weir_part part() const;
    bool plausible() const;
};
static_assert(sizeof(Address) == WEIR_MAX_PART);

// The way to a peer: its address, and the local GID from which it is reached.
struct Path {
    bool needs_arp() const { return peer.network != Network::infiniband; }

    Address peer;
    int gid_index;
};

bool is_ipv4(const Gid& gid);
std::string describe(const Gid& gid);
std::string describe(const Address& address);
const char* describe(Network network);
inline unsigned mtu_bytes(unsigned mtu) { return 128U << mtu; }

}  // namespace weir::verbs
