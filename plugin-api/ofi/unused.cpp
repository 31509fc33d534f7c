#include "unused.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "host.hpp"

namespace weir::ofi {
namespace {

// Each launcher has a name of its own for the same thing.
std::string_view first_set(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const char* value = std::getenv(name)) return value;
    }
    return "";
}

bool speaks_for_the_job() {
    return first_set({"FI_WEIR_EXPECTED"}) == "1" &&
           first_set({"PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}) == "0" && is_mpi_process();
}

void say_once(std::string_view sentence) {
    static std::atomic_flag said;
    if (!said.test_and_set())
        std::fprintf(stderr, "weir: %.*s\n", static_cast<int>(sentence.size()), sentence.data());
}

}  // namespace

void say_if_filtered_out() {
    const std::string_view filter = first_set({"FI_PROVIDER"});
    const bool names_weir = filter.find("weir") != filter.npos;
    if (!filter.empty() && filter.starts_with('^') == names_weir && speaks_for_the_job())
        say_once(fmt::format("weir carries nothing in this job, since it sets FI_PROVIDER={:?}", filter));
}

// With more nodes, other ranks may have used weir though this one has not.
void say_if_idle(weir_worker* worker) {
    const std::string_view ranks = first_set({"PMI_SIZE"});
    const bool is_on_one_node =
        ranks == first_set({"MPI_LOCALNRANKS"}) || first_set({"SLURM_STEP_NUM_NODES"}) == "1";
    if (ranks.empty() || ranks == "1" || !is_on_one_node || !speaks_for_the_job()) return;
    for (const char* transport : {"shmem", "verbs", "tcp"}) {
        uint64_t connections = 0;
        weir_worker_counter(worker, fmt::format("{}.connects", transport).c_str(), &connections);
        if (connections > 0) return;
    }
    say_once(
        "weir carried nothing in this job, since all ranks are on one node and the MPI library gave it no "
        "traffic; MPICH keeps to its own shared memory there, unless you set MPIR_CVAR_NOLOCAL=1");
}

}  // namespace weir::ofi
