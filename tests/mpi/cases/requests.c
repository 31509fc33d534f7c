/* Every way to send and to receive. Each rank sends to the next. */
#include <stdlib.h>

#include "cases.h"

static int next_rank(void) { return (rank + 1) % ranks; }
static int previous_rank(void) { return (rank + ranks - 1) % ranks; }

/* Blocks of `block` words with as many between them, or no gaps if it is 0. */
struct spread {
    long words, block;
    uint64_t* memory;
    MPI_Datatype type;
};

static struct spread new_spread(long words, long block) {
    struct spread spread = {words, block ? block : words, new_words(2 * words), MPI_DATATYPE_NULL};
    MPI_Type_vector(words / spread.block, spread.block, 2 * spread.block, MPI_UINT64_T, &spread.type);
    MPI_Type_commit(&spread.type);
    return spread;
}

static uint64_t* word_of(struct spread spread, long i) {
    return &spread.memory[i / spread.block * 2 * spread.block + i % spread.block];
}

static void fill_spread(struct spread spread, uint64_t seed) {
    for (long i = 0; i < spread.words; i++) *word_of(spread, i) = seed + i;
}

static void check_spread(struct spread spread, long words, uint64_t seed) {
    const uint64_t untouched = 0xeeeeeeeeeeeeeeee;
    for (long i = 0; i < words; i++) REQUIRE(*word_of(spread, i) == seed + i);
    for (long i = 0; i < spread.words; i++) REQUIRE(word_of(spread, i)[spread.block] == untouched);
}

static void free_spread(struct spread spread) {
    if (spread.type != MPI_DATATYPE_NULL) MPI_Type_free(&spread.type);
    free(spread.memory);
}

