// Containers for memory that processes share, any of which may be killed between two instructions.
// Shared data is const everywhere. edit() is the only way to change it, and journals the old value first,
// so that whoever inherits the lock can undo half a change.
#pragma once

#include <cstddef>
#include <cstdint>

namespace model {

// Thrown to fail the current verbs call, which then changes nothing shared.
struct Refusal {
    int error;
    const char* why;
};

inline void require(bool condition, int error, const char* why) {
    if (!condition) throw Refusal{error, why};
}

void journal(const void* address, size_t size);
void commit();  // the shared state is consistent here
void roll_back();
[[noreturn]] void out_of_records();

template <class T>
T& edit(const T& shared) {
    journal(&shared, sizeof shared);
    return const_cast<T&>(shared);
}

struct Record {
    uint32_t serial;  // 0 while free
    uint32_t next;    // in the free list or a Queue
};

template <class T>
struct Pool;
template <class T>
const Pool<T>& pool();

// Names a record in every process, and turns null when the record is removed.
template <class T>
struct Ref {
    uint32_t index, serial;

    const T* get() const {
        const T& record = pool<T>().slots[index];
        return serial != 0 && record.serial == serial ? &record : nullptr;
    }
    const T& operator*() const { return pool<T>().slots[index]; }
    const T* operator->() const { return &**this; }
    explicit operator bool() const { return get() != nullptr; }
    bool operator==(const Ref&) const = default;
};

template <class T>
Ref<T> ref(const T& record) {
    return {static_cast<uint32_t>(&record - pool<T>().slots), record.serial};
}

// Zeroed memory is an empty pool. Slot 0 is never used, and the slot freed last is reused first.
template <class T>
struct Pool {
    uint32_t highest, first_free, last_serial;
    T slots[T::capacity];

    const T* at(uint32_t index) const {
        return index <= highest && slots[index].serial != 0 ? &slots[index] : nullptr;
    }
    void for_each(auto visit) const {
        for (uint32_t index = 1; index <= highest; ++index)
            if (const T* record = at(index)) visit(*record);
    }
};

template <class T>
const T& add(T value) {
    const Pool<T>& all = pool<T>();
    uint32_t index = all.first_free;
    if (index != 0)
        edit(all.first_free) = all.slots[index].next;
    else if ((index = ++edit(all.highest)) == T::capacity)
        out_of_records();
    value.serial = (edit(all.last_serial) += 2) | 1;
    value.next = 0;
    return edit(all.slots[index]) = value;
}

template <class T>
void discard(const T& record) {
    edit<Record>(record) = {0, pool<T>().first_free};
    edit(pool<T>().first_free) = ref(record).index;
}

template <class T>
struct Queue {
    uint32_t head, tail, size;

    const T& front() const { return pool<T>().slots[head]; }
    void push(const T& value) const {
        const uint32_t index = ref(add(value)).index;
        Queue& queue = edit(*this);
        (size == 0 ? queue.head : edit(pool<T>().slots[tail].next)) = index;
        queue.tail = index;
        ++queue.size;
    }
    T pop() const {
        const T value = front();
        discard(front());
        edit(*this) = {value.next, tail, size - 1};
        return value;
    }
    void clear() const {
        while (size != 0) pop();
    }
};

}  // namespace model
