// Shared memory in sealed memfds: it has no name, cannot shrink under a reader, and dies with its users.
#pragma once

#include <memory>

#include "support/descriptor.hpp"

namespace weir::shmem {

Descriptor create_memory(const char* label, size_t size);

// Checks the seals and the size first, since the descriptor may be a peer's.
void* map_memory(const Descriptor& memory, size_t size);
// Private memory, where no other program and no later mapping is likely to have any.
void* map_memory_at_random(size_t size);
void unmap_memory(void* address, size_t size);

// Asks that pages not yet touched come from the calling thread's NUMA node.
void place_here(void* address, size_t size);

template <typename T>
struct Unmap {
    void operator()(T* object) const { unmap_memory(object, sizeof(T)); }
};

template <typename T>
using Mapping = std::unique_ptr<T, Unmap<T>>;

template <typename T>
Mapping<T> map(const Descriptor& memory) {
    return Mapping<T>(static_cast<T*>(map_memory(memory, sizeof(T))));
}

template <typename T>
Mapping<T> map_at_random() {
    return Mapping<T>(static_cast<T*>(map_memory_at_random(sizeof(T))));
}

}  // namespace weir::shmem
