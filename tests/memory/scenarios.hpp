// Ways in which pages change under an address, and kinds of memory, written once for every rig.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <span>
#include <vector>

namespace weir::test {

using Memory = std::span<uint8_t>;

// A rig uses memory through the cache, and notes whether the device saw what the program sees.
class Rig {
public:
    virtual ~Rig() = default;
    virtual void use(Memory memory) = 0;  // fills it afresh, as source and as destination
    virtual void use_read_only(Memory memory) = 0;
};

struct Scenario {
    const char* name;
    void (*run)(Rig& rig);
};
inline std::ostream& operator<<(std::ostream& out, const Scenario& scenario) { return out << scenario.name; }

// Each uses an address, gives it other pages, and uses it again: a cache that misses the change goes wrong.
std::vector<Scenario> page_changes();
// Each uses one kind of memory more than once. Only private anonymous memory may be cached.
std::vector<Scenario> cached_kinds();
std::vector<Scenario> uncached_kinds();

// Unmaps its range when it goes, whatever is there by then.
class Mapping : public Memory {
public:
    explicit Mapping(size_t length);  // private and anonymous
    Mapping(size_t length, int protection, int flags, int file);
    Mapping(const Mapping&) = delete;
    ~Mapping();
};

// Throws errno's sentence unless `succeeded`.
void must(bool succeeded, const char* file = __builtin_FILE(), int line = __builtin_LINE());

}  // namespace weir::test
