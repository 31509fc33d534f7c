#include "lib/context.hpp"

#include <sodium/core.h>

namespace weir {

Context::Context(const weir_context_options& options, bool trial)
    : Host(options), drivers(checked(trial)), progress_thread(log) {}

Host& Context::checked(bool trial) {
    if (!trial) check_settings();
    if (sodium_init() < 0) fail(WEIR_ERR_SYSTEM, "libsodium cannot start");
    return *this;
}

}  // namespace weir
