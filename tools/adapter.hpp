// The RDMA adapter: whether the user has asked for one, and what is known of the one that would be used.
#pragma once

#include "tools/commands.hpp"

namespace weir::tool {

// Whether the command line has -d, -i, -x or -S, or the settings that they stand for.
bool asks_for_adapter(const Settings& settings);

// The library falls back from an adapter that fails, and a measurement of the fallback would mislead. These
// settings leave it nothing to fall back to, if an adapter has been asked for.
Settings without_fallback(Settings settings);

// The library's report on this host, for what it says of devices.
Json survey_devices(Settings settings);

struct Adapter {
    std::string name;
    uint64_t max_queue_pairs;
    double bytes_per_second;  // its port's nominal rate; 0 if that is unknown
    bool has_xrc;
};

// Nothing if this host has none that works.
std::optional<Adapter> chosen_adapter(const Json& host);

}  // namespace weir::tool
