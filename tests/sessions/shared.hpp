// A zeroed value that the processes forked later all see.
#pragma once

#include <sys/mman.h>

#include <type_traits>

#include "support/error.hpp"

namespace weir::test {

template <typename T>
class Shared {
    static_assert(std::is_trivially_destructible_v<T>);

public:
    Shared() {
        void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) fail_errno("mapping shared memory");
        value_ = static_cast<T*>(memory);
    }
    Shared(const Shared&) = delete;
    ~Shared() { munmap(value_, sizeof(T)); }

    T& operator*() const { return *value_; }
    T* operator->() const { return value_; }

private:
    T* value_;
};

}  // namespace weir::test
