#include "lib/memory/mappings.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <array>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <string>

#include "support/descriptor.hpp"

namespace weir {
namespace {

constexpr const char* reading_maps = "reading /proc/thread-self/maps";

// struct procmap_query, of Linux 6.11.
struct MapsQuery {
    static constexpr uint64_t readable = 0x1, writable = 0x2, shared = 0x8, covering_or_next = 0x10;

    uint64_t size = sizeof(MapsQuery);
    uint64_t query_flags = covering_or_next;
    uint64_t address;
    uint64_t begin, end, flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

bool names_file(std::string_view name) {
    if (name.starts_with("/dev/")) return name.starts_with("/dev/shm/");
    return name.starts_with('/') && !name.starts_with("/memfd:") && !name.starts_with("/SYSV") &&
           !name.starts_with("/anon_hugepage");
}

// Its time does not grow with the number of other mappings. False on an older kernel.
bool query_maps(int maps, Pages pages, std::vector<MemoryMapping>& found) {
    for (uintptr_t at = pages.begin; at < pages.end; at = found.back().pages.end) {
        std::array<char, PATH_MAX> name;
        name[0] = '\0';
        MapsQuery query{
            .address = at, .name_size = name.size(), .name = reinterpret_cast<uintptr_t>(name.data())};
        if (ioctl(maps, _IOWR('f', 17, MapsQuery), &query) != 0) return errno == ENOENT;
        if (query.begin >= pages.end) break;
        found.push_back({{query.begin, query.end},
                         (query.flags & MapsQuery::readable) != 0,
                         (query.flags & MapsQuery::writable) != 0,
                         (query.flags & MapsQuery::shared) != 0,
                         query.inode != 0,
                         names_file(name.data())});
    }
    return true;
}

MemoryMapping parse_mapping(const std::string& line) {
    Pages pages;
    std::array<char, 4> rights{};
    uint64_t inode = 0;
    int name = 0;
    if (std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %4c %*s %*s %" SCNu64 " %n", &pages.begin,
                    &pages.end, rights.data(), &inode, &name) != 4) {
        fail(WEIR_ERR_SYSTEM, "{}: a line has an unknown form", reading_maps);
    }
    return {pages,
            rights[0] == 'r',
            rights[1] == 'w',
            rights[3] == 's',
            inode != 0,
            names_file(line.c_str() + name)};
}

std::vector<MemoryMapping> read_maps(int maps, Pages pages) {
    std::vector<MemoryMapping> found;
    std::string text;
    // The kernel formats only as much as is read, and the heap and the newest mappings come early.
    std::array<char, 1024> piece{};
    while (const ssize_t length = read(maps, piece.data(), piece.size())) {
        if (length < 0) fail_errno(reading_maps);
        text.append(piece.data(), length);
        for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
            const MemoryMapping mapping = parse_mapping(text.substr(0, end));
            if (mapping.pages.overlaps(pages)) found.push_back(mapping);
            if (mapping.pages.end >= pages.end) return found;
        }
    }
    return found;
}

}  // namespace

std::vector<MemoryMapping> mappings_of(Pages pages) {
    const auto maps =
        Descriptor::open(reading_maps, [] { return open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC); });
    std::vector<MemoryMapping> found;
    return query_maps(maps.get(), pages, found) ? found : read_maps(maps.get(), pages);
}

std::vector<Pages> anonymous_mappings(Pages pages) {
    std::vector<Pages> found;
    for (const MemoryMapping& mapping : mappings_of(pages)) {
        if (!mapping.is_shared && !mapping.has_inode) found.push_back(mapping.pages);
    }
    return found;
}

// A device's memory gives another error.
bool outruns_file(Pages pages) {
    const Pages last = Pages::holding(static_cast<std::byte*>(pages.address()) + pages.size() - 1, 1);
    return madvise(last.address(), last.size(), MADV_POPULATE_READ) != 0 && errno == EFAULT;
}

bool is_loaded_object(const MemoryMapping& mapping) {
    Dl_info object{};
    return dladdr(mapping.pages.address(), &object) != 0;
}

// Before Linux 5.14 the advice is refused even for no bytes, and nothing can be learnt.
bool fault_in(Pages pages, bool for_writing) {
    const int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    while (madvise(pages.address(), pages.size(), advice) != 0) {
        if (errno != EINTR) return madvise(pages.address(), 0, advice) != 0;
    }
    return true;
}

}  // namespace weir
