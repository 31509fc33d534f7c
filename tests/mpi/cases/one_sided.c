/* One-sided cases that every library must pass, through whichever door. */
#include <stdlib.h>
#include <string.h>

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

/* A get from the next rank is under way while atomics are flushed, at first to this rank itself. */
void flush_after_atomics(long words) {
    const int next = (rank + 1) % ranks;
    uint64_t *memory = new_words(words + 1), *data = new_words(words), ticket = 0;
    const uint64_t one = 1;
    fill(memory, words, rank);
    MPI_Win window = open_window(memory, words + 1, "same_op_no_op");
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < 4; round++) {
        memset(data, 0, words * sizeof *data);
        MPI_Get(data, words, MPI_UINT64_T, next, 0, words, MPI_UINT64_T, window);
        for (int turn = round % 2; turn < 2; turn++) {
            const int target = turn == 0 ? rank : next;
            MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, target, words, MPI_SUM, window);
            MPI_Win_flush(target, window);
        }
        check(data, words, next);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(memory);
    free(data);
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
        increment_by_swapping(window);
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
        REQUIRE(counters[SWAPPED] == total);
        REQUIRE(counters[LOCKED] == total);
    }
    free(counters);
}

/* All ranks are on one node. Each reads the next one's part with plain loads. */
void share_window(long words) {
    MPI_Comm node;
    MPI_Win window;
    MPI_Aint bytes = 0;
    uint64_t *mine = NULL, *theirs = NULL;
    int neighbours = 0, unit = 0;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    REQUIRE(neighbours == ranks);
    MPI_Win_allocate_shared(words * sizeof *mine, sizeof *mine, MPI_INFO_NULL, node, &mine, &window);
    MPI_Win_shared_query(window, (rank + 1) % ranks, &bytes, &unit, &theirs);
    MPI_Win_fence(0, window);
    fill(mine, words, rank);
    MPI_Win_fence(0, window);
    check(theirs, words, (rank + 1) % ranks);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
}

/* Each operation, with a negative operand, on the next rank's values of both widths. */
void accumulate(long magnitude) {
    const MPI_Op operations[] = {MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                                 MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    struct values {
        int64_t wide;
        int32_t narrow[2];
    };
    const struct values before = {5, {5, 5}}, operand = {-magnitude, {-magnitude, -magnitude}};
    struct values* cell = (struct values*)new_words(2);
    MPI_Win window = open_window((uint64_t*)cell, 2, "same_op_no_op");
    for (size_t i = 0; i < sizeof operations / sizeof(MPI_Op); i++) {
        struct values expected = *cell = before;
        MPI_Reduce_local(&operand.wide, &expected.wide, 1, MPI_INT64_T, operations[i]);
        MPI_Reduce_local(operand.narrow, expected.narrow, 2, MPI_INT32_T, operations[i]);
        MPI_Win_fence(0, window);
        MPI_Accumulate(&operand.wide, 1, MPI_INT64_T, (rank + 1) % ranks, 0, 1, MPI_INT64_T, operations[i],
                       window);
        MPI_Accumulate(operand.narrow, 2, MPI_INT32_T, (rank + 1) % ranks, 1, 2, MPI_INT32_T, operations[i],
                       window);
        MPI_Win_fence(0, window);
        REQUIRE(memcmp(cell, &expected, sizeof expected) == 0);
    }
    MPI_Win_free(&window);
    free(cell);
}

/* A pair of ints needs only an int's alignment, so it may lie across two words. */
void accumulate_pair(long value) {
    const int pair[2] = {value, rank}, from = (rank + ranks - 1) % ranks;
    int* memory = calloc(4, sizeof *memory);
    MPI_Win window;
    MPI_Win_create(memory, 4 * sizeof *memory, sizeof *memory, MPI_INFO_NULL, WORLD, &window);
    memory[2] = -1;
    MPI_Win_fence(0, window);
    MPI_Accumulate(pair, 1, MPI_2INT, (rank + 1) % ranks, 1, 1, MPI_2INT, MPI_MAXLOC, window);
    MPI_Win_fence(0, window);
    REQUIRE(memory[0] == 0 && memory[1] == value && memory[2] == from && memory[3] == 0);
    MPI_Win_free(&window);
    free(memory);
}

/* Atomics on a counter that lies across two words. The sum carries into every byte. */
void unaligned(long offset) {
    const uint64_t start = UINT64_MAX >> 8, one = 1, raised = start + 1, last = 77;
    uint64_t *memory = new_words(2), fetched = 0;
    char* counter = memcpy((char*)memory + offset, &start, sizeof start);
    MPI_Info hints;
    MPI_Win window;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "accumulate_ops", "same_op");
    MPI_Win_create(memory, 2 * sizeof *memory, 1, hints, WORLD, &window);
    MPI_Info_free(&hints);
    MPI_Win_fence(0, window);
    MPI_Fetch_and_op(&one, &fetched, MPI_UINT64_T, (rank + 1) % ranks, offset, MPI_SUM, window);
    MPI_Win_fence(0, window);
    REQUIRE(fetched == start);
    MPI_Compare_and_swap(&last, &raised, &fetched, MPI_UINT64_T, (rank + 1) % ranks, offset, window);
    MPI_Win_fence(0, window);
    REQUIRE(fetched == raised);
    REQUIRE(memcmp(counter, &last, sizeof last) == 0);
    MPI_Win_free(&window);
    free(memory);
}
