#include "lib/context.hpp"

#include <sodium/core.h>

namespace weir {
namespace {

// A process id would not do: a child in a new namespace may have its parent's.
unsigned forks() {
    static std::atomic<unsigned> count = 0;
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count;
}

}  // namespace

Context::Context(const weir_context_options& options, bool trial)
    : Host(options), forks_at_open_(forks()), drivers(checked(trial)), progress_thread(log) {}

Host& Context::checked(bool trial) {
    if (!trial) check_settings();
    if (sodium_init() < 0) fail(WEIR_ERR_SYSTEM, "libsodium cannot start");
    return *this;
}

bool Context::is_inherited() const { return forks() != forks_at_open_; }

}  // namespace weir
