#include "tools/mpi.hpp"

namespace weir::tool {

std::filesystem::path provider_file() {
    const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
    return (program.parent_path() / LIBDIR_FROM_BINDIR / "libfabric/libweir-fi.so").lexically_normal();
}

std::vector<MpiSettings> mpi_settings() {
    return {
        {"all", "every MPI", {{"FI_PROVIDER_PATH", provider_file().parent_path()}, {"FI_PROVIDER", "weir"}}},
        {"open_mpi",
         "Open MPI 4 and 5",
         {{"OMPI_MCA_pml", "cm"},
          {"OMPI_MCA_mtl", "ofi"},
          {"OMPI_MCA_btl", "self,ofi"},
          {"OMPI_MCA_osc", "sm,rdma"},  // rdma declines shared windows
          // btl/ofi is handed operations that it lacks, and takes every value as unsigned.
          {"OMPI_MCA_osc_rdma_acc_use_amo", "0"},
          {"OMPI_MCA_opal_common_ofi_provider_include", "weir"}}},
        // MPICH would hand unaligned atomics to the provider. MPIR_CVAR_NOLOCAL is left to the user, since it
        // hides the ranks of a node from each other.
        {"mpich", "MPICH", {{"MPIR_CVAR_CH4_NETMOD", "ofi"}, {"MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS", "0"}}},
    };
}

// It accumulates by swapping the aligned word, and overruns that for a value that crosses into the next, as a
// pair of ints may. With this it reads and writes under a lock instead.
Variable open_mpi_4_setting() { return {"OMPI_MCA_osc_rdma_network_max_amo", "0"}; }

}  // namespace weir::tool
