/* libweir-alloc.so: memory that is registered already and lies on one NUMA node, from a jemalloc arena.
 *
 * Link it into the program (pkg-config weir-alloc), because jemalloc cannot be loaded by dlopen(). It does
 * not replace malloc(). Any number of threads may use an allocator at once. The rules of weir.h hold here
 * too, but the cause of a failure comes from weir_allocator_last_error().
 */
#ifndef WEIR_ALLOC_H
#define WEIR_ALLOC_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weir_allocator weir_allocator;

#define WEIR_ALLOCATOR_ON_NODE 0x1u /* use `node` in place of the one on which the opening thread runs */

typedef struct weir_allocator_options {
    size_t size;
    uint64_t flags;
    uint64_t node; /* preferred: when it is full, pages come from another */
} weir_allocator_options;

/* The allocator holds pins of the context, so close it first. */
WEIR_API weir_status weir_allocator_open(weir_context* context, const weir_allocator_options* options,
                                         weir_allocator** allocator);

/* Frees all that came from the allocator, and gives its memory back to the system and to MAX_PINNED. */
WEIR_API weir_status weir_allocator_close(weir_allocator* allocator);

/* `alignment` is a power of two, or 0 for that of malloc(). The allocator grows by blocks, of 2 MiB or more
 * while those fit, and keeps them until it is closed. Gives WEIR_ERR_LIMIT when it would have to grow past
 * what weir_pin_open() allows. */
WEIR_API weir_status weir_allocate(weir_allocator* allocator, size_t length, size_t alignment, void** memory);

/* `memory` came from this allocator, or is NULL. It stays registered, for the next weir_allocate(). */
WEIR_API weir_status weir_free(weir_allocator* allocator, void* memory);

/* Why this thread's last failing call to this library failed. Valid until its next call. Never NULL. */
WEIR_API const char* weir_allocator_last_error(void);

#ifdef __cplusplus
}
#endif
#endif
