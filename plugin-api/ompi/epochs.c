// Fences; post, start, complete and wait; locks and flushes.
#include "peers.h"
#include "window.h"
#include "worker.h"

enum { POSTED, COMPLETED };  // the tags of empty messages on the window's communicator

static bool is_passive(const struct window* window) {
    return window->all != UNLOCKED || __atomic_load_n(&window->locked_ranks, __ATOMIC_RELAXED) > 0;
}

// MPI_Win_lock_all takes a rank's lock at the first access, so that it costs nothing for the others.
bool enter_epoch(struct window* window, int rank) {
    uint8_t* hold = &window->holds[rank];
    if (__atomic_load_n(hold, __ATOMIC_ACQUIRE) != UNLOCKED) return true;
    if (window->all != SHARED) return window->all == UNCHECKED || window->is_fenced || window->targets.list;
    const weir_peer peer = peer_of(window->comm, rank);
    acquire(window, peer, EPOCH_LOCK, SHARED);
    if (__atomic_exchange_n(hold, SHARED, __ATOMIC_ACQ_REL) == SHARED)  // another thread was first
        release(window, peer, EPOCH_LOCK, SHARED, NULL);
    return true;
}

// Lone atomics have been waited for, and have driven progress too, which is all else that a flush is good
// for.
static void finish_accesses(struct window* window, weir_peer peer) {
    const bool is_needless = !opal_using_threads() && window->unsettled > 0 && !window->unflushed;
    settle_accumulates(window);
    if (is_needless) return;
    flush(peer);
    if (!opal_using_threads() && (peer == WEIR_ANY_PEER || peer == window->unflushed)) window->unflushed = 0;
}

// ---- Active targets ----

int osc_fence(int assertions, ompi_win_t* win) {
    struct window* window = window_of(win);
    if (is_passive(window) || window->targets.list) return MPI_ERR_RMA_SYNC;
    finish_accesses(window, WEIR_ANY_PEER);
    window->is_fenced = !(assertions & MPI_MODE_NOSUCCEED);
    return PMPI_Barrier(window->comm);
}

static int find_ranks(ompi_win_t* win, ompi_group_t* group, struct ranks* found) {
    if (found->list) return MPI_ERR_RMA_SYNC;
    const int count = ompi_group_size(group);
    int* list = room_for((count + 1) * sizeof *list);
    for (int member = 0; member < count; ++member) {
        ompi_group_translate_ranks(group, 1, &member, win->w_group, &list[member]);
        if (list[member] == MPI_UNDEFINED) return free(list), MPI_ERR_GROUP;
    }
    *found = (struct ranks){list, count};
    return OMPI_SUCCESS;
}

static void forget_ranks(struct ranks* ranks) {
    free(ranks->list);
    *ranks = (struct ranks){NULL, 0};
}

static void tell_each(struct window* window, struct ranks ranks, int tag) {
    for (int i = 0; i < ranks.count; ++i) PMPI_Send(NULL, 0, MPI_BYTE, ranks.list[i], tag, window->comm);
}

static void hear_each(struct window* window, struct ranks ranks, int tag) {
    for (int i = 0; i < ranks.count; ++i)
        PMPI_Recv(NULL, 0, MPI_BYTE, ranks.list[i], tag, window->comm, MPI_STATUS_IGNORE);
}

int osc_post(ompi_group_t* group, int assertions, ompi_win_t* win) {
    struct window* window = window_of(win);
    const int error = find_ranks(win, group, &window->origins);
    if (!error && !(assertions & MPI_MODE_NOCHECK)) tell_each(window, window->origins, POSTED);
    return error;
}

int osc_start(ompi_group_t* group, int assertions, ompi_win_t* win) {
    struct window* window = window_of(win);
    const int error = is_passive(window) ? MPI_ERR_RMA_SYNC : find_ranks(win, group, &window->targets);
    if (!error && !(assertions & MPI_MODE_NOCHECK)) hear_each(window, window->targets, POSTED);
    return error;
}