typedef int blocking_send(const void*, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

/* The receive is posted first, as a ready send needs. */
static void send_in_each_mode(struct spread out, struct spread in) {
    blocking_send* const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    request_send* const immediate[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    request_send* const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Request receive, repeated, once = MPI_REQUEST_NULL;
    MPI_Recv_init(in.memory, 1, in.type, previous_rank(), MPI_ANY_TAG, WORLD, &receive);
    for (int mode = 0; mode < 4; mode++) {
        persistent[mode](out.memory, 1, out.type, next_rank(), mode, WORLD, &repeated);
        for (int way = 0; way < 4; way++) {
            const uint64_t seed = (uint64_t)(4 * mode + way) << 32;
            MPI_Status status;
            int words = 0;
            fill_spread(out, seed + rank);
            MPI_Start(&receive);
            MPI_Barrier(WORLD);
            if (way == 0) blocking[mode](out.memory, 1, out.type, next_rank(), mode, WORLD);
            if (way == 1) immediate[mode](out.memory, 1, out.type, next_rank(), mode, WORLD, &once);
            if (way >= 2) MPI_Start(&repeated);
            MPI_Wait(way == 1 ? &once : &repeated, MPI_STATUS_IGNORE);
            MPI_Wait(&receive, &status);
            MPI_Get_elements(&status, in.type, &words);
            REQUIRE(status.MPI_SOURCE == previous_rank() && status.MPI_TAG == mode && words == out.words);
            check_spread(in, out.words, seed + previous_rank());
        }
        MPI_Request_free(&repeated);
    }
    MPI_Request_free(&receive);
}

/* Small, eager and large; whole, in single words and in long blocks; and into a buffer twice as long. */
void send_modes(long words) {
    const long longest = words - words % 2048, sizes[] = {4, 512, longest};
    int room = 4 * (longest * sizeof(uint64_t) + MPI_BSEND_OVERHEAD);
    void* attached = malloc(room);
    MPI_Buffer_attach(attached, room);
    for (int size = 0; size < 3; size++) {
        const long blocks[] = {0, 1, size == 2 ? 1024 : 2};
        for (int shape = 0; shape < 3; shape++) {
            const struct spread out = new_spread(sizes[size], blocks[shape]);
            const struct spread in = new_spread(2 * sizes[size], blocks[(shape + size) % 3]);
            send_in_each_mode(out, in);
            free_spread(out);
            free_spread(in);
        }
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
}

/* The program frees the request, the type and the communicator while a message is under way or claimed. */
void abandon(long words) {
    struct spread out = new_spread(words, 1), in = new_spread(words, 1), claimed = new_spread(words, 0);
    MPI_Comm own;
    MPI_Request request;
    MPI_Message message;
    MPI_Comm_dup(WORLD, &own);
    fill_spread(out, rank);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Isend(out.memory, 1, out.type, next_rank(), tag, own, &request);
        MPI_Request_free(&request);
    }
    MPI_Mprobe(previous_rank(), 1, own, &message, MPI_STATUS_IGNORE);
    MPI_Irecv(in.memory, 1, in.type, MPI_ANY_SOURCE, 0, own, &request);
    MPI_Type_free(&out.type);
    MPI_Type_free(&in.type);
    MPI_Comm_free(&own);
    MPI_Mrecv(claimed.memory, 1, claimed.type, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_spread(in, words, previous_rank());
    check_spread(claimed, words, previous_rank());
    MPI_Barrier(WORLD);
    free_spread(out);
    free_spread(in);
    free_spread(claimed);
}

/* The attached buffer holds one message, and is used again as soon as that is known to have arrived. */
void tight_buffer(long rounds) {
    enum { WORDS = 50000 };
    int room = WORDS * sizeof(uint64_t) + MPI_BSEND_OVERHEAD;
    void* attached = malloc(room);
    uint64_t* data = new_words(WORDS);
    MPI_Buffer_attach(attached, room);
    for (long round = 0; round < rounds; round++) {
        fill(data, WORDS, round);
        MPI_Bsend(data, WORDS, MPI_UINT64_T, next_rank(), 0, WORLD);
        MPI_Recv(data, WORDS, MPI_UINT64_T, previous_rank(), 0, WORLD, MPI_STATUS_IGNORE);
        check(data, WORDS, round);
        MPI_Barrier(WORLD);
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
    free(data);
}

/* A receive for anything takes nothing of collectives or of other communicators. Between two groups, the
 * source is a rank of the other. */
void wildcards(long rounds) {
    MPI_Comm half, across;
    int *largest_tag = NULL, found = 0, own = 0, others = 0;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest_tag, &found);
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &own);
    MPI_Intercomm_create(half, 0, WORLD, ranks - 1 - (ranks + rank) % 2, 0, &across);
    MPI_Comm_remote_size(across, &others);
    REQUIRE(2 * others == ranks);
    for (long round = 0; round < rounds; round++) {
        MPI_Request request;
        MPI_Status status;
        long sum = 0, got = 0;
        MPI_Irecv(&got, 1, MPI_LONG, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Allreduce(&round, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
        MPI_Sendrecv_replace(&sum, 1, MPI_LONG, (own + 1) % others, 0, MPI_ANY_SOURCE, 0, across, &status);
        REQUIRE(sum == round * ranks && status.MPI_SOURCE == (own + others - 1) % others);
        MPI_Send(&round, 1, MPI_LONG, next_rank(), *largest_tag, WORLD);
        MPI_Wait(&request, &status);
        REQUIRE(got == round && status.MPI_SOURCE == previous_rank() && status.MPI_TAG == *largest_tag);
    }
    MPI_Comm_free(&across);
    MPI_Comm_free(&half);
}

void partitions(long words) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    enum { PARTS = 8 };
    uint64_t *out = new_words(PARTS * words), *in = new_words(PARTS * words);
    MPI_Request requests[2];
    MPI_Psend_init(out, PARTS, words, MPI_UINT64_T, next_rank(), 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, PARTS, words, MPI_UINT64_T, previous_rank(), 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 3; round++) {
        fill(out, PARTS * words, round + rank);
        MPI_Startall(2, requests);
        for (int part = PARTS; part-- > 0;) MPI_Pready(part, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        check(in, PARTS * words, round + previous_rank());
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(out);
    free(in);
#else
    (void)words;
    give_up(__FILE__, __LINE__, "this library has partitioned requests");
#endif
}

/* So many receives, and then as many sends. */
void post_many(long receives) {
    MPI_Request* requests = calloc(receives, sizeof(MPI_Request));
    for (long i = 0; i < receives; i++) MPI_Irecv(NULL, 0, MPI_BYTE, previous_rank(), 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (long i = 0; i < receives; i++) MPI_Send(NULL, 0, MPI_BYTE, next_rank(), 0, WORLD);
    MPI_Waitall(receives, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

/* One wait for requests of every kind, among which a receive is cancelled and, in odd rounds, one is too
 * short. */
void wait_for_a_mix(long rounds) {
    enum { PLAIN, SEND, CANCELLED, SHORT, NONE, PERSISTENT, LAST, KINDS };
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (long round = 0; round < rounds; round++) {
        const long sent[2] = {round, round};
        long got[KINDS] = {0};
        MPI_Request requests[KINDS];
        MPI_Status statuses[KINDS];
        for (int kind = 0; kind < KINDS; kind++) {
            statuses[kind].MPI_ERROR = MPI_ERR_OTHER;
            requests[kind] = MPI_REQUEST_NULL;
            if (kind == SEND || kind == NONE) continue;
            (kind == PERSISTENT ? MPI_Recv_init : MPI_Irecv)(&got[kind], 1, MPI_LONG, previous_rank(), kind,
                                                             comm, &requests[kind]);
        }
        MPI_Start(&requests[PERSISTENT]);
        MPI_Cancel(&requests[CANCELLED]);
        MPI_Send(sent, 1, MPI_LONG, next_rank(), LAST, comm);
        MPI_Send(sent, 1, MPI_LONG, next_rank(), PERSISTENT, comm);
        MPI_Isend(sent, 1, MPI_LONG, next_rank(), PLAIN, comm, &requests[SEND]);
        MPI_Send(sent, 1 + (int)(round % 2), MPI_LONG, next_rank(), SHORT, comm);

        REQUIRE(MPI_Waitall(KINDS, requests, statuses) == (round % 2 ? MPI_ERR_IN_STATUS : MPI_SUCCESS));
        int cancelled = 0, count = 0;
        MPI_Test_cancelled(&statuses[CANCELLED], &cancelled);
        REQUIRE(cancelled && requests[PLAIN] == MPI_REQUEST_NULL && requests[SEND] == MPI_REQUEST_NULL);
        REQUIRE(round % 2 == 0 ||
                (statuses[PLAIN].MPI_ERROR == MPI_SUCCESS && statuses[SHORT].MPI_ERROR == MPI_ERR_TRUNCATE));
        for (int kind = 0; kind < KINDS; kind++) {
            if (kind != PLAIN && kind != PERSISTENT && kind != LAST) continue;
            MPI_Get_count(&statuses[kind], MPI_LONG, &count);
            MPI_Test_cancelled(&statuses[kind], &cancelled);
            REQUIRE(got[kind] == round && count == 1 && !cancelled && statuses[kind].MPI_TAG == kind);
        }
        MPI_Request_free(&requests[PERSISTENT]);
    }
    MPI_Comm_free(&comm);
}

/* The pending one reuses a request that had failed. */
void fail_beside_a_pending_receive(long rounds) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (long round = 0; round < rounds; round++) {
        const long sent[2] = {round, round};
        long got[2] = {-1, -1};
        int index = 0;
        MPI_Request requests[2];
        const int failing = (int)(round / 2 % 2), pending = !failing;
        for (int tag = 0; tag < 2; tag++)
            MPI_Irecv(&got[tag], 1, MPI_LONG, previous_rank(), tag, comm, &requests[tag]);
        MPI_Send(sent, 2, MPI_LONG, next_rank(), failing, comm);
        if (round / 4 % 2 == 0) {
            REQUIRE(MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE) != MPI_SUCCESS && index == failing);
        } else {
            MPI_Status statuses[2];
            REQUIRE(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
            REQUIRE(statuses[failing].MPI_ERROR == MPI_ERR_TRUNCATE &&
                    statuses[pending].MPI_ERROR == MPI_ERR_PENDING);
        }
        REQUIRE(requests[pending] != MPI_REQUEST_NULL);
        MPI_Barrier(comm);
        MPI_Send(sent, 1, MPI_LONG, next_rank(), pending, comm);
        REQUIRE(MPI_Wait(&requests[pending], MPI_STATUS_IGNORE) == MPI_SUCCESS && got[pending] == round);
        MPI_Barrier(comm);
    }
    MPI_Comm_free(&comm);
}
