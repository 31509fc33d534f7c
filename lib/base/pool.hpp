// Storage that grows in chunks and never moves, so the steady state allocates nothing.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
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
// One that has an `index` and a `generation` gets a pair that no item has had.
template <typename T>
class Pool {
public:
    bool has_spare() const { return spare_ != nullptr; }
    T& take() { return has_spare() ? take_spare() : grow(); }
    // After this, take() cannot fail.
    void stock() {
        if (!has_spare()) give(grow());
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

    // Above every index.
    size_t extent() const { return chunks_.size() * chunk_size; }
    T* find(size_t index) {
        Chunk* chunk = index < extent() ? chunks_[index / chunk_size].get() : nullptr;
        return chunk ? &(*chunk)[index % chunk_size] : nullptr;
    }
    // The free ones too. `visit` may take and give.
    template <typename Visit>
    void for_each(Visit&& visit) {
        for (size_t at = 0; at < chunks_.size(); ++at) {
            if (Chunk* chunk = chunks_[at].get()) std::ranges::for_each(*chunk, std::ref(visit));
        }
    }

    // If a peak has passed, frees the chunks that are wholly spare. Gives the bytes.
    size_t shrink(size_t in_use) noexcept {
        if (chunks_.size() <= kept_chunks || extent() < 4 * in_use) return 0;
        while (unused_ > 0) give(grow());
        Hook<> mark;
        while (has_spare()) static_cast<Hook<>&>(take_spare()).next = &mark;
        const auto is_spare = [&](const Hook<>& item) { return item.next == &mark; };
        size_t freed = 0;
        // The lowest are taken first, so that the highest fall free.
        for (size_t at = chunks_.size(); at-- > 0;) {
            if (!chunks_[at]) continue;
            if (at >= kept_chunks && std::ranges::all_of(*chunks_[at], is_spare)) {
                free_chunk(at);
                freed += sizeof(Chunk);
                continue;
            }
            for (T& item : *chunks_[at]) {
                if (is_spare(item)) static_cast<Hook<>&>(item).next = nullptr, give(item);
            }
        }
        while (!chunks_.back()) chunks_.pop_back();
        newest_ = 0;
        return freed;
    }

private:
    static constexpr size_t chunk_size = 32;
    static constexpr size_t kept_chunks = 8;
    static constexpr bool is_numbered = requires(T item) { item.generation; };
    using Chunk = std::array<T, chunk_size>;

    [[gnu::noinline]] T& grow() {
        if (unused_ == 0) {
            while (newest_ < chunks_.size() && chunks_[newest_]) ++newest_;
            auto chunk = std::make_unique<Chunk>();
            (newest_ < chunks_.size() ? chunks_[newest_] : chunks_.emplace_back()) = std::move(chunk);
            unused_ = chunk_size;
        }
        const size_t place = chunk_size - unused_--;
        T& item = (*chunks_[newest_])[place];
        if constexpr (is_numbered)
            item.index = newest_ * chunk_size + place, item.generation = first_generation_;
        return item;
    }
    void free_chunk(size_t at) noexcept {
        if constexpr (is_numbered) {
            for (const T& item : *chunks_[at])
                first_generation_ = std::max(first_generation_, item.generation + 1);
        }
        chunks_[at].reset();
    }

    Hook<>* spare_ = nullptr;
    std::vector<std::unique_ptr<Chunk>> chunks_;  // null where one was freed
    size_t newest_ = 0;                           // none is null below it
    size_t unused_ = 0;                           // at its end
    uint32_t first_generation_ = 0;
};

}  // namespace weir
