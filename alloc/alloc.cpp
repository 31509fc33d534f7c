// The entry points of alloc.h.
#include <sched.h>
#include <weir/alloc.h>

#include <algorithm>
#include <bit>

#include "alloc/arena.hpp"
#include "support/error.hpp"

struct weir_allocator : weir::Arena {
    using Arena::Arena;
};

namespace {

using weir::fail;
using weir::guarded;

thread_local weir_reason last_error;

unsigned choose_node(const weir_allocator_options* given) {
    weir_allocator_options options{};
    if (given && given->size < sizeof options) {
        fail(WEIR_ERR_INVALID, "options.size is {}; set it to sizeof(weir_allocator_options)", given->size);
    }
    if (given) options = *given;
    if (options.flags & ~uint64_t{WEIR_ALLOCATOR_ON_NODE}) {
        fail(WEIR_ERR_INVALID, "options.flags {:#x} has a flag that this version doesn't know",
             options.flags);
    }
    if (options.flags & WEIR_ALLOCATOR_ON_NODE) {
        weir::check_node(options.node);
        return options.node;
    }
    unsigned node = 0;
    getcpu(nullptr, &node);
    return node;
}

}  // namespace

weir_status weir_allocator_open(weir_context* context, const weir_allocator_options* options,
                                weir_allocator** allocator) {
    return guarded(&last_error, [&] {
        if (!context || !allocator) fail(WEIR_ERR_INVALID, "context and allocator must not be NULL");
        *allocator = new weir_allocator(context, choose_node(options));
    });
}

weir_status weir_allocator_close(weir_allocator* allocator) {
    delete allocator;
    return WEIR_OK;
}

weir_status weir_allocate(weir_allocator* allocator, size_t length, size_t alignment, void** memory) {
    return guarded(&last_error, [&] {
        if (!allocator || !memory) fail(WEIR_ERR_INVALID, "allocator and memory must not be NULL");
        if (alignment != 0 && !std::has_single_bit(alignment)) {
            fail(WEIR_ERR_INVALID, "the alignment {} is not a power of two", alignment);
        }
        *memory = allocator->allocate(std::max<size_t>(length, 1), alignment);
    });
}

weir_status weir_free(weir_allocator* allocator, void* memory) {
    return guarded(&last_error, [&] {
        if (!allocator) fail(WEIR_ERR_INVALID, "allocator must not be NULL");
        if (memory) allocator->free(memory);
    });
}

const char* weir_allocator_last_error(void) { return last_error.text; }
