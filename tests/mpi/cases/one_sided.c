/* Windows come from MPI_Win_create: on one node, Open MPI serves those of MPI_Win_allocate by itself. */
#include <stdlib.h>

#include "cases.h"

static MPI_Win open_window(uint64_t* memory, size_t words, const char* accumulate_ops) {
    MPI_Info hints;
    MPI_Win window;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "accumulate_ops", accumulate_ops);
    MPI_Win_create(memory, words * sizeof *memory, sizeof *memory, hints, WORLD, &window);
    MPI_Info_free(&hints);
    return window;
}

/* Each rank writes to the next, and reads back from the one after. */
static void pass_on(MPI_Win window, const MPI_Aint* bases, const uint64_t* memory, long words) {
    const int next = (rank + 1) % ranks, after = (rank + 2) % ranks;
    uint64_t* data = new_words(words);
    MPI_Win_lock_all(0, window);
    for (long size = 1; size <= words; size *= 8) {
        fill(data, size, size + rank);
        MPI_Put(data, size, MPI_UINT64_T, next, bases[next], size, MPI_UINT64_T, window);
        MPI_Win_flush(next, window);
        MPI_Barrier(WORLD);
        MPI_Win_sync(window);
        check(memory, size, size + (rank + ranks - 1) % ranks);
        MPI_Get(data, size, MPI_UINT64_T, after, bases[after], size, MPI_UINT64_T, window);
        MPI_Win_flush(after, window);
        check(data, size, size + next);
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(window);
    free(data);
}

void put_get(long words) {
    uint64_t* memory = new_words(words);
    MPI_Aint bases[ranks], base = 0;
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    MPI_Win window = open_window(memory, words, "same_op_no_op");
    pass_on(window, bases, memory, words);
    MPI_Win_free(&window);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, memory, words * sizeof *memory);
    MPI_Get_address(memory, &base);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    pass_on(window, bases, memory, words);
    MPI_Win_detach(window, memory);
    MPI_Win_free(&window);
    free(memory);
}

enum { TICKETS, SUM, SWAPPED, LOCKED, COUNTERS };

static void increment_by_swapping(MPI_Win window) {
    for (uint64_t seen = 0, expected = 1; seen != expected;) {
        expected = seen;
        const uint64_t next = expected + 1;
        MPI_Compare_and_swap(&next, &expected, &seen, MPI_UINT64_T, 0, SWAPPED, window);
        MPI_Win_flush(0, window);
    }
}

static void increment_under_lock(MPI_Win window) {
    uint64_t value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&value, 1, MPI_UINT64_T, 0, LOCKED, 1, MPI_UINT64_T, window);
    MPI_Win_flush(0, window);
    value++;
    MPI_Put(&value, 1, MPI_UINT64_T, 0, LOCKED, 1, MPI_UINT64_T, window);
    MPI_Win_unlock(0, window);
}

/* Every rank raises rank 0's counters, in four ways. With "same_op", MPICH uses the provider's atomics. */
void contend(long rounds) {
    uint64_t* counters = calloc(COUNTERS, sizeof *counters);
    MPI_Win window = open_window(counters, COUNTERS, "same_op");
    const uint64_t one = 1, share = rank + 1;
    uint64_t ticket = 0, my_tickets = 0, all_tickets = 0;
    MPI_Win_lock_all(0, window);
    for (long round = 0; round < rounds; round++) {
        MPI_Accumulate(&share, 1, MPI_UINT64_T, 0, SUM, 1, MPI_UINT64_T, MPI_SUM, window);
        MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, TICKETS, MPI_SUM, window);
        MPI_Win_flush(0, window);
        my_tickets += ticket;
        /* Open MPI 4.1 crashes in btl/ofi when a rank swaps in its own window. */
        if (rank != 0) increment_by_swapping(window);
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    for (long round = 0; round < rounds; round++) increment_under_lock(window);
    MPI_Allreduce(&my_tickets, &all_tickets, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    MPI_Win_free(&window);

    const uint64_t total = rounds * ranks;
    REQUIRE(all_tickets == total * (total - 1) / 2);
    if (rank == 0) {
        REQUIRE(counters[TICKETS] == total);
        REQUIRE(counters[SUM] == total * (ranks + 1) / 2);
        REQUIRE(counters[SWAPPED] == total - rounds);
        REQUIRE(counters[LOCKED] == total);
    }
    free(counters);
}
