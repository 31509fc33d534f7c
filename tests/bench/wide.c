/* Middle sizes, both directions at once, and windows. */
#include <stdint.h>

#include "two_ranks.h"

enum { MEBIBYTE = 1 << 20 };
static MPI_Win window;

/* Rank 0 acts on the window of rank 1, which waits inside MPI meanwhile. */
static void put(int bytes) {
    if (rank == 1) return;
    MPI_Put(out, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush(peer, window);
}

static void get(int bytes) {
    if (rank == 1) return;
    MPI_Get(in, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush(peer, window);
}

static void fetch_add(int bytes) {
    static int64_t added;
    if (rank == 1) return;
    int64_t one = 1, before = 0;
    MPI_Fetch_and_op(&one, &before, MPI_INT64_T, peer, LARGEST - bytes, MPI_SUM, window);
    MPI_Win_flush(peer, window);
    if (before != added++) MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    report("latency_256B_ns", timed(ping_pong, 256, 1) / 2 * 1e9);
    report("latency_16KiB_ns", timed(ping_pong, 16 << 10, 1) / 2 * 1e9);
    report("latency_256KiB_ns", timed(ping_pong, 256 << 10, 1) / 2 * 1e9);
    report("rate_1KiB_Mmsg/s", WINDOW / timed(stream, 1024, WINDOW) / 1e6);
    report("exchange_1MiB_GB/s", 2. * MEBIBYTE / timed(exchange, MEBIBYTE, 1) / 1e9);

    char* exposed = memset(aligned_alloc(4096, LARGEST), 0, LARGEST);
    MPI_Win_create(exposed, LARGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    report("put_8B_ns", timed(put, 8, 0) * 1e9);
    report("get_8B_ns", timed(get, 8, 0) * 1e9);
    report("fetch_add_ns", timed(fetch_add, 8, 0) * 1e9);
    report("put_1MiB_GB/s", MEBIBYTE / timed(put, MEBIBYTE, 0) / 1e9);
    memset(in, 0, MEBIBYTE);
    report("get_1MiB_GB/s", MEBIBYTE / timed(get, MEBIBYTE, 0) / 1e9);
    if (rank == 0 && memcmp(in, out, MEBIBYTE) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(exposed);
    return MPI_Finalize();
}
