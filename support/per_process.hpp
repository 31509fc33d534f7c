// What belongs to one process, through fork() and exit().
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <new>

namespace weir {

// One for each type and shared object. It is never destroyed, since threads and exit handlers may outlive
// static destructors. A forked child has a new one, since a thread that it lacks may have been changing the
// old.
template <typename T>
T& per_process() {
    alignas(T) static std::byte storage[sizeof(T)];
    static pthread_once_t once = PTHREAD_ONCE_INIT;  // unlike a static's guard, it survives a fork
    pthread_once(&once, [] {
        new (storage) T;
        pthread_atfork(nullptr, nullptr, [] { new (storage) T; });
    });
    return *std::launder(reinterpret_cast<T*>(storage));
}

// The process that made an object. A process id would not do: a child in a new namespace may have its
// parent's.
class Origin {
public:
    Origin() {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { ++forks_; }); });
    }

    // True in a child that has the object from its parent.
    bool is_inherited() const { return forks_.load(std::memory_order_relaxed) != forks_at_birth_; }

private:
    static inline std::atomic<unsigned> forks_ = 0;
    const unsigned forks_at_birth_ = forks_;
};

}  // namespace weir
