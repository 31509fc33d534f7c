// The word by which a receiver that reads a send's buffer itself can tell that the send still stood.
#pragma once

#include <atomic>
#include <cstdint>

namespace weir {

class Pledge {
public:
    Pledge() = default;
    Pledge& operator=(Pledge&& /*blank*/) noexcept { return withdraw(), *this; }
    ~Pledge() { withdraw(); }

    // Gives its address.
    uint64_t give(uint64_t value) {
        word_ = value;
        return reinterpret_cast<uintptr_t>(&word_);
    }
    // The fence keeps the application's next writes to the buffer behind this one.
    void withdraw() {
        if (word_ == 0) return;
        word_ = 0;
        std::atomic_thread_fence(std::memory_order_release);
    }

private:
    volatile uint64_t word_ = 0;  // another process reads it
};

}  // namespace weir
