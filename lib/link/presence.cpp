#include "lib/link/presence.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <string>

#include "support/descriptor.hpp"

namespace weir {
namespace {

std::string name_of(uint64_t incarnation) { return fmt::format("weir-worker-{:016x}", incarnation); }

void* map_named_page(const std::string& name) {
    const Descriptor file = Descriptor::attempt([&] { return memfd_create(name.c_str(), MFD_CLOEXEC); });
    return file ? mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.get(), 0) : MAP_FAILED;
}

// Empty if it cannot be read.
std::string read_process_file(uint32_t pid, const char* name) {
    const std::string path = fmt::format("/proc/{}/{}", pid, name);
    const Descriptor file = Descriptor::attempt([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); });
    std::string text;
    char block[4096];
    for (ssize_t count = 0; file && (count = read(file.get(), block, sizeof block)) > 0;)
        text.append(block, count);
    return text;
}

bool may_be_this_host(std::string_view host) {
    utsname system{};
    uname(&system);
    return std::string_view(system.nodename).starts_with(host);
}

// The state follows the command's name, which may hold any character.
bool is_stopped(uint32_t pid) {
    const std::string status = read_process_file(pid, "stat");
    const std::string_view rest = std::string_view(status).substr(status.rfind(')') + 1);
    return rest.starts_with(" T") || rest.starts_with(" t");
}

}  // namespace

Presence::Presence(uint64_t incarnation) : page_(map_named_page(name_of(incarnation))) {}

Presence::~Presence() {
    if (page_ != MAP_FAILED) munmap(page_, 1);
}

bool Presence::is_here(uint64_t incarnation, std::string_view host, uint32_t pid) {
    return pid != 0 && may_be_this_host(host) &&
           read_process_file(pid, "maps").find(name_of(incarnation)) != std::string::npos;
}

// A large process's mappings take milliseconds to read, and its state does not.
bool Presence::is_stopped_here(uint64_t incarnation, std::string_view host, uint32_t pid) {
    return pid != 0 && may_be_this_host(host) && is_stopped(pid) && is_here(incarnation, host, pid);
}

}  // namespace weir
