// Passing cache lines between cores.
#pragma once

namespace weir::shmem {

// Takes a line from the other cores, for a store that is to come.
inline void claim_line(const void* address) {
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));  // the builtin would need -mprfchw
#else
    __builtin_prefetch(address, 1);
#endif
}

}  // namespace weir::shmem
