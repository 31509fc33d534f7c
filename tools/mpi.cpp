#include "tools/mpi.hpp"

#include "tools/process.hpp"

namespace weir::tool {
namespace {

std::filesystem::path in_libdir(const char* path) {
    const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
    return (program.parent_path() / LIBDIR_FROM_BINDIR / path).lexically_normal();
}

// The user's own folders stay on the list.
Variable search_path(const char* name, const std::string& first, const std::string& usual) {
    const std::string rest = environment(name).empty() ? usual : environment(name);
    if ((rest + ":").starts_with(first + ":")) return {name, rest};
    return {name, rest.empty() ? first : first + ":" + rest};
}

// The hook in that folder chooses within each rank. The rest is for an Open MPI that it sends to the
// provider, or that loads no components at all, and none of it can make a job fail.
std::vector<Variable> open_mpi_settings() {
    std::vector<Variable> variables = {
        search_path(component_path_variable(), open_mpi_folder(), "SYSTEM_DEFAULT:USER_DEFAULT"),
        {"OMPI_MCA_pml", "^cm,ucx"},
        {"OMPI_MCA_btl_ofi_mode", "2"},
        // btl/ofi would be handed operations that it lacks, and take every value as unsigned.
        {"OMPI_MCA_osc_rdma_acc_use_amo", "0"},
        // Version 4 would swap the aligned word, and overrun it for a value that crosses into the next.
        {"OMPI_MCA_osc_rdma_network_max_amo", "0"}};
    if (!environment("OMPI_MCA_osc").empty()) variables.push_back({"OMPI_MCA_osc", "^ucx"});
    return variables;
}

}  // namespace

std::filesystem::path provider_file() { return in_libdir("libfabric/libweir-fi.so"); }
std::filesystem::path open_mpi_folder() { return in_libdir("weir/openmpi"); }

bool has_open_mpi_components() { return exists(open_mpi_folder() / "4") || exists(open_mpi_folder() / "5"); }

const char* component_path_variable() {
    for (const char* name : {"OMPI_MCA_mca_base_component_path", "OMPI_MCA_mca_component_path"}) {
        if (!environment(name).empty()) return name;
    }
    return "OMPI_MCA_opal_mca_base_component_path";
}

std::vector<MpiSettings> mpi_settings() {
    const MpiSettings open_mpi = {"open_mpi", "Open MPI", open_mpi_settings()};
    if (!exists(provider_file())) return {open_mpi};
    return {
        {"all",
         "every MPI",
         {search_path("FI_PROVIDER_PATH", provider_file().parent_path(), ""),
          {"FI_PROVIDER", "weir"},
          {"FI_WEIR_EXPECTED", "1"}}},
        open_mpi,
        // MPIR_CVAR_NOLOCAL is left to the user, since it hides the ranks of a node from each other.
        {"mpich", "MPICH and MVAPICH", {{"MPIR_CVAR_CH4_NETMOD", "ofi"}}},
        {"intel_mpi", "Intel MPI", {{"I_MPI_FABRICS", "ofi"}, {"I_MPI_OFI_PROVIDER", "weir"}}},
    };
}

}  // namespace weir::tool
