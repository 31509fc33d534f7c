/* Communicators beyond the world: those of sessions, and those to programs that are spawned and connected. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

enum { GROUP_WORDS = 30000 };

/* Round a ring, and then into the next rank's window. */
static void use_communicator(MPI_Comm comm, uint64_t seed) {
    uint64_t *data = new_words(GROUP_WORDS), *exposed = NULL;
    int own = 0, size = 0;
    MPI_Win window;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    const int next = (own + 1) % size, before = (own + size - 1) % size;
    fill(data, GROUP_WORDS, seed + own);
    MPI_Sendrecv_replace(data, GROUP_WORDS, MPI_UINT64_T, next, 0, before, 0, comm, MPI_STATUS_IGNORE);
    check(data, GROUP_WORDS, seed + before);
    MPI_Win_allocate(GROUP_WORDS * sizeof *data, 1, MPI_INFO_NULL, comm, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(data, GROUP_WORDS, MPI_UINT64_T, next, 0, GROUP_WORDS, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    check(exposed, GROUP_WORDS, seed + (before + size - 1) % size);
    MPI_Win_fence(0, window);
    MPI_Accumulate(data, GROUP_WORDS, MPI_UINT64_T, next, 0, GROUP_WORDS, MPI_UINT64_T, MPI_BXOR, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < GROUP_WORDS; i++) REQUIRE(exposed[i] == 0);
    MPI_Win_free(&window);
    free(data);
}

/* Rank 0 holds a communicator more than the others, so its own numbers for the rest differ from theirs. A
 * message on each is taken in the opposite order. */
void session(long rounds) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Session own;
    MPI_Group all, alone;
    MPI_Comm extra = MPI_COMM_NULL, comms[rounds];
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
    MPI_Group_from_session_pset(own, "mpi://WORLD", &all);
    MPI_Group_from_session_pset(own, "mpi://SELF", &alone);
    MPI_Group_rank(all, &rank);
    MPI_Group_size(all, &ranks);
    if (rank == 0) MPI_Comm_create_from_group(alone, "extra", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &extra);
    for (long round = 0; round < rounds; round++) {
        char name[32];
        snprintf(name, sizeof name, "round %ld", round);
        MPI_Comm_create_from_group(all, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[round]);
        MPI_Send(&round, 1, MPI_LONG, (rank + 1) % ranks, 1, comms[round]);
    }
    for (long round = rounds, got = -1; round-- > 0;) {
        MPI_Recv(&got, 1, MPI_LONG, MPI_ANY_SOURCE, 1, comms[round], MPI_STATUS_IGNORE);
        REQUIRE(got == round);
        use_communicator(comms[round], round);
        MPI_Comm_free(&comms[round]);
    }
    if (rank == 0) MPI_Comm_free(&extra);
    MPI_Group_free(&alone);
    MPI_Group_free(&all);
    MPI_Session_finalize(&own);
#else
    (void)rounds;
    give_up(__FILE__, __LINE__, "this library has sessions");
#endif
}

static void use_and_disconnect(MPI_Comm* across, int is_child) {
    MPI_Comm merged;
    MPI_Intercomm_merge(*across, is_child, &merged);
    use_communicator(merged, 7);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(across);
}

/* The two programs part, and then meet again at a port. */
static void meet_twice(MPI_Comm across, int is_child) {
    char port[MPI_MAX_PORT_NAME] = "";
    if (!is_child && rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, is_child ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, across);
    use_and_disconnect(&across, is_child);
    (is_child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, WORLD, &across);
    use_and_disconnect(&across, is_child);
}

void spawn(long children) {
    MPI_Comm across;
    MPI_Comm_spawn(program, (char*[]){"spawned", NULL}, children, MPI_INFO_NULL, 0, WORLD, &across,
                   MPI_ERRCODES_IGNORE);
    meet_twice(across, 0);
}

void spawned(long unused) {
    MPI_Comm across;
    (void)unused;
    MPI_Comm_get_parent(&across);
    meet_twice(across, 1);
}

/* The child ends with no word, before it has acknowledged the last message, but after they have parted. */
void lose_child(long milliseconds) {
    MPI_Comm across;
    int found = 0;
    MPI_Comm_get_parent(&across);
    if (across != MPI_COMM_NULL) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, across, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&across);
        _exit(0);
    }
    MPI_Comm_spawn(program, (char*[]){"lose-child", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &across,
                   MPI_ERRCODES_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, across);
    MPI_Comm_disconnect(&across);
    for (; milliseconds-- > 0; usleep(1000)) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    REQUIRE(!found);
}
