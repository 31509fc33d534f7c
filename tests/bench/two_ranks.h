/* What the benchmarks between two ranks share. Each prints "name value" lines. Names ending in _ns are better
 * low, the others high. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 64, DEPTH = 4096, LARGEST = 4 << 20, SPACE = 4 * LARGEST, ACK = 30000 };
static const double SECONDS = 0.06;
static int rank, peer;
static char *out, *in;

static inline void ping_pong(int bytes) {
    if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, peer, 1, MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_BYTE, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, bytes, MPI_BYTE, peer, 1, MPI_COMM_WORLD);
}

static inline void exchange(int bytes) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 1, in, bytes, MPI_BYTE, peer, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static inline void ack(void) {
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, ACK, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, peer, ACK, MPI_COMM_WORLD);
}

static inline int window_for(int bytes) { return bytes >= LARGEST ? 4 : WINDOW; }

/* Every message of a window has its own source and destination. */
static inline void stream(int bytes) {
    MPI_Request requests[WINDOW];
    int window = window_for(bytes);
    for (int i = 0; i < window; i++) {
        size_t at = (size_t)i * bytes;
        if (rank == 0)
            MPI_Isend(out + at, bytes, MPI_BYTE, peer, 2, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(in + at, bytes, MPI_BYTE, peer, 2, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
    ack();
}

/* Messages arrive in the reverse of the order in which their receives were posted. */
static inline void deep_match(int bytes) {
    static MPI_Request requests[DEPTH];
    for (int i = 0; rank == 1 && i < DEPTH; i++)
        MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, peer, i, MPI_COMM_WORLD, &requests[i]);
    ack();
    for (int i = DEPTH - 1; rank == 0 && i >= 0; i--)
        MPI_Isend(out + i * bytes, bytes, MPI_BYTE, peer, i, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
    ack();
}

/* Seconds per call of step, in batches that double until one is long enough. */
static inline double timed(void (*step)(int), int bytes, size_t messages) {
    memset(in, 0, bytes * messages);
    for (long calls = 2;; calls *= 2) {
        MPI_Barrier(MPI_COMM_WORLD);
        double took = -MPI_Wtime();
        for (long i = 0; i < calls; i++) step(bytes);
        took += MPI_Wtime();
        MPI_Bcast(&took, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        if (took < SECONDS || calls == 2) continue;
        if (rank == 1 && memcmp(in, out, bytes * messages) != 0) {
            fprintf(stderr, "wrong data at %d bytes\n", bytes);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        return took / calls;
    }
}

static inline void report(const char* name, double value) {
    if (rank == 0) printf("%s %.4g\n", name, value);
}

static inline void begin(int level) {
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    out = aligned_alloc(4096, SPACE);
    in = aligned_alloc(4096, SPACE);
    for (size_t i = 0; i < SPACE; i++) out[i] = (char)(i * 2654435761u >> 13 | 1);
    memset(in, 0, SPACE);
}
