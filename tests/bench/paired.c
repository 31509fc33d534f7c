/* paired [threads]: small messages, filed by how far apart the two cores were.
 * A virtual machine's cores move, which changes latency fourfold. So each slice of about 2 ms lies between
 * two timings of a bare cache line's trip, and counts only if they agree. A figure is the median time of a
 * message. */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "two_ranks.h"

enum { SLICES = 40, FEWEST_SLICES = 5, FAR_NS = 120, LINES = 32, TRIPS = 256 };

static struct line { _Alignas(128) atomic_long turn; } * lines;

static struct test {
    const char* name;
    void (*step)(int);
    int bytes, calls, messages, count[2];
    double times[2][SLICES];
} tests[] = {{"ping_8B", ping_pong, 8, 3000, 2, {0}, {{0}}},
             {"ping_4KiB", ping_pong, 4096, 800, 2, {0}, {{0}}},
             {"exchange_8B", exchange, 8, 3000, 1, {0}, {{0}}},
             {"stream_8B", stream, 8, 500, WINDOW, {0}, {{0}}},
             {"match", deep_match, 8, 1, DEPTH, {0}, {{0}}}};
enum { TESTS = sizeof tests / sizeof *tests };

static bool are_cores_far(void) {
    static long turn;
    double start = 0;
    for (int trip = -TRIPS / 4; trip < TRIPS; trip++) {
        if (trip == 0) start = MPI_Wtime();
        struct line* line = &lines[++turn % LINES];
        atomic_long *own = &line[rank * LINES].turn, *other = &line[peer * LINES].turn;
        if (rank == 0) atomic_store_explicit(own, turn, memory_order_release);
        while (atomic_load_explicit(other, memory_order_acquire) != turn) continue;
        if (rank == 1) atomic_store_explicit(own, turn, memory_order_release);
    }
    return (MPI_Wtime() - start) / TRIPS / 2 * 1e9 > FAR_NS;
}

static void take_slice(struct test* test, bool counts) {
    memset(in, 0, test->bytes);
    const bool far = are_cores_far();
    for (int i = 0; i < test->calls / 8; i++) test->step(test->bytes);
    double took = -MPI_Wtime();
    for (int i = 0; i < test->calls; i++) test->step(test->bytes);
    took += MPI_Wtime();
    if (are_cores_far() == far && counts)
        test->times[far][test->count[far]++] = took * 1e9 / test->calls / test->messages;
    if (rank == 1 && memcmp(in, out, test->bytes) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
}

static MPI_Win share_lines(void) {
    const MPI_Aint bytes = sizeof *lines * (2 * LINES + 1);
    MPI_Win window;
    MPI_Aint size = 0;
    int unit = 0;
    char* base = NULL;
    MPI_Win_allocate_shared(rank == 0 ? bytes : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_shared_query(window, 0, &size, &unit, &base);
    if (rank == 0) memset(base, 0, bytes);
    lines = (struct line*)(base + -(uintptr_t)base % sizeof *lines);
    MPI_Barrier(MPI_COMM_WORLD);
    return window;
}

static int ascending(const void* one, const void* other) {
    return (*(const double*)one > *(const double*)other) - (*(const double*)one < *(const double*)other);
}

int main(int argc, char** argv) {
    begin(argc > 1 && strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Win window = share_lines();
    for (int slice = -2; slice < SLICES; slice++) {
        for (int at = 0; at < TESTS; at++) take_slice(&tests[at], slice >= 0);
    }
    for (int far = 0; far < 2 && rank == 0; far++) {
        for (struct test* test = tests; test < tests + TESTS; test++) {
            if (test->count[far] < FEWEST_SLICES) continue;
            qsort(test->times[far], test->count[far], sizeof(double), ascending);
            printf("%s_%s_ns %.4g\n", test->name, far ? "far" : "near",
                   test->times[far][test->count[far] / 2]);
        }
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
