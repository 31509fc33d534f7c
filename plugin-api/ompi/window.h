// A window: a region for its memory and one for its locks, under the same two keys on every rank. Everything
// is done from the origin, so a target need not be inside MPI.
#pragma once

#include <pthread.h>

#include "request.h"

enum hold { UNLOCKED, SHARED, EXCLUSIVE, UNCHECKED /* MPI_MODE_NOCHECK: an epoch with no lock */ };

enum lock_name { EPOCH_LOCK, ACCUMULATE_LOCK, LOCKS };
// The state counts readers in its low bits. The rest show a writer, and count those that are queued.
#define READER_BITS 31
#define WRITER_BITS (~0ull << READER_BITS)
struct lock {
    uint64_t state, tickets, turn;
};

// A rank's part of the window.
struct part {
    uint64_t size, unit;
};

struct ranks {
    int* list;  // NULL outside the epoch
    int count;
};

struct window {
    ompi_osc_base_module_t module;
    MPI_Comm comm;  // its own, for barriers and the messages of active epochs
    uint64_t key;   // of the memory; the next is that of the locks
    weir_region* regions[2];
    struct lock locks[LOCKS];
    void* allocation;

    struct part* parts;  // by rank, or NULL if all are like `own_part`
    struct part own_part;
    uint64_t alignment;  // that every rank's base has, up to 8

    pthread_mutex_t batch_mutex;
    struct batch* batch;  // NULL until the first accumulate
    size_t unsettled;     // accumulates since the last synchronisation

    weir_peer unflushed;  // whose accesses may be incomplete: 0 for nobody's, WEIR_ANY_PEER for several's

    bool is_fenced;
    struct ranks targets, origins;  // of MPI_Win_start, and those of MPI_Win_post that have yet to complete
    uint8_t* holds;                 // an enum hold for each rank
    int locked_ranks;               // by MPI_Win_lock
    enum hold all;                  // by MPI_Win_lock_all
};

static inline struct window* window_of(ompi_win_t* win) { return (struct window*)win->w_osc_module; }

// The other end of one access.
struct target {
    struct window* window;
    weir_peer peer;
    struct data data;
};

// With threads every flush is done, so nothing is noted.
static inline void note_unflushed(const struct target* target) {
    weir_peer* unflushed = &target->window->unflushed;
    if (!opal_using_threads())
        *unflushed = *unflushed && *unflushed != target->peer ? WEIR_ANY_PEER : target->peer;
}

// window.c
int create_window(ompi_win_t* win, void** base, size_t size, int unit, ompi_communicator_t* comm,
                  opal_info_t* hints, int flavor, const ompi_osc_base_module_t* module);
int free_window(ompi_win_t* win);
// Checks the epoch and the bounds.
int find_target(ompi_win_t* win, int rank, ptrdiff_t displacement, int count, ompi_datatype_t* type,
                struct target* target);

// The operations that a request stands for are quiet but for the last. With no request, all are.
static inline weir_options options_for(const weir_request* request) {
    return (weir_options){.size = sizeof(weir_options), .flags = request ? 0 : WEIR_QUIET};
}

static inline weir_request* new_window_request(ompi_win_t* win) {
    weir_request* request = new_request(OMPI_REQUEST_WIN, false);
    request->base.req_mpi_object.win = win;
    activate(request);
    return request;
}

// transfer.c
enum direction { PUT, GET };
void transfer(enum direction direction, struct data origin, const struct target* target,
              weir_request* request);
void flush(weir_peer peer);
int osc_put(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
            ptrdiff_t displacement, int count, ompi_datatype_t* type, ompi_win_t* win);
int osc_rput(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
             ptrdiff_t displacement, int count, ompi_datatype_t* type, ompi_win_t* win,
             ompi_request_t** request);
int osc_get(void* origin, int origin_count, ompi_datatype_t* origin_type, int rank, ptrdiff_t displacement,
            int count, ompi_datatype_t* type, ompi_win_t* win);
int osc_rget(void* origin, int origin_count, ompi_datatype_t* origin_type, int rank, ptrdiff_t displacement,
             int count, ompi_datatype_t* type, ompi_win_t* win, ompi_request_t** request);

// accumulate.c
void settle_accumulates(struct window* window);  // starts those that wait for company
int osc_accumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
                   ptrdiff_t displacement, int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win);
int osc_raccumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
                    ptrdiff_t displacement, int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win,
                    ompi_request_t** request);
int osc_get_accumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, void* result,
                       int result_count, ompi_datatype_t* result_type, int rank, ptrdiff_t displacement,
                       int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win);
int osc_rget_accumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, void* result,
                        int result_count, ompi_datatype_t* result_type, int rank, ptrdiff_t displacement,
                        int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win,
                        ompi_request_t** request);
int osc_fetch_and_op(const void* origin, void* result, ompi_datatype_t* type, int rank,
                     ptrdiff_t displacement, MPI_Op op, ompi_win_t* win);
int osc_compare_and_swap(const void* origin, const void* compare, void* result, ompi_datatype_t* type,
                         int rank, ptrdiff_t displacement, ompi_win_t* win);

// lock.c
void acquire(struct window* window, weir_peer peer, enum lock_name name, enum hold hold);
// Does not wait. The request, if any, completes after this and the atomics before it.
void release(struct window* window, weir_peer peer, enum lock_name name, enum hold hold,
             weir_request* request);

// epochs.c
// False if no epoch allows an access to that rank.
bool enter_epoch(struct window* window, int rank);
int osc_fence(int assertions, ompi_win_t* win);
int osc_start(ompi_group_t* group, int assertions, ompi_win_t* win);
int osc_complete(ompi_win_t* win);
int osc_post(ompi_group_t* group, int assertions, ompi_win_t* win);
int osc_wait(ompi_win_t* win);
int osc_test(ompi_win_t* win, int* ended);
int osc_lock(int type, int rank, int assertions, ompi_win_t* win);
int osc_unlock(int rank, ompi_win_t* win);
int osc_lock_all(int assertions, ompi_win_t* win);
int osc_unlock_all(ompi_win_t* win);
int osc_flush(int rank, ompi_win_t* win);
int osc_flush_all(ompi_win_t* win);
int osc_sync(ompi_win_t* win);
