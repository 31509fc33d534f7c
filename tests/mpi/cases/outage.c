/* Two ranks over TCP, in a network namespace of their own. Rank 0 has every segment for weir's address
 * answered with a reset: for so many milliseconds or, given 0, for good. A case returns only if all has
 * arrived. */
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

enum { NUMBER, ANSWER, UNHEEDED };

/* Resets connections and rejects dials. The pause lets what was sent before arrive, and be confirmed. */
static void cut(void) {
    usleep(200000);
    REQUIRE(
        system(
            "nft \"table ip outage { chain in { type filter hook input priority 0; "
            "ip daddr $OUTAGE_ADDRESS meta l4proto tcp tcp flags & (rst | syn) == 0 reject with tcp reset; "
            "ip daddr $OUTAGE_ADDRESS tcp flags & (syn | ack) == syn reject; }; }\"") == 0);
}

static void mend_after(long milliseconds) {
    if (milliseconds == 0) return;
    usleep(milliseconds * 1000);
    REQUIRE(system("nft delete table ip outage") == 0);
}

static void send_number(long number, int to, int tag) { MPI_Send(&number, 1, MPI_LONG, to, tag, WORLD); }

/* A receive from any source waits for no peer, so no loss fails it. */
static void expect_number(long number, int tag) {
    long received = -1;
    MPI_Recv(&received, 1, MPI_LONG, MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
    REQUIRE(received == number);
}

static void send_through_outage(long number, long milliseconds) {
    cut();
    send_number(number, 1, NUMBER);
    mend_after(milliseconds);
}

/* More messages follow the one that meets the outage. */
void outage_midway(long milliseconds) {
    for (long number = 0; number < 5; number++) {
        if (rank == 1) {
            expect_number(number, NUMBER);
        } else if (number == 2) {
            send_through_outage(number, milliseconds);
        } else {
            send_number(number, 1, NUMBER);
        }
    }
}

/* The sender's next call is MPI_Finalize. */
void outage_last(long milliseconds) {
    rank == 0 ? send_through_outage(7, milliseconds) : expect_number(7, NUMBER);
}

/* Both ranks end up waiting for any source. */
void outage_answered(long milliseconds) {
    outage_last(milliseconds);
    rank == 0 ? expect_number(8, ANSWER) : send_number(8, 0, ANSWER);
}

/* The only operation that can fail is one for which nobody waits. */
void outage_unheeded(long milliseconds) {
    MPI_Request unheeded;
    if (rank == 0) MPI_Irecv(NULL, 0, MPI_BYTE, 1, UNHEEDED, WORLD, &unheeded);
    outage_answered(milliseconds);
    if (rank != 0) return;
    MPI_Cancel(&unheeded);
    MPI_Wait(&unheeded, MPI_STATUS_IGNORE);
}

/* Rank 1 has no operation under way, and rank 0 sends only after the outage. */
void outage_probed(long milliseconds) {
    if (rank == 0) {
        cut();
        milliseconds == 0 ? (void)pause() : mend_after(milliseconds);
        send_number(7, 1, NUMBER);
    } else {
        MPI_Probe(0, NUMBER, WORLD, MPI_STATUS_IGNORE);
        expect_number(7, NUMBER);
    }
}

void outage_put(long milliseconds) {
    const long value = 7;
    long* cell = calloc(1, sizeof *cell);
    MPI_Win window;
    MPI_Win_create(cell, sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &window);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Put(cell, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
        MPI_Win_flush(1, window);
        cut();
        MPI_Put(&value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
        mend_after(milliseconds);
        MPI_Win_unlock(1, window);
        send_number(0, 1, NUMBER);
    } else {
        expect_number(0, NUMBER);
    }
    MPI_Win_free(&window);
    REQUIRE(rank == 0 || *cell == value);
    free(cell);
}
