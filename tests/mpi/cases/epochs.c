/* Every kind of window under every kind of epoch, and how locks treat their rivals. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cases.h"

enum flavor { CREATED, ALLOCATED, DYNAMIC, FLAVORS };
enum epoch { FENCE, POST_AND_WAIT, POST_AND_TEST, LOCK, LOCK_ALL, REQUESTS, EPOCHS };

struct exposure {
    MPI_Win window;
    uint64_t* memory;
    MPI_Aint place; /* of the next rank's second word */
};

/* Ranks differ in size and in unit. */
static struct exposure expose(enum flavor flavor, long words) {
    const MPI_Aint size = (words + 1 + rank) * sizeof(uint64_t);
    const int unit = rank % 2 ? 8 : 2;
    struct exposure own = {.memory = flavor == ALLOCATED ? NULL : malloc(size), .place = 8 / unit};
    if (flavor == CREATED) MPI_Win_create(own.memory, size, unit, MPI_INFO_NULL, WORLD, &own.window);
    if (flavor == ALLOCATED) MPI_Win_allocate(size, unit, MPI_INFO_NULL, WORLD, &own.memory, &own.window);
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &own.window);
        MPI_Win_attach(own.window, own.memory, size);
        MPI_Get_address(own.memory + 1, &own.place);
    }
    memset(own.memory, 0, size);
    MPI_Sendrecv_replace(&own.place, 1, MPI_AINT, (rank + ranks - 1) % ranks, 0, (rank + 1) % ranks, 0, WORLD,
                         MPI_STATUS_IGNORE);
    return own;
}

static void withdraw(enum flavor flavor, struct exposure own) {
    if (flavor == DYNAMIC) MPI_Win_detach(own.window, own.memory);
    MPI_Win_free(&own.window);
    if (flavor != ALLOCATED) free(own.memory);
}

static void with_one_rank(int (*call)(MPI_Group, int, MPI_Win), int member, MPI_Win window) {
    MPI_Group all, one;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &member, &one);
    call(one, 0, window);
    MPI_Group_free(&one);
    MPI_Group_free(&all);
}

static void open_epoch(enum epoch epoch, MPI_Win window) {
    MPI_Barrier(WORLD);
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, (rank + 1) % ranks, 0, window);
    if (epoch >= LOCK_ALL) MPI_Win_lock_all(0, window);
    if (epoch != POST_AND_WAIT && epoch != POST_AND_TEST) return;
    with_one_rank(MPI_Win_post, (rank + ranks - 1) % ranks, window);
    with_one_rank(MPI_Win_start, (rank + 1) % ranks, window);
}

static void close_epoch(enum epoch epoch, MPI_Win window) {
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (epoch == POST_AND_WAIT || epoch == POST_AND_TEST) MPI_Win_complete(window);
    if (epoch == POST_AND_WAIT) MPI_Win_wait(window);
    for (int ended = epoch != POST_AND_TEST; !ended;) MPI_Win_test(window, &ended);
    if (epoch == LOCK) MPI_Win_unlock((rank + 1) % ranks, window);
    if (epoch >= LOCK_ALL) MPI_Win_unlock_all(window);
    if (epoch >= LOCK) MPI_Barrier(WORLD);
}

/* Puts whole words into the next rank's blocks, and gets those back into every other word. */
static void put_and_get(enum epoch epoch, struct exposure own, long words, int block) {
    const int next = (rank + 1) % ranks, before = (rank + ranks - 1) % ranks;
    const uint64_t seed = 100 * epoch + block;
    uint64_t *out = new_words(words), *in = new_words(2 * words);
    MPI_Datatype blocks, every_other;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Type_vector(words / block, block, 2 * block, MPI_UINT64_T, &blocks);
    MPI_Type_vector(words, 1, 2, MPI_UINT64_T, &every_other);
    MPI_Type_commit(&blocks);
    MPI_Type_commit(&every_other);

    fill(out, words, seed + rank);
    open_epoch(epoch, own.window);
    epoch == REQUESTS ? MPI_Rput(out, words, MPI_UINT64_T, next, own.place, 1, blocks, own.window, &request)
                      : MPI_Put(out, words, MPI_UINT64_T, next, own.place, 1, blocks, own.window);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (epoch == REQUESTS) fill(out, words, 0);
    close_epoch(epoch, own.window);
    for (long i = 0; i < words; i++) out[i] = own.memory[1 + i / block * 2 * block + i % block];
    check(out, words, seed + before);

    open_epoch(epoch, own.window);
    epoch == REQUESTS ? MPI_Rget(in, 1, every_other, next, own.place, 1, blocks, own.window, &request)
                      : MPI_Get(in, 1, every_other, next, own.place, 1, blocks, own.window);
    epoch == REQUESTS ? (void)MPI_Wait(&request, MPI_STATUS_IGNORE) : close_epoch(epoch, own.window);
    for (long i = 0; i < words; i++) out[i] = in[2 * i];
    check(out, words, seed + rank);
    if (epoch == REQUESTS) close_epoch(epoch, own.window);

    MPI_Type_free(&blocks);
    MPI_Type_free(&every_other);
    free(out);
    free(in);
}

