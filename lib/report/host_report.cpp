// This host's settings and transports, and what is wrong with them.
#include <map>

#include "lib/report/counters.hpp"
#include "lib/report/json.hpp"
#include "lib/report/report.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

Json describe_settings(const Settings& settings) {
    Json list = Json::array();
    for (const Settings::Value& value : settings.values()) {
        const bool hidden = value.rule->unit == Unit::secret && !value.text.empty();
        list.push_back({{"name", fmt::format("WEIR_{}", value.rule->name)},
                        {"value", hidden ? "(set)" : value.text},
                        {"source", value.source},
                        {"meaning", value.rule->meaning}});
    }
    return list;
}

class Inspection {
public:
    explicit Inspection(const weir_context_options& options) : host_(options) {}

    Json run() {
        for (const Settings::Fault& fault : host_.settings.faults()) problem(fault.problem, fault.fix);
        std::vector<std::string> chosen;
        try {
            chosen = chosen_transports(host_.settings);
        } catch (const Error& error) {
            problem(error.what(), "correct or unset WEIR_TRANSPORTS");
        }
        for (const std::string& name : chosen) inspect(name, true);
        for (const char* usual : {"shmem", "verbs", "tcp"}) {
            if (std::find(chosen.begin(), chosen.end(), usual) == chosen.end()) inspect(usual, false);
        }
        Json transports = Json::array();
        for (auto& [preference, transport] : ranked_) transports.push_back(std::move(transport));
        return {{"schema", report_schema},
                {"version", weir_version()},
                {"settings", describe_settings(host_.settings)},
                {"transports", transports},
                {"problems", problems_}};
    }

private:
    void problem(const std::string& what, const std::string& fix) {
        problems_.push_back({{"problem", what}, {"fix", fix}});
    }

    void inspect(const std::string& name, bool chosen) {
        Json json{{"name", name}, {"usable", false}, {"reason", ""}, {"devices", Json::object()}};
        uint32_t preference = 0;
        try {
            const weir_transport transport = load_transport(name, host_.settings);
            preference = transport.preference;
            Collector found;
            if (transport.survey) transport.survey(&host_.for_transports(), &found);
            for (const auto& fact : found.facts) json["devices"][fact.device][fact.name] = fact.value;
            if (!chosen) fail(WEIR_ERR_UNSUPPORTED, "WEIR_TRANSPORTS leaves it out");
            for (const auto& [what, fix] : found.problems) problem(what, fix);
            open_a_worker(name);
            json["usable"] = true;
        } catch (const Error& error) {
            std::string_view reason = error.what();
            if (reason.starts_with("no transport")) reason.remove_prefix(reason.find(": ") + 2);
            json["reason"] = reason;
            if (chosen) judge_failure(name, error.status(), reason);
        }
        ranked_.emplace(preference, std::move(json));
    }

    // The only sure test of a transport.
    void open_a_worker(const std::string& transport) {
        std::vector<std::string> assignments;
        for (const Settings::Value& value : host_.settings.values()) {
            assignments.push_back(fmt::format("{}={}", value.rule->name, value.text));
        }
        assignments.push_back("TRANSPORTS=" + transport);
        std::vector<const char*> settings(assignments.size() + 1);
        std::transform(assignments.begin(), assignments.end(), settings.begin(),
                       [](const auto& each) { return each.c_str(); });
        const weir_log_function silence = [](void*, weir_log_level, const char*) {};
        Context context({.settings = settings.data(), .log = silence}, /*trial=*/true);
        const Worker worker(context, {});
        const Registrar* registrar = context.drivers.registrar();
        if (registrar && host_.settings.number("REGISTRATION_CACHE") && !registrar->why_uncached().empty()) {
            problem("large transfers register their memory each time", registrar->why_uncached());
        }
    }

    // A transport that nobody asked for may lack its device. But a setting that it refuses stops every
    // program.
    void judge_failure(const std::string& name, weir_status status, std::string_view reason) {
        if (!host_.settings.is_default("TRANSPORTS")) {
            problem(fmt::format("{} was asked for: {}", name, reason),
                    "see to that, or take it out of WEIR_TRANSPORTS");
        } else if (status == WEIR_ERR_INVALID) {
            problem(fmt::format("{} refuses a setting, so no program can start: {}", name, reason),
                    "correct or unset it");
        }
    }

    Host host_;
    Json problems_ = Json::array();
    std::multimap<uint32_t, Json, std::greater<>> ranked_;  // transports, by preference
};

}  // namespace

std::string report_host(const weir_context_options& options) { return dump(Inspection(options).run()); }

}  // namespace weir
