// An intrusive hash index. Items with one hash stay in the order of their insertion.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace weir {

template <typename T>
struct Chain {
    T* next = nullptr;  // null while not indexed; otherwise circular
    T* previous = nullptr;
};

// T has an array `chains`, of which this index uses one. `hash` arguments are functions of a T.
template <typename T>
class Index {
public:
    // It grows when it has `load` items for each bucket.
    Index(size_t slot, size_t load) : slot_(slot), load_(load) {}

    bool holds(const T& item) const { return item.chains[slot_].next != nullptr; }

    template <typename Hash>
    void insert(T& item, Hash&& hash) {
        if (count_ >= load_ * buckets_.size()) grow(hash);
        append(item, hash(item));
        ++count_;
    }

    void remove(T& item, uint64_t hash) {
        T*& first = bucket(hash);
        const Chain<T> links = std::exchange(chain(item), {});
        if (links.next == &item) {
            first = nullptr;
        } else {
            chain(*links.previous).next = links.next;
            chain(*links.next).previous = links.previous;
            if (first == &item) first = links.next;
        }
        --count_;
    }

    template <typename Wanted>
    T* find(uint64_t hash, Wanted&& wanted) {
        T* const first = count_ ? bucket(hash) : nullptr;
        for (T* item = first; item; item = chain(*item).next == first ? nullptr : chain(*item).next) {
            if (wanted(*item)) return item;
        }
        return nullptr;
    }

    void clear() {
        drain(buckets_, [](T&) {});
        count_ = 0;
    }

    // Empties it if it is far too large, and then gives the bytes that were freed.
    size_t shrink() noexcept {
        if (buckets_.size() <= 1024 || buckets_.size() < 16 * count_) return 0;
        clear();
        return std::exchange(buckets_, {}).size() * sizeof(void*);
    }

private:
    Chain<T>& chain(T& item) { return item.chains[slot_]; }
    T*& bucket(uint64_t hash) { return buckets_[hash & (buckets_.size() - 1)]; }

    void append(T& item, uint64_t hash) {
        T*& first = bucket(hash);
        if (!first) {
            first = &item;
            chain(item) = {&item, &item};
            return;
        }
        chain(item) = {first, chain(*first).previous};
        chain(*chain(item).previous).next = &item;
        chain(*first).previous = &item;
    }

    template <typename Visit>
    void drain(std::vector<T*>& buckets, Visit&& visit) {
        for (T*& first : buckets) {
            if (first) chain(*chain(*first).previous).next = nullptr;
            while (T* item = first) {
                first = std::exchange(chain(*item), {}).next;
                visit(*item);
            }
        }
    }

    template <typename Hash>
    void grow(Hash& hash) {
        std::vector<T*> old =
            std::exchange(buckets_, std::vector<T*>(buckets_.empty() ? 16 : 2 * buckets_.size()));
        drain(old, [&](T& item) { append(item, hash(item)); });
    }

    std::vector<T*> buckets_;
    size_t count_ = 0;
    size_t slot_;
    size_t load_;
};

}  // namespace weir
