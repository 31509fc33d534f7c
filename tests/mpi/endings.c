/* "endings HOW": two ranks end in another way than by MPI_Finalize in main. With "handler" or "children" the
 * job ends well. With "thread" or "signal", rank 0 calls exit(7) in the midst of traffic. With "unmet" it
 * dies before any, while the other receives from it, or with "unmet-probed" probes. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEFT = 7, BYTES = 1 << 20 };

static int other;

static int trade(void) {
    static char out[BYTES], in[BYTES];
    return MPI_Sendrecv(out, BYTES, MPI_CHAR, other, 1, in, BYTES, MPI_CHAR, other, 1, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE);
}

/* A failure's sentence is kept for its thread, whose storage exit() takes down first. */
static void fail_a_receive(void) {
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_CHAR, other, 2, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void finalize_late(void) {
    fail_a_receive();
    trade();
    MPI_Finalize();
}

static void* await_word(void* unused) {
    MPI_Recv(NULL, 0, MPI_CHAR, other, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static int fork_children(void) {
    pthread_t waiter;
    pthread_create(&waiter, NULL, await_word, NULL);
    for (int child = 0; child < 3; child++) {
        int status = 0;
        if (fork() == 0) exit(LEFT);
        if (wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != LEFT) return 1;
    }
    trade();
    MPI_Send(NULL, 0, MPI_CHAR, other, 3, MPI_COMM_WORLD);
    pthread_join(waiter, NULL);
    return MPI_Finalize();
}

static void leave(int signal) {
    (void)signal;
    exit(LEFT); /* NOLINT(bugprone-signal-handler): programs do, and this one is to be like them */
}

static void* leave_soon(void* unused) {
    usleep(50000);
    leave(0);
    return unused;
}

static int die_unmet(int rank, int is_probed) {
    if (rank == 0) _exit(LEFT);
    while (access("dead", F_OK) != 0) usleep(1000);
    if (is_probed) return MPI_Probe(0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Recv(NULL, 0, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
    const char* how = argc > 1 ? argv[1] : "";
    int provided = 0, rank = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    if (strncmp(how, "unmet", 5) == 0) return die_unmet(rank, strcmp(how, "unmet") != 0);
    trade();
    if (strcmp(how, "children") == 0) return fork_children();
    if (strcmp(how, "handler") == 0) {
        fail_a_receive();
        return atexit(finalize_late);
    }

    pthread_t watchdog;
    if (rank == 0 && strcmp(how, "thread") == 0) pthread_create(&watchdog, NULL, leave_soon, NULL);
    if (rank == 0 && strcmp(how, "signal") == 0) {
        signal(SIGALRM, leave);
        ualarm(50000, 0);
    }
    /* An abort would have the launcher kill whoever is to note rank 0's status. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    while (trade() == MPI_SUCCESS) continue;
    return pause();
}
