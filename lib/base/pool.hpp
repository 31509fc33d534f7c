// Storage that grows in chunks and never moves, so the steady state allocates nothing.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "support/list.hpp"

namespace weir {

// Present and peak use of a budget.
struct Gauge {
    uint64_t limit = 0;
    uint64_t used = 0;
    uint64_t peak = 0;

    void add(uint64_t amount) {
        used += amount;
        if (used > peak) [[unlikely]]
            peak = used;
    }
};

template <typename T>
class Slab {
public:
    uint32_t size() const { return size_; }
    T& operator[](uint32_t index) { return (*chunks_[index / chunk_size])[index % chunk_size]; }

    [[gnu::noinline]] T& grow() {
        if (size_ % chunk_size == 0) chunks_.push_back(std::make_unique<Chunk>());
        return (*this)[size_++];
    }

private:
    static constexpr uint32_t chunk_size = 32;
    using Chunk = std::array<T, chunk_size>;

    std::vector<std::unique_ptr<Chunk>> chunks_;
    uint32_t size_ = 0;
};

// Items come back as they were given. Free ones are chained through their hook, and still count as unlinked.
template <typename T>
class Pool : public Slab<T> {
public:
    bool has_spare() const { return spare_ != nullptr; }

    T& take() { return has_spare() ? take_spare() : this->grow(); }

    // After this, take() cannot fail.
    void stock() {
        if (!has_spare()) give(this->grow());
    }

    T& take_spare() {
        Hook<>& item = *spare_;
        spare_ = item.previous;
        return static_cast<T&>(item);
    }

    void give(T& item) {
        Hook<>& hook = item;
        hook.previous = spare_;
        spare_ = &hook;
    }

private:
    Hook<>* spare_ = nullptr;
};

}  // namespace weir
