/* MPI's two-sided rules. Rank 0 sends and rank 1 receives. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

static void require_envelope(MPI_Status* status, int tag, int words) {
    int count = 0;
    MPI_Get_count(status, MPI_UINT64_T, &count);
    REQUIRE(status->MPI_SOURCE == 0 && status->MPI_TAG == tag && count == words);
}

static int was_cancelled(MPI_Request* request) {
    MPI_Status status;
    int cancelled = 0;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

enum { PROBED, CLAIMED, SYNCHRONOUS, STRIDED, TOO_LONG, CONTESTED, NEVER_SENT };

static void send_each_kind(MPI_Comm pair, uint64_t* data, int words) {
    for (int tag = PROBED; tag < NEVER_SENT; tag++) {
        fill(data, words, tag);
        (tag == SYNCHRONOUS ? MPI_Ssend : MPI_Send)(data, words, MPI_UINT64_T, 1, tag, pair);
    }
}

static void receive_each_kind(MPI_Comm pair, uint64_t* data, int words) {
    MPI_Status status;
    MPI_Request request;
    int found = 0;
    MPI_Iprobe(0, NEVER_SENT, pair, &found, &status);
    REQUIRE(!found);
    MPI_Irecv(data, words, MPI_UINT64_T, 0, NEVER_SENT, pair, &request);
    REQUIRE(was_cancelled(&request));

    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &status);
    require_envelope(&status, PROBED, words);
    REQUIRE(MPI_Recv(data, words, MPI_UINT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &status) == MPI_SUCCESS);
    require_envelope(&status, PROBED, words);
    check(data, words, PROBED);

    MPI_Message message;
    MPI_Mprobe(0, CLAIMED, pair, &message, &status);
    require_envelope(&status, CLAIMED, words);
    MPI_Iprobe(0, CLAIMED, pair, &found, &status);
    REQUIRE(!found);
    MPI_Mrecv(data, words, MPI_UINT64_T, &message, &status);
    check(data, words, CLAIMED);

    MPI_Recv(data, words, MPI_UINT64_T, 0, SYNCHRONOUS, pair, &status);
    check(data, words, SYNCHRONOUS);

    MPI_Datatype every_other;
    MPI_Type_vector(words, 1, 2, MPI_UINT64_T, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Recv(data, 1, every_other, 0, STRIDED, pair, &status);
    MPI_Type_free(&every_other);
    for (int i = 0; i < words; i++) data[i] = data[2 * i];
    check(data, words, STRIDED);

    int kind = MPI_SUCCESS;
    data[words - 1] = 0;
    MPI_Error_class(MPI_Recv(data, words - 1, MPI_UINT64_T, 0, TOO_LONG, pair, &status), &kind);
    REQUIRE(kind == MPI_ERR_TRUNCATE && data[words - 1] == 0);

    /* A cancel that races with the message either fails, or leaves the message for the next receive. */
    MPI_Probe(0, CONTESTED, pair, &status);
    MPI_Irecv(data, words, MPI_UINT64_T, 0, CONTESTED, pair, &request);
    if (was_cancelled(&request)) MPI_Recv(data, words, MPI_UINT64_T, 0, CONTESTED, pair, &status);
    check(data, words, CONTESTED);
}

void matching(long words) {
    MPI_Comm pair;
    MPI_Comm_dup(WORLD, &pair);
    MPI_Comm_set_errhandler(pair, MPI_ERRORS_RETURN);
    uint64_t* data = new_words(2 * words);
    for (long size = 2; size <= words; size *= 6) {
        if (rank == 0) send_each_kind(pair, data, size);
        if (rank == 1) receive_each_kind(pair, data, size);
    }
    free(data);
    MPI_Comm_free(&pair);
}

/* Rank 0 holds a receive from each of the others while they finish, and cancels them later. */
void outlive(long milliseconds) {
    if (rank != 0) return;
    MPI_Request requests[ranks];
    for (int from = 1; from < ranks; from++) MPI_Irecv(NULL, 0, MPI_BYTE, from, 0, WORLD, &requests[from]);
    for (const double end = MPI_Wtime() + milliseconds / 1e3; MPI_Wtime() < end; usleep(1000)) {
        int index = 0, done = 0;
        MPI_Testany(ranks - 1, requests + 1, &index, &done, MPI_STATUS_IGNORE);
        REQUIRE(!done);
    }
    for (int from = 1; from < ranks; from++) REQUIRE(was_cancelled(&requests[from]));
}

struct lane {
    pthread_t thread;
    int tag;
    long rounds;
};

static void* run_lane(void* argument) {
    enum { LONGEST = 20000 };
    const struct lane* lane = argument;
    const int to = (rank + 1) % ranks, from = (rank + ranks - 1) % ranks;
    uint64_t *out = new_words(LONGEST), *in = new_words(LONGEST);
    for (long round = 0; round < lane->rounds; round++) {
        const int words = (const int[]){1, 40, 1500, 3, LONGEST}[round % 5];
        const long seed = (round * 100 + lane->tag) * ranks;
        fill(out, words, seed + rank);
        MPI_Sendrecv(out, words, MPI_UINT64_T, to, lane->tag, in, words, MPI_UINT64_T, from, lane->tag, WORLD,
                     MPI_STATUS_IGNORE);
        check(in, words, seed + from);
    }
    free(out);
    free(in);
    return NULL;
}

/* Four threads of each rank pass messages round a ring, on one communicator. It must be the first case. */
void threads(long rounds) {
    enum { LANES = 4 };
    int level = 0;
    MPI_Query_thread(&level);
    REQUIRE(level == MPI_THREAD_MULTIPLE);
    struct lane lanes[LANES];
    for (int i = 0; i < LANES; i++) {
        lanes[i] = (struct lane){.tag = i, .rounds = rounds};
        REQUIRE(pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]) == 0);
    }
    for (int i = 0; i < LANES; i++) pthread_join(lanes[i].thread, NULL);
}

/* Each rank claims the message of the one before, and receives it into every `stride`th word. */
static void pass_claimed(long words, int stride, int synchronous) {
    const int from = (rank + ranks - 1) % ranks;
    uint64_t *out = new_words(words), *in = new_words(words * stride);
    MPI_Datatype spread;
    MPI_Request send;
    MPI_Message message;
    MPI_Type_vector(words, 1, stride, MPI_UINT64_T, &spread);
    MPI_Type_commit(&spread);
    fill(out, words, rank);
    (synchronous ? MPI_Issend : MPI_Isend)(out, words, MPI_UINT64_T, (rank + 1) % ranks, 0, WORLD, &send);
    MPI_Mprobe(from, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 1, spread, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    for (long i = 0; i < words; i++) in[i] = in[i * stride];
    check(in, words, from);
    MPI_Type_free(&spread);
    free(out);
    free(in);
}

void claim_strided(long words) { pass_claimed(words, 3, 0); }
void claim_synchronous(long words) { pass_claimed(words, 1, 1); }

/* Either the send is cancelled or its message arrives. */
void cancel_send(long words) {
    uint64_t *out = new_words(words), *in = new_words(words);
    MPI_Request send, receive;
    fill(out, words, rank);
    MPI_Issend(out, words, MPI_UINT64_T, rank, 0, WORLD, &send);
    MPI_Cancel(&send);
    MPI_Irecv(in, words, MPI_UINT64_T, rank, 0, WORLD, &receive);
    MPI_Status status;
    int cancelled = 0;
    MPI_Wait(&send, &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (cancelled) {
        REQUIRE(was_cancelled(&receive));
    } else {
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        check(in, words, rank);
    }
    free(out);
    free(in);
}
