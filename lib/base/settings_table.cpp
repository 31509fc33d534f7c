// Every setting. weir(7) describes each at length.
#include "lib/base/settings.hpp"

namespace weir {

std::span<const SettingRule> setting_rules() {
    using enum Unit;
    static constexpr SettingRule rules[] = {
        {"TRANSPORTS", text, "shmem,verbs,tcp", "", "", "the transports to choose among"},
        {"TRANSPORT_PATH", text, "", "", "", "folders searched first for transports"},
        {"MAX_CONNECTIONS", count, "128", "0", "1M", "connections per worker and transport"},
        {"MAX_RAILS", count, "8", "1", "8", "ports or interfaces per worker and transport"},
        {"MAX_COLD_PEERS", count, "16K", "2", "1M", "peers in touch without a connection, per transport"},
        {"MAX_CQ_ENTRIES", count, "4096", "64", "4M", "device completion queue entries per worker"},
        {"MAX_PINNED", bytes, "auto", "64 KiB", "1024 TiB", "pinned memory per process"},
        {"MAX_UNEXPECTED", bytes, "8 MiB", "0", "1 TiB", "payload held for messages with no receive yet"},
        {"MAX_RETAINED", bytes, "8 MiB", "0", "1 TiB", "copies of what peers have not yet acknowledged"},
        {"MAX_ENVELOPES", count, "4M", "1024", "1G", "messages with no receive yet"},
        {"MAX_OPERATIONS", count, "4M", "1024", "1G", "operations whose completions have not been polled"},
        {"MAX_GUESTS", count, "256K", "0", "1G", "peers that send here without having been added"},
        {"CONNECT_TIMEOUT", duration, "60 s", "10 ms", "24 h", "how long first contact may meet silence"},
        {"PEER_TIMEOUT", duration, "30 s", "1 s", "24 h", "how long every path to a peer may be out"},
        {"KEY", secret, "", "", "", "a shared secret; only its holders are admitted"},
        {"LOG", log_level, "warning", "", "", "the least serious kind of message to log"},
        {"STATS", toggle, "no", "", "", "log each worker's counters when it closes"},
        {"REGISTRATION_CACHE", toggle, "yes", "", "", "keep memory registered between transfers"},
        {"GUARD_PAGES", toggle, "yes", "", "", "the program may put guard pages where it has had a buffer"},
        {"SINGLE_COPY", toggle, "yes", "", "", "copy large payloads straight between neighbours' buffers"},
        {"DSCP", count, "auto", "0", "63", "the traffic class of tcp and RoCE packets"},
        {"TCP_INTERFACE", text, "", "", "", "the interfaces, addresses or subnets that tcp uses"},
        {"TCP_PORTS", text, "", "", "", "the range of ports on which tcp listens"},
        {"VERBS_DEVICE", text, "", "", "", "the RDMA devices to choose among"},
        {"VERBS_PORT", count, "auto", "1", "255", "the device's port"},
        {"VERBS_GID_INDEX", count, "auto", "0", "255", "the port's GID"},
        {"VERBS_PKEY", count, "auto", "1", "0xffff", "the partition key, by value"},
        {"VERBS_MTU", bytes, "auto", "512", "4096", "the most that a packet carries"},
        {"VERBS_DIRECT", toggle, "yes", "", "", "drive an mlx5 adapter's queues without libmlx5"},
        {"VERBS_SERVICE_LEVEL", count, "0", "0", "15", "the InfiniBand service level or RoCE priority"},
        {"VERBS_HOP_LIMIT", count, "255", "1", "255", "the hop limit of routed packets"},
        {"VERBS_TIMEOUT", duration, "500 ms", "1 ms", "1 h", "how long the adapter retries a packet in all"},
        {"VERBS_BUFFERS", count, "auto", "4", "16K", "receive buffers per worker and rail"},
        {"XRC_DOMAIN", text, "", "", "", "a file that a node's processes share; turns XRC on"},
    };
    return rules;
}

}  // namespace weir
