#include "lib/memory/mappings.hpp"

#include <fcntl.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <string>

#include "support/descriptor.hpp"

namespace weir {

std::vector<Pages> anonymous_mappings(Pages pages) {
    constexpr const char* doing = "reading /proc/thread-self/maps";
    const auto maps =
        Descriptor::open(doing, [] { return open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC); });
    std::vector<Pages> found;
    std::string text;
    // The kernel formats only as much as is read, and the heap and the newest mappings come early.
    std::array<char, 1024> piece{};
    while (const ssize_t length = read(maps.get(), piece.data(), piece.size())) {
        if (length < 0) fail_errno(doing);
        text.append(piece.data(), length);
        for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
            Pages mapping;
            char sharing = 0;
            uint64_t inode = 0;
            if (std::sscanf(text.c_str(), "%" SCNxPTR "-%" SCNxPTR " %*3c%c %*s %*s %" SCNu64, &mapping.begin,
                            &mapping.end, &sharing, &inode) != 4) {
                fail(WEIR_ERR_SYSTEM, "{}: a line has an unknown form", doing);
            }
            if (sharing == 'p' && inode == 0 && mapping.overlaps(pages)) found.push_back(mapping);
            if (mapping.end >= pages.end) return found;
        }
    }
    return found;
}

}  // namespace weir
