// Counters and reports.
#include "lib/api/boundary.hpp"
#include "lib/report/counters.hpp"
#include "lib/report/report.hpp"

using namespace weir;

namespace {

template <typename Write>
weir_status report(char** json, Write&& write) {
    return entry([&] {
        required(json, "json");
        char* copy = strdup(write().c_str());
        if (!copy) throw std::bad_alloc();
        *json = copy;
    });
}

}  // namespace

weir_status weir_worker_counter(weir_worker* handle, const char* name, uint64_t* value) {
    return inspect(handle, [&](Worker& worker) {
        const std::string wanted = lower_case(trim(&required(name, "name")));
        required(value, "value");
        const Counters counters = read_counters(worker);
        const auto found = std::find_if(counters.begin(), counters.end(),
                                        [&](const auto& each) { return lower_case(each.first) == wanted; });
        if (found == counters.end())
            fail(WEIR_ERR_NOT_FOUND, "this worker has no counter '{}'; weir(7) lists them",
                 wanted.substr(0, 80));
        *value = found->second;
    });
}

weir_status weir_report_process(int pid, char** json) {
    return report(json, [&] { return report_process(pid); });
}

weir_status weir_report_host(const weir_context_options* options, char** json) {
    return report(json, [&] { return report_host(sized(options)); });
}

weir_status weir_report_plan(const weir_context_options* options, const weir_job* job, char** json) {
    return report(json, [&] { return report_plan(sized(options), sized(&required(job, "job"))); });
}
