#include "lib/link/presence.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <string>

#include "support/process.hpp"

namespace weir {
namespace {

std::string name_of(uint64_t incarnation) { return fmt::format("weir-worker-{:016x}", incarnation); }

void* map_named_page(const std::string& name) {
    const Descriptor file = Descriptor::attempt([&] { return memfd_create(name.c_str(), MFD_CLOEXEC); });
    return file ? mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.get(), 0) : MAP_FAILED;
}

bool may_be_this_host(std::string_view host) {
    utsname system{};
    uname(&system);
    return std::string_view(system.nodename).starts_with(host);
}

}  // namespace

Presence::Presence(uint64_t incarnation) : page_(map_named_page(name_of(incarnation))) {}

Presence::~Presence() {
    if (page_ != MAP_FAILED) munmap(page_, 1);
}

bool Presence::is_here(uint64_t incarnation, std::string_view host, uint32_t pid) {
    return pid != 0 && may_be_this_host(host) &&
           read_process_file(fmt::format("/proc/{}/maps", pid)).find(name_of(incarnation)) !=
               std::string::npos;
}

// A large process's mappings take milliseconds to read, and its state does not.
bool Presence::is_stopped_here(uint64_t incarnation, std::string_view host, uint32_t pid) {
    return pid != 0 && may_be_this_host(host) && has_state(fmt::format("/proc/{}", pid), "Tt") &&
           is_here(incarnation, host, pid);
}

}  // namespace weir
