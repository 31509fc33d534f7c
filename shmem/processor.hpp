// What differs between processors when two cores pass cache lines.
#pragma once

namespace weir::shmem {

// Intel's cores pass lines through a slow mesh, so it pays to ask for several at a time.
inline bool has_slow_mesh() {
#ifdef __x86_64__
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

// Takes a line from the other cores, for a store that is to come.
inline void claim_line(const void* address) {
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));  // the builtin would need -mprfchw
#else
    __builtin_prefetch(address, 1);
#endif
}

}  // namespace weir::shmem
