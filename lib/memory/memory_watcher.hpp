// Learns from userfaultfd when the pages under an address change. Nothing is protected, so no fault comes.
//
// A thread that unmaps, moves or discards watched memory sleeps until the event has been read, perhaps inside
// free() with the allocator's lock held. So the reader is a thread of its own that takes no lock, allocates
// nothing and only writes to a ring, which the cache empties before each look-up.
//
// One change raises no event and can't be probed: see guard_pages.hpp.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <thread>

#include "lib/memory/pages.hpp"
#include "support/descriptor.hpp"

namespace weir {

class MemoryWatcher {
public:
    MemoryWatcher();  // throws the cause and the remedy
    ~MemoryWatcher();

    enum class State {
        watched,    // private anonymous memory, and next_change() will give every change made so far
        unwatched,  // in part at least: never watched, or replaced with no event, as by shmat(SHM_REMAP)
        unknown     // an event is unread, and its address may be in use again already
    };
    State probe(Pages pages) const;

    // Does nothing to pages that are watched already. Fails if another userfaultfd has some of them.
    bool watch(Pages pages) const;

    // For one thread at a time: catch_up(), then next_change() until it is empty.
    void catch_up() const;
    std::optional<Pages> next_change();

private:
    void check_probe() const;
    void unwatch_all() const;
    void read_events();
    void record(Pages pages);

    Descriptor events_;
    Descriptor stop_;
    std::atomic<uint32_t> reads_ = 0;  // odd from before a read until its events are in the ring
    std::array<Pages, 1024> ring_;
    std::atomic<size_t> recorded_ = 0;
    std::atomic<size_t> taken_ = 0;
    std::atomic<bool> overflowed_ = false;
    std::thread reader_;
};

}  // namespace weir
