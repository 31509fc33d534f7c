// weir fabric, in a build without the InfiniBand management libraries.
#include "support/error.hpp"
#include "tools/commands.hpp"

namespace weir::tool {

void fabric(const FabricOptions&, Report&) {
    fail(WEIR_ERR_UNSUPPORTED,
         "this build has no `weir fabric`: install libibnetdisc-dev and libibmad-dev, and configure with "
         "-Dfabric=enabled");
}

}  // namespace weir::tool
