// What the processes of a mix record outside weir, to check it by.
#pragma once

#include <atomic>

#include "support/clock.hpp"
#include "tests/harness/harness.hpp"

namespace weir::test {

// The memory that each process opens to the others. They also see it directly, without weir.
struct Window {
    static constexpr size_t max_initiators = 8, slots_each = 4, slot_size = 288 * KiB;
    static constexpr size_t types = WEIR_DOUBLE + 1, scratch_size = 512 * KiB;

    uint8_t slots[max_initiators][slots_each][slot_size];  // for puts and gets
    uint64_t cells[max_initiators][types];  // for atomics, whose results one initiator can predict
    uint64_t next_ticket;                   // which all draw from
    uint8_t scratch[scratch_size];          // for puts and gets that may be canceled
};

struct Ledger {
    static constexpr size_t max_members = Window::max_initiators;
    using Count = std::atomic<uint64_t>;

    struct Account {
        alignas(4096) Window window;
        weir_address address;
        uint64_t key;
        Count sent_by[max_members], taken_from[max_members];  // messages to this member
        Count accesses, bytes_accessed;                       // puts and gets there
        Count tickets_drawn, ticket_sum;                      // from this member's window
    };

    Account accounts[max_members];
    Count posted, completed;
    std::atomic<Time> crossed_at;     // when a member last took a message from another
    std::atomic<Time> longest_pause;  // between two that one member took from one other
    std::atomic<bool> goes_on;        // past the planned operations
    Count counted;                    // a bit for each of the plan's `must_count`

    // Members that have come so far.
    Count opened, finished_posting, settled, checked;
};

}  // namespace weir::test