void epochs(long words) {
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        const struct exposure own = expose(flavor, 2 * words);
        for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
            put_and_get(epoch, own, words, words);
            put_and_get(epoch, own, words / 10, words / 1000);
        }
        REQUIRE(own.memory[0] == 0);
        withdraw(flavor, own);
    }
}

static MPI_Win open_counters(uint64_t** counters, long count) {
    MPI_Win window;
    MPI_Win_allocate(count * sizeof **counters, sizeof **counters, MPI_INFO_NULL, WORLD, counters, &window);
    memset(*counters, 0, count * sizeof **counters);
    MPI_Barrier(WORLD);
    return window;
}

/* Rank 0 makes no call to MPI until rank 1 has locked its window, accumulated in both ways, and put. */
void absent_target(long milliseconds) {
    uint64_t* cells = NULL;
    MPI_Win window = open_counters(&cells, 3);
    const uint64_t one = 1;
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Accumulate(&one, 1, MPI_UINT64_T, 0, 0, 1, MPI_UINT64_T, MPI_SUM, window);
        MPI_Accumulate(&one, 1, MPI_UNSIGNED_SHORT, 0, 1, 1, MPI_UNSIGNED_SHORT, MPI_SUM, window);
        MPI_Win_flush(0, window);
        MPI_Put(&one, 1, MPI_UINT64_T, 0, 2, 1, MPI_UINT64_T, window);
        MPI_Win_unlock(0, window);
    }
    for (; rank == 0 && !__atomic_load_n(&cells[2], __ATOMIC_ACQUIRE); usleep(1000))
        REQUIRE(milliseconds-- > 0);
    REQUIRE(rank != 0 || (cells[0] == 1 && cells[1] == 1));
    MPI_Win_free(&window);
}

/* Readers that keep coming must let rank 1 write, and never see its two puts apart. */
static void read_until_written(MPI_Win window, uint64_t rounds) {
    for (uint64_t seen[2] = {0, 0}; seen[0] < rounds;) {
        MPI_Win_lock(rank == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window);
        for (int i = 0; i < 2; i++) {
            seen[i] += rank == 1;
            rank == 1 ? MPI_Put(&seen[i], 1, MPI_UINT64_T, 0, i, 1, MPI_UINT64_T, window)
                      : MPI_Get(&seen[i], 1, MPI_UINT64_T, 0, i, 1, MPI_UINT64_T, window);
            MPI_Win_flush(0, window);
        }
        MPI_Win_unlock(0, window);
        REQUIRE(seen[0] == seen[1]);
    }
}

/* Rank 0 reads until rank 2 has read too, which asks only when rank 1 is waiting to write. */
static void read_past_a_waiting_writer(MPI_Win window) {
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 2) usleep(100000);
    if (rank == 1 || rank == 2) MPI_Win_lock(rank == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window);
    if (rank == 2) MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank <= 2) MPI_Win_unlock(0, window);
}

void readers_and_writers(long rounds) {
    uint64_t* cells = NULL;
    MPI_Win window = open_counters(&cells, 2);
    REQUIRE(ranks >= 3);
    read_until_written(window, rounds);
    MPI_Barrier(WORLD);
    read_past_a_waiting_writer(window);
    MPI_Win_free(&window);
}

