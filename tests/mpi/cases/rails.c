/* Traffic round a ring, while rank 0 cuts and mends two rails in turn. `$RAIL_SWITCH RAIL down` and `up` do
 * that; without it, the rails are the verbs model's adapters. */
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"

#ifdef WITH_VERBS_MODEL
#include <verbs-model/control.h>
#endif

enum { RING_WORDS = 1 << 17 };

struct ring {
    uint64_t *out, *in, *exposed;
    MPI_Win window;
    uint64_t round;
    double longest;
};

static void switch_rail(long rail, int cut) {
#ifdef WITH_VERBS_MODEL
    for (int node = 0; node < ranks && verbs_model_find(); node++) {
        verbs_model_find()->drop_packets(verbs_model_adapter(node, (int)rail), VERBS_MODEL_FABRIC, cut);
        verbs_model_find()->drop_packets(VERBS_MODEL_FABRIC, verbs_model_adapter(node, (int)rail), cut);
    }
    if (verbs_model_find()) return;
#endif
    char command[64];
    snprintf(command, sizeof command, "sh -c \"$RAIL_SWITCH\" sh %ld %s", rail, cut ? "down" : "up");
    REQUIRE(system(command) == 0);
}

/* A rail that is to be cut, or -1, is cut while the round's message is under way. */
static void go_round(struct ring* ring, long rail) {
    const int next = (rank + 1) % ranks, last = (rank + ranks - 1) % ranks;
    const uint64_t seed = ++ring->round * (uint64_t)ranks;
    MPI_Request requests[2];
    fill(ring->out, RING_WORDS, seed + (uint64_t)rank);
    MPI_Irecv(ring->in, RING_WORDS, MPI_UINT64_T, last, 0, WORLD, &requests[0]);
    MPI_Isend(ring->out, RING_WORDS, MPI_UINT64_T, next, 0, WORLD, &requests[1]);
    if (rank == 0 && rail >= 0) switch_rail(rail, 1);
    const double start = MPI_Wtime();
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check(ring->in, RING_WORDS, seed + (uint64_t)last);
    MPI_Win_fence(0, ring->window);
    MPI_Put(ring->out, RING_WORDS, MPI_UINT64_T, next, 0, RING_WORDS, MPI_UINT64_T, ring->window);
    MPI_Win_fence(0, ring->window);
    check(ring->exposed, RING_WORDS, seed + (uint64_t)last);
    if (MPI_Wtime() - start > ring->longest) ring->longest = MPI_Wtime() - start;
}

static void go_round_for(struct ring* ring, double seconds) {
    const double end = MPI_Wtime() + seconds;
    for (int rounds = 0, goes_on = 1; goes_on; rounds++) {
        go_round(ring, -1);
        goes_on = rounds < 4 || MPI_Wtime() < end;
        MPI_Bcast(&goes_on, 1, MPI_INT, 0, WORLD);
    }
}

void rails(long cuts) {
    struct ring ring = {
        new_words(RING_WORDS), new_words(RING_WORDS), new_words(RING_WORDS), MPI_WIN_NULL, 0, 0};
    MPI_Win_create(ring.exposed, RING_WORDS * sizeof(uint64_t), sizeof(uint64_t), MPI_INFO_NULL, WORLD,
                   &ring.window);
    for (long cut = 0; cut < cuts; cut++) {
        go_round_for(&ring, cut == 0 ? 0.3 : 1);
        go_round(&ring, cut % 2);
        go_round_for(&ring, 0);
        if (rank == 0) switch_rail(cut % 2, 0);
    }
    report_largest("longest_round_ms", (long)(ring.longest * 1000));
    MPI_Win_free(&ring.window);
    free(ring.out), free(ring.in), free(ring.exposed);
}
