#include "lib/link/host.hpp"

#include <set>

#include "lib/base/best_effort.hpp"
#include "support/per_process.hpp"

namespace weir {
namespace {

// Each is given once, however many contexts the process opens.
struct Warnings {
    std::mutex mutex;
    std::set<std::string> given;
};

void charge(PinBudget& budget, size_t bytes) {
    if (budget.charge(bytes)) return;
    fail(WEIR_ERR_LIMIT,
         "{} more bytes of pinned memory are needed, and {} of {} are in use; raise "
         "WEIR_MAX_PINNED and `ulimit -l`",
         bytes, budget.used(), budget.limit());
}

}  // namespace

Host::Host(const weir_context_options& options)
    : settings(options.settings),
      log(options.log, options.log_user, static_cast<weir_log_level>(settings.number("LOG"))),
      budget(PinBudget::share(settings.pinned_limit())),
      table_{
          {.size = sizeof(weir_host),
           .number = [](const weir_host* host, const char* name) { return of(host).settings.number(name); },
           .text = [](const weir_host* host,
                      const char* name) { return of(host).settings.text(name).c_str(); },
           .log = [](const weir_host* host, weir_log_level level,
                     const char* line) { best_effort([&] { of(host).log(level, "{}", line); }); },
           .charge_pinned =
               [](const weir_host* host, size_t bytes, weir_reason* reason) {
                   return guarded(reason, [&] { charge(*of(host).budget, bytes); });
               },
           .release_pinned = [](const weir_host* host, size_t bytes) { of(host).budget->release(bytes); },
           .pinned_room = [](const weir_host* host) { return of(host).budget->room(); },
           .is_set = [](const weir_host* host, const char* name) -> int {
               return !of(host).settings.is_default(name);
           }},
          this} {}

void Host::check_settings() {
    auto& [mutex, warned] = per_process<Warnings>();
    for (const Settings::Fault& fault : settings.faults()) {
        if (fault.fatal) fail(WEIR_ERR_INVALID, "{}; {}", fault.problem, fault.fix);
        const std::lock_guard lock(mutex);
        if (warned.insert(fault.problem).second) log(WEIR_LOG_WARNING, "{}; {}", fault.problem, fault.fix);
    }
}

}  // namespace weir
