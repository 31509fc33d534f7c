// A jemalloc arena that carves up Blocks.
#pragma once

#include <jemalloc/jemalloc.h>
#include <weir/weir.h>

#include <map>
#include <mutex>

#include "alloc/block.hpp"

namespace weir {

// It is its own table of hooks, which is how they find it.
class Arena : extent_hooks_t {
public:
    Arena(weir_context* context, unsigned node);
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;

    void* allocate(size_t length, size_t alignment);
    void free(void* memory) const;

private:
    class Index {
    public:
        Index();
        Index(const Index&) = delete;
        ~Index();
        template <typename Value>
        void set(const char* name, Value value) const;
        int flags() const { return MALLOCX_ARENA(value_) | MALLOCX_TCACHE_NONE; }

    private:
        unsigned value_ = 0;
    };

    void* grow(size_t length, size_t alignment) noexcept;
    bool starts_block(void* address);

    weir_context* const context_;
    const unsigned node_;
    std::mutex mutex_;
    std::map<void*, Block> blocks_;
    Index index_;  // last, so that jemalloc lets go of the blocks before they are unmapped
};

}  // namespace weir
