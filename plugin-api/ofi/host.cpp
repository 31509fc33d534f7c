#include "host.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string_view>

namespace weir::ofi {

// A library that an interpreter has loaded keeps its symbols to itself, so names are searched too.
bool is_mpi_process() {
    const auto is_mpi = [](dl_phdr_info* library, size_t, void*) -> int {
        const std::string_view path = library->dlpi_name;
        return path.substr(path.rfind('/') + 1).starts_with("libmpi");
    };
    return dlsym(RTLD_DEFAULT, "PMPI_Init") || dl_iterate_phdr(is_mpi, nullptr) != 0;
}

}  // namespace weir::ofi
