// The calls of libc by which libibverbs reaches the kernel. Those that concern an adapter end here, and so a
// real one is never touched.
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstdarg>
#include <string_view>

#include "tests/mlx5/machine.hpp"

// libc's headers rename some of these, so each has a name of its own and says which symbol it is.
extern "C" {
int rig_open(const char* path, int flags, ...) __asm__("open");
int rig_open64(const char* path, int flags, ...) __asm__("open64") __attribute__((alias("open")));
int rig_stat(const char* path, struct stat* status) __asm__("stat");
int rig_stat64(const char* path, struct stat* status) __asm__("stat64") __attribute__((alias("stat")));
void* rig_mmap(void* at, size_t length, int access, int flags, int descriptor, off_t offset) __asm__("mmap");
void* rig_mmap64(void* at, size_t length, int access, int flags, int descriptor,
                 off_t offset) __asm__("mmap64") __attribute__((alias("mmap")));
}

namespace {

using mlx5_rig::Machine;

bool is_device_file(const char* path) { return std::string_view(path).starts_with("/dev/infiniband/"); }

// libibverbs wants a character device. This one refuses ioctl(), so commands come by write().
const char* redirected(const char* path) { return is_device_file(path) ? "/dev/zero" : path; }

void* map(void* at, size_t length, int access, int flags, int descriptor, off_t offset) {
    return reinterpret_cast<void*>(syscall(SYS_mmap, at, length, access, flags, descriptor, offset));
}

// Doorbells, which nothing reads. /proc shows them under the device's name, as it would the real ones.
void* map_registers(void* at, size_t length) {
    const int file = memfd_create(" /dev/infiniband/uverbs", MFD_CLOEXEC);
    void* memory = ftruncate(file, static_cast<off_t>(length)) == 0
                       ? map(at, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    close(file);
    return memory;
}

}  // namespace

int rig_open(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    const int descriptor = openat(AT_FDCWD, redirected(path), flags, mode);
    if (descriptor >= 0 && is_device_file(path)) {
        const bool is_first = std::string_view(path).ends_with("uverbs0");
        Machine::instance().open(descriptor, is_first ? mlx5_rig::Driver::mlx5 : mlx5_rig::Driver::bnxt_re);
    }
    return descriptor;
}

int rig_stat(const char* path, struct stat* status) { return fstatat(AT_FDCWD, redirected(path), status, 0); }

void* rig_mmap(void* at, size_t length, int access, int flags, int descriptor, off_t offset) {
    if (Machine::is_device(descriptor)) return map_registers(at, length);
    return map(at, length, access, flags, descriptor, offset);
}

// A command that succeeds leaves errno alone, as a system call does.
ssize_t write(int descriptor, const void* bytes, size_t length) {
    if (!Machine::is_device(descriptor)) return syscall(SYS_write, descriptor, bytes, length);
    const int before = errno;
    const int error = Machine::instance().execute(descriptor, *static_cast<const ib_uverbs_cmd_hdr*>(bytes));
    errno = error ? error : before;
    return error ? -1 : static_cast<ssize_t>(length);
}

int close(int descriptor) {
    if (Machine::is_known(descriptor)) Machine::instance().close(descriptor);
    return static_cast<int>(syscall(SYS_close, descriptor));
}

// Without netlink, libibverbs looks for devices under SYSFS_PATH.
int socket(int family, int type, int protocol) noexcept {
    if (family == AF_NETLINK && protocol == NETLINK_RDMA) return errno = EPROTONOSUPPORT, -1;
    return static_cast<int>(syscall(SYS_socket, family, type, protocol));
}

// The rig is loaded ahead of the sanitizer's runtime.
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }
