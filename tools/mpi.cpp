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
          {"OMPI_MCA_osc", "rdma"},
          {"OMPI_MCA_opal_common_ofi_provider_include", "weir"}}},
        {"mpich", "MPICH", {{"MPIR_CVAR_CH4_NETMOD", "ofi"}, {"MPIR_CVAR_NOLOCAL", "1"}}},
    };
}

}  // namespace weir::tool
