#include "alloc/arena.hpp"

#include <array>
#include <utility>

#include "support/error.hpp"

namespace weir {
namespace {

// No exception may pass through jemalloc, so a hook leaves its own here for the call that it serves.
thread_local std::exception_ptr* growth_failure = nullptr;

// Past this, blocks grow only for a single large allocation, since every page of one is pinned.
constexpr size_t largest_step = size_t{16} << 20;

}  // namespace

Arena::Index::Index() {
    size_t size = sizeof value_;
    if (const int error = mallctl("arenas.create", &value_, &size, nullptr, 0)) {
        fail(WEIR_ERR_LIMIT, "creating a jemalloc arena: {}; close some allocators", describe_errno(error));
    }
}

Arena::Index::~Index() {
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "arena.%u.destroy", value_);
    mallctl(name.data(), nullptr, nullptr, nullptr, 0);
}

template <typename Value>
void Arena::Index::set(const char* name, Value value) const {
    const std::string path = fmt::format("arena.{}.{}", value_, name);
    const int error = mallctl(path.c_str(), nullptr, nullptr, &value, sizeof(Value));
    // A setting is absent where it has no meaning, as the limit on growth is under MALLOC_CONF=retain:false.
    if (error != 0 && error != ENOENT) fail_errno("setting jemalloc's " + path, error);
}

// The hooks that release or purge stay null, which declines: the registered pages must remain.
Arena::Arena(weir_context* context, unsigned node) : extent_hooks_t{}, context_(context), node_(node) {
    alloc = [](extent_hooks_t* self, void* wanted, size_t length, size_t alignment, bool* zero, bool* commit,
               unsigned) -> void* {
        void* start = wanted ? nullptr : static_cast<Arena*>(self)->grow(length, alignment);
        if (start) *zero = *commit = true;
        return start;
    };
    // False agrees. An allocation must lie in one block, to be served by one registration.
    split = [](extent_hooks_t*, void*, size_t, size_t, size_t, bool, unsigned) { return false; };
    merge = [](extent_hooks_t* self, void*, size_t, void* upper, size_t, bool, unsigned) {
        return static_cast<Arena*>(self)->starts_block(upper);
    };
    // Hooks that come after the arena's creation don't supply its metadata, which needs no pinning.
    index_.set<void*>("extent_hooks", static_cast<extent_hooks_t*>(this));
    index_.set("retain_grow_limit", largest_step);
    // Freed space joins its neighbours at once, where any size may reuse it.
    index_.set("dirty_decay_ms", ssize_t{0});
    index_.set("muzzy_decay_ms", ssize_t{0});
}

void* Arena::allocate(size_t length, size_t alignment) {
    std::exception_ptr failure;
    growth_failure = &failure;
    void* memory = mallocx(length, index_.flags() | (alignment ? MALLOCX_ALIGN(alignment) : 0));
    growth_failure = nullptr;
    if (memory) return memory;
    if (failure) std::rethrow_exception(failure);
    fail(WEIR_ERR_NO_MEMORY, "no memory for {} bytes", length);
}

void Arena::free(void* memory) const { dallocx(memory, index_.flags()); }

// After a refusal jemalloc asks again, for no more than it needs.
void* Arena::grow(size_t length, size_t alignment) noexcept try {
    Block block(context_, node_, length, alignment);
    void* start = block.start();
    const std::lock_guard lock(mutex_);
    blocks_.emplace(start, std::move(block));
    return start;
} catch (const std::exception&) {
    if (growth_failure) *growth_failure = std::current_exception();
    return nullptr;
}

bool Arena::starts_block(void* address) {
    const std::lock_guard lock(mutex_);
    return blocks_.contains(address);
}

}  // namespace weir
