#include "tools/adapter.hpp"

#include <filesystem>

#include "tools/json.hpp"
#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

std::string value_in(const Settings& settings, const std::string& name) {
    std::string value;
    for (const std::string& setting : settings) {
        if (setting.starts_with(name + "=")) value = setting.substr(name.size() + 1);
    }
    return value;
}

// The kernel writes "100 Gb/sec (4X EDR)". SYSFS_PATH moves the files for libibverbs too.
double nominal_rate(const std::string& device, const std::string& port) {
    const std::string moved = environment("SYSFS_PATH");
    const auto folder = std::filesystem::path(moved.empty() ? "/sys" : moved) / "class/infiniband" / device;
    // Soft-RoCE gives the rate of its parent interface, which it comes nowhere near.
    if (!first_line(folder / "parent").empty()) return 0;
    return std::strtod(first_line(folder / "ports" / port / "rate").c_str(), nullptr) * 1e9 / 8;
}

}  // namespace

bool asks_for_adapter(const Settings& settings) {
    for (const char* name : {"VERBS_DEVICE", "VERBS_PORT", "VERBS_GID_INDEX", "VERBS_SERVICE_LEVEL"}) {
        if (!value_in(settings, name).empty()) return true;
    }
    return false;
}

Settings without_fallback(Settings settings) {
    const std::string transports = value_in(settings, "TRANSPORTS");
    if (asks_for_adapter(settings)) {
        if (!transports.empty() && lower_case(transports).find("verbs") == std::string::npos) {
            fail(WEIR_ERR_INVALID,
                 "-d, -i, -x and -S ask for an adapter, but --transport {} leaves verbs out: drop one or the "
                 "other",
                 transports);
        }
        settings.emplace_back("TRANSPORTS=verbs");
    } else if (!environment("WEIR_VERBS_DEVICE").empty() && transports.empty() &&
               environment("WEIR_TRANSPORTS").empty()) {
        // The environment is every job's, and says only what is to be used between hosts.
        settings.emplace_back("TRANSPORTS=shmem,verbs");
    }
    return settings;
}

Json survey_devices(Settings settings) {
    // The report surveys every transport, but opens a worker only on these.
    settings.insert(settings.end(), {"TRANSPORTS=shmem", "XRC_DOMAIN=", "STATS=0"});
    const ContextOptions options(settings);
    return read_report([&](char** text) { return weir_report_host(options.get(), text); });
}

std::optional<Adapter> chosen_adapter(const Json& host) {
    for (const Json& transport : host.at("transports")) {
        if (transport.at("name") != "verbs") continue;
        for (const auto& device : transport.at("devices").items()) {
            const Json& facts = device.value();
            if (!facts.contains("chosen")) continue;
            return Adapter{device.key(), parse_count(text_at(facts, "max_queue_pairs")),
                           nominal_rate(device.key(), text_at(facts, "chosen_port")),
                           facts.at("xrc") == "yes"};
        }
    }
    return std::nullopt;
}

}  // namespace weir::tool