static int class_of(int error) {
    MPI_Error_class(error, &error);
    return error;
}

/* Each is refused, and the window goes on working. */
void window_errors(long unused) {
    uint64_t *cells = NULL, value = 5 + unused;
    MPI_Win window = open_counters(&cells, 2);
    const int next = (rank + 1) % ranks;
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    REQUIRE(class_of(MPI_Put(&value, 1, MPI_UINT64_T, next, 0, 1, MPI_UINT64_T, window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Win_unlock(next, window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Win_flush(next, window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Win_complete(window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Win_wait(window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Win_attach(window, &value, sizeof value)) == MPI_ERR_RMA_FLAVOR);
    REQUIRE(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window) == MPI_SUCCESS);
    REQUIRE(class_of(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Win_fence(0, window)) == MPI_ERR_RMA_SYNC);
    REQUIRE(class_of(MPI_Put(&value, 1, MPI_UINT64_T, next, 2, 1, MPI_UINT64_T, window)) ==
            MPI_ERR_RMA_RANGE);
    REQUIRE(MPI_Put(&value, 1, MPI_UINT64_T, next, 1, 1, MPI_UINT64_T, window) == MPI_SUCCESS);
    REQUIRE(MPI_Win_unlock(next, window) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    REQUIRE(cells[0] == 0 && cells[1] == value);
    MPI_Win_free(&window);
}

/* MPI_Finalize frees it. */
void leave_window(long unused) {
    uint64_t* cells = NULL;
    MPI_Win_fence(0, open_counters(&cells, 1 + unused));
}

enum { CELLS_ADDED_TO = 100 };

struct adder {
    MPI_Win window;
    long rounds;
};

static void* add_everywhere(void* argument) {
    const struct adder* adder = argument;
    uint64_t ones[CELLS_ADDED_TO];
    for (int i = 0; i < CELLS_ADDED_TO; i++) ones[i] = 1;
    for (long round = 0; round < adder->rounds * ranks; round++) {
        const int count = round / ranks % 2 ? CELLS_ADDED_TO : 1;
        MPI_Accumulate(ones, count, MPI_UINT64_T, round % ranks, 0, count, MPI_UINT64_T, MPI_SUM,
                       adder->window);
        MPI_Win_flush_all(adder->window);
    }
    return NULL;
}

/* It must be the first case. */
void threads_in_window(long rounds) {
    enum { ADDERS = 3 };
    uint64_t* counters = NULL;
    struct adder adder = {open_counters(&counters, CELLS_ADDED_TO), rounds};
    pthread_t adders[ADDERS];
    MPI_Win_lock_all(0, adder.window);
    for (int i = 0; i < ADDERS; i++) REQUIRE(pthread_create(&adders[i], NULL, add_everywhere, &adder) == 0);
    for (int i = 0; i < ADDERS; i++) pthread_join(adders[i], NULL);
    MPI_Win_unlock_all(adder.window);
    MPI_Barrier(WORLD);
    REQUIRE(counters[0] == (uint64_t)ADDERS * ranks * rounds);
    REQUIRE(counters[CELLS_ADDED_TO - 1] == (uint64_t)ADDERS * ranks * (rounds / 2));
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, adder.window); /* no thread has kept a share of it */
    MPI_Win_unlock(rank, adder.window);
    MPI_Win_free(&adder.window);
}

/* Rank 0 makes only calls that end at once, and its part of a collective must advance all the same. */
void spin_beside_a_collective(long unused) {
    int64_t *flag = NULL, one = 1, seen = 0;
    MPI_Win window;
    MPI_Comm copy;
    MPI_Request request;
    MPI_Win_allocate(sizeof *flag, sizeof *flag, MPI_INFO_NULL, WORLD, &flag, &window);
    *flag = 0;
    (void)unused;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    MPI_Comm_idup(WORLD, &copy, &request);
    while (rank == 0 && seen < ranks - 1) {
        MPI_Fetch_and_op(NULL, &seen, MPI_INT64_T, 0, 0, MPI_NO_OP, window);
        MPI_Win_flush(0, window);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank != 0) MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    REQUIRE(rank != 0 || *flag == ranks - 1);
    MPI_Comm_free(&copy);
    MPI_Win_free(&window);
}