int osc_complete(ompi_win_t* win) {
    struct window* window = window_of(win);
    if (!window->targets.list) return MPI_ERR_RMA_SYNC;
    finish_accesses(
        window, window->targets.count == 1 ? peer_of(window->comm, window->targets.list[0]) : WEIR_ANY_PEER);
    tell_each(window, window->targets, COMPLETED);
    forget_ranks(&window->targets);
    return OMPI_SUCCESS;
}

int osc_wait(ompi_win_t* win) {
    struct window* window = window_of(win);
    if (!window->origins.list) return MPI_ERR_RMA_SYNC;
    hear_each(window, window->origins, COMPLETED);
    forget_ranks(&window->origins);
    return OMPI_SUCCESS;
}

int osc_test(ompi_win_t* win, int* ended) {
    struct window* window = window_of(win);
    struct ranks* origins = &window->origins;
    for (*ended = true; origins->count > 0; --origins->count) {
        const struct ranks last = {&origins->list[origins->count - 1], 1};
        PMPI_Iprobe(*last.list, COMPLETED, window->comm, ended, MPI_STATUS_IGNORE);
        if (!*ended) return OMPI_SUCCESS;
        hear_each(window, last, COMPLETED);
    }
    return osc_wait(win);
}

// ---- Passive targets ----

int osc_lock(int type, int rank, int assertions, ompi_win_t* win) {
    struct window* window = window_of(win);
    if (window->all != UNLOCKED || window->holds[rank] != UNLOCKED || window->targets.list)
        return MPI_ERR_RMA_SYNC;
    const enum hold hold = assertions & MPI_MODE_NOCHECK ? UNCHECKED
                           : type == MPI_LOCK_SHARED     ? SHARED
                                                         : EXCLUSIVE;
    if (hold != UNCHECKED) acquire(window, peer_of(window->comm, rank), EPOCH_LOCK, hold);
    window->holds[rank] = hold;
    count_by(&window->locked_ranks, 1);
    return OMPI_SUCCESS;
}

static void drop_hold(struct window* window, int rank) {
    const enum hold hold = window->holds[rank];
    if (hold == UNLOCKED) return;
    window->holds[rank] = UNLOCKED;
    if (hold != UNCHECKED) release(window, peer_of(window->comm, rank), EPOCH_LOCK, hold, NULL);
}

int osc_unlock(int rank, ompi_win_t* win) {
    struct window* window = window_of(win);
    if (window->all != UNLOCKED || window->holds[rank] == UNLOCKED) return MPI_ERR_RMA_SYNC;
    finish_accesses(window, peer_of(window->comm, rank));
    drop_hold(window, rank);
    count_by(&window->locked_ranks, -1);
    return OMPI_SUCCESS;
}

// This rank's own lock is taken at once, for the sake of its loads and stores.
int osc_lock_all(int assertions, ompi_win_t* win) {
    struct window* window = window_of(win);
    if (is_passive(window) || window->targets.list) return MPI_ERR_RMA_SYNC;
    window->all = assertions & MPI_MODE_NOCHECK ? UNCHECKED : SHARED;
    enter_epoch(window, ompi_comm_rank(window->comm));
    return OMPI_SUCCESS;
}

int osc_unlock_all(ompi_win_t* win) {
    struct window* window = window_of(win);
    if (window->all == UNLOCKED) return MPI_ERR_RMA_SYNC;
    finish_accesses(window, WEIR_ANY_PEER);
    for (int rank = 0; rank < ompi_comm_size(window->comm); ++rank) drop_hold(window, rank);
    window->all = UNLOCKED;
    return OMPI_SUCCESS;
}

int osc_flush(int rank, ompi_win_t* win) {
    struct window* window = window_of(win);
    if (!is_passive(window)) return MPI_ERR_RMA_SYNC;
    finish_accesses(window, peer_of(window->comm, rank));
    return OMPI_SUCCESS;
}

int osc_flush_all(ompi_win_t* win) {
    struct window* window = window_of(win);
    if (!is_passive(window)) return MPI_ERR_RMA_SYNC;
    finish_accesses(window, WEIR_ANY_PEER);
    return OMPI_SUCCESS;
}

// A program that spins on its own memory calls this, and it is the quickest way for a put to get in.
int osc_sync(ompi_win_t* win) {
    settle_accumulates(window_of(win));
    opal_progress();
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return OMPI_SUCCESS;
}
