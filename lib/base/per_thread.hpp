// A thread's own object. Unlike thread_local, its first use cannot end a process that is out of memory.
#pragma once

#include <pthread.h>

#include <memory>

namespace weir {

// One for each type. Null if there is no memory for it.
template <typename T>
T* per_thread() noexcept {
    static const pthread_key_t key = [] {
        pthread_key_t made = UINT32_MAX;  // if none is left, one that every call refuses
        pthread_key_create(&made, [](void* object) { delete static_cast<T*>(object); });
        return made;
    }();
    if (void* object = pthread_getspecific(key)) return static_cast<T*>(object);
    std::unique_ptr<T> object(new (std::nothrow) T);
    return pthread_setspecific(key, object.get()) == 0 ? object.release() : nullptr;
}

}  // namespace weir
