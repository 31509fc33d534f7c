/* The time of one message when every rank sends to every other, once all pairs have met. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 4 };

static int rank, ranks;

static uint64_t word(int from, int to, int round, size_t index) {
    return (uint64_t)from << 48 | (uint64_t)to << 32 | (uint64_t)round << 24 | index;
}

/* MPI_Alltoall might choose an algorithm that spares it the direct messages. */
static double trade(size_t words, int round) {
    uint64_t* sent = malloc(ranks * words * sizeof *sent);
    uint64_t* received = calloc(ranks * words, sizeof *received);
    MPI_Request* requests = malloc(2 * (size_t)ranks * sizeof(MPI_Request));
    for (size_t at = 0; at < ranks * words; at++) sent[at] = word(rank, (int)(at / words), round, at % words);

    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int step = 0; step < ranks; step++) {
        const int from = (rank + ranks - step) % ranks, to = (rank + step) % ranks;
        MPI_Irecv(&received[from * words], (int)words, MPI_UINT64_T, from, 0, MPI_COMM_WORLD,
                  &requests[step]);
        MPI_Isend(&sent[to * words], (int)words, MPI_UINT64_T, to, 0, MPI_COMM_WORLD,
                  &requests[ranks + step]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = MPI_Wtime() - start;

    for (size_t at = 0; at < ranks * words; at++) {
        if (received[at] == word((int)(at / words), rank, round, at % words)) continue;
        fprintf(stderr, "rank %d has wrong data from rank %zu\n", rank, at / words);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    free(requests);
    free(received);
    free(sent);
    return seconds;
}

static void measure(const char* size, size_t bytes) {
    double best = 0;
    trade(bytes / sizeof(uint64_t), 0);
    for (int round = 1; round <= ROUNDS; round++) {
        const double seconds = trade(bytes / sizeof(uint64_t), round);
        if (round == 1 || seconds < best) best = seconds;
    }
    if (rank == 0) printf("all_pairs_%s_ns %.4g\n", size, best / ranks / (ranks - 1) * 1e9);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    measure("64B", 64);
    measure("4KiB", 4 << 10);
    measure("64KiB", 64 << 10);
    return MPI_Finalize();
}
