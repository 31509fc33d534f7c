#include <dirent.h>
#include <stdlib.h>

#include "cases.h"

#ifdef WITH_VERBS_MODEL
#include <verbs-model/control.h>
#endif

static long open_files(void) {
    long count = -3; /* ".", ".." and the folder itself */
    DIR* folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* As the kernel and the verbs model count them. */
static void report_resources(void) {
    MPI_Barrier(WORLD);
    const long memory = kibibytes("smaps_rollup", "Pss_Anon:") + kibibytes("smaps_rollup", "Pss_Shmem:");
    const long pinned = kibibytes("status", "VmPin:"), files = open_files();
    report_largest("memory_KiB", memory);
    report_largest("pinned_KiB", pinned);
    report_largest("open_files", files);
#ifdef WITH_VERBS_MODEL
    const struct verbs_model* model = verbs_model_find();
    if (model) report_largest("peak_queue_pairs", model->counts(VERBS_MODEL_PROCESS).qps.peak);
#endif
}

/* Each rank trades small and middling messages with its nearest `reach` ranks on either side. */
void exchange(long reach) {
    enum { WORDS = 1024, ROUNDS = 4 };
    uint64_t out[WORDS], in[WORDS];
    fill(out, WORDS, rank);
    for (int step = 1; step < ranks; step++) {
        if (step > reach && ranks - step > reach) continue;
        const int to = (rank + step) % ranks, from = (rank - step + ranks) % ranks;
        for (int round = 0; round < ROUNDS; round++) {
            const int words = round % 2 ? WORDS : 1;
            fill(in, words, ranks);
            MPI_Sendrecv(out, words, MPI_UINT64_T, to, round, in, words, MPI_UINT64_T, from, round, WORLD,
                         MPI_STATUS_IGNORE);
            check(in, words, from);
        }
    }
    report_resources();
}

/* All pairs at once. MPI_Alltoall might choose an algorithm with few neighbours. */
void alltoall(long words) {
    uint64_t *out = new_words(words * ranks), *in = new_words(words * ranks);
    MPI_Request requests[2 * ranks];
    for (int other = 0; other < ranks; other++) {
        fill(out + other * words, words, rank * ranks + other);
        MPI_Irecv(in + other * words, words, MPI_UINT64_T, other, 0, WORLD, &requests[other]);
        MPI_Isend(out + other * words, words, MPI_UINT64_T, other, 0, WORLD, &requests[ranks + other]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    for (int other = 0; other < ranks; other++) check(in + other * words, words, other * ranks + rank);
    free(out);
    free(in);
    report_resources();
}

void barriers(long rounds) {
    for (long round = 0; round < rounds; round++) MPI_Barrier(WORLD);
}
