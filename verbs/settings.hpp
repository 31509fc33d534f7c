// The settings that this transport reads; -1 is "auto".
#pragma once

#include <weir/transport.h>

#include <algorithm>
#include <string>

#include "support/clock.hpp"
#include "support/selection.hpp"

namespace weir::verbs {

struct Settings {
    explicit Settings(const weir_host& from) : host(from) {}

    int64_t number(const char* name) const { return host.number(&host, name); }
    void log(weir_log_level level, const std::string& line) const { host.log(&host, level, line.c_str()); }
    bool is_set(const char* name) const { return host.is_set(&host, name) != 0; }
    Selection selection() const { return {device, "WEIR_VERBS_DEVICE"}; }
    // How long one worker may keep others waiting. An adapter may be set to answer faster than a process can.
    Time patience() const { return std::max(retry_window, 100 * millisecond); }

    const weir_host& host;
    std::string device = host.text(&host, "VERBS_DEVICE");
    std::string xrc_domain = host.text(&host, "XRC_DOMAIN");
    int64_t port = number("VERBS_PORT");
    int64_t gid_index = number("VERBS_GID_INDEX");
    int64_t pkey = number("VERBS_PKEY");
    int64_t mtu = number("VERBS_MTU");
    int64_t service_level = number("VERBS_SERVICE_LEVEL");
    int64_t hop_limit = number("VERBS_HOP_LIMIT");
    int64_t dscp = number("DSCP");
    int64_t buffers = number("VERBS_BUFFERS");
    bool direct = number("VERBS_DIRECT") != 0;
    int64_t max_rails = number("MAX_RAILS");
    int64_t max_connections = number("MAX_CONNECTIONS");
    int64_t max_cold_peers = number("MAX_COLD_PEERS");
    int64_t max_cq_entries = number("MAX_CQ_ENTRIES");
    Time retry_window = number("VERBS_TIMEOUT") * millisecond;
    Time peer_timeout = number("PEER_TIMEOUT") * millisecond;
};

}  // namespace weir::verbs
