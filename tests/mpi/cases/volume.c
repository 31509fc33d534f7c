#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

/* Alltoallv with uneven and empty blocks, about `mebibytes` sent by each rank. */
void transpose(long mebibytes) {
    const int unit = (mebibytes << 17) / ranks / 2;
    int sent = 0, received = 0, out_counts[ranks], out_at[ranks], in_counts[ranks], in_at[ranks];
    for (int other = 0; other < ranks; other++) {
        out_at[other] = sent, in_at[other] = received;
        sent += out_counts[other] = unit * ((rank + 2 * other) % 5);
        received += in_counts[other] = unit * ((other + 2 * rank) % 5);
    }
    uint64_t *out = new_words(sent), *in = new_words(received);
    for (int other = 0; other < ranks; other++)
        fill(out + out_at[other], out_counts[other], rank * ranks + other);
    MPI_Alltoallv(out, out_counts, out_at, MPI_UINT64_T, in, in_counts, in_at, MPI_UINT64_T, WORLD);
    for (int other = 0; other < ranks; other++)
        check(in + in_at[other], in_counts[other], other * ranks + rank);
    free(out);
    free(in);
}

/* One message, from rank 0 to rank 1. */
void huge(long mebibytes) {
    if (rank > 1) return;
    const int words = (mebibytes << 17) + 3;
    uint64_t* data = new_words(words);
    if (rank == 0) {
        fill(data, words, 7);
        MPI_Send(data, words, MPI_UINT64_T, 1, 0, WORLD);
    } else {
        MPI_Recv(data, words, MPI_UINT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE);
        check(data, words, 7);
    }
    free(data);
}

/* 2^exponent + 8 bytes of doubles go from rank 0 to rank 1 by a send, and come back by Alltoallv. */
void past_power(long exponent) {
    REQUIRE(ranks == 2);
    const int words = (1L << (exponent - 3)) + 1;
    uint64_t* data = new_words(words);
    if (rank == 0) {
        fill(data, words, 1);
        MPI_Send(data, words, MPI_DOUBLE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        int count = 0;
        MPI_Recv(data, words, MPI_DOUBLE, 0, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &count);
        REQUIRE(count == words);
        check(data, words, 1);
        fill(data, words, 2);
    }
    const int out_counts[2] = {rank == 1 ? words : 0, 0}, in_counts[2] = {0, rank == 0 ? words : 0};
    const int at[2] = {0};
    uint64_t nothing = 0;
    MPI_Alltoallv(rank == 1 ? data : &nothing, out_counts, at, MPI_DOUBLE, rank == 0 ? data : &nothing,
                  in_counts, at, MPI_DOUBLE, WORLD);
    check(data, words, 2);
    free(data);
}

static void report_growth(long before) {
    const long growth = kibibytes("status", "VmHWM:") - before;
    report_largest("root_growth_KiB", rank == 0 ? growth : 0);
    report_largest("sender_growth_KiB", rank == 0 ? 0 : growth);
}

/* Rank 0 first waits for each sender's last message, so all the others arrive unexpected.
 * A transport that stops the senders deadlocks; one that buffers everything swells. */
static void bury(long messages, int words) {
    uint64_t* data = new_words(words);
    MPI_Request* requests = calloc(messages, sizeof(MPI_Request));
    fill(data, words, rank);
    const long before = kibibytes("status", "VmRSS:");
    if (rank != 0) {
        for (long i = 0; i < messages; i++) MPI_Isend(data, words, MPI_UINT64_T, 0, 1, WORLD, &requests[i]);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 2, WORLD);
        MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    } else {
        for (int from = 1; from < ranks; from++)
            MPI_Recv(NULL, 0, MPI_BYTE, from, 2, WORLD, MPI_STATUS_IGNORE);
        for (long i = 0; i < messages * (ranks - 1); i++) {
            MPI_Status status;
            MPI_Recv(data, words, MPI_UINT64_T, MPI_ANY_SOURCE, 1, WORLD, &status);
            check(data, words, status.MPI_SOURCE);
        }
    }
    report_growth(before);
    free(requests);
    free(data);
}

void flood(long messages) { bury(messages, 512); }
void last_first(long messages) { bury(messages, 1); }

/* Rank 1 sends as fast as it can, and rank 0 often stops to do something else. */
void outrun(long messages) {
    REQUIRE(ranks == 2);
    const long before = kibibytes("status", "VmRSS:");
    for (long i = 0, value = 0; i < messages; i++) {
        if (rank == 1) {
            MPI_Send(&i, 1, MPI_LONG, 0, 0, WORLD);
            continue;
        }
        if (i % (messages / 10) == 0) usleep(100000);
        MPI_Recv(&value, 1, MPI_LONG, 1, 0, WORLD, MPI_STATUS_IGNORE);
        REQUIRE(value == i);
    }
    report_growth(before);
}

/* The same address gets new pages between transfers: a stale registration moves old data. */
void remap(long rounds) {
    enum { WORDS = 1 << 17, BYTES = 8 * WORDS, ACCESS = PROT_READ | PROT_WRITE };
    uint64_t* data = mmap(NULL, BYTES, ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long round = 0; rank < 2 && round < rounds; round++) {
        if (rank == round % 2) {
            fill(data, WORDS, round);
            MPI_Send(data, WORDS, MPI_UINT64_T, !rank, 0, WORLD);
        } else {
            MPI_Recv(data, WORDS, MPI_UINT64_T, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            check(data, WORDS, round);
        }
        if (round % 3) {
            REQUIRE(mmap(data, BYTES, ACCESS, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == data);
        } else {
            REQUIRE(madvise(data, BYTES, MADV_DONTNEED) == 0);
        }
    }
    munmap(data, BYTES);
}
