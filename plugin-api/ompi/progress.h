// Polling the worker, for Open MPI and for calls that block.
#pragma once

#include <sched.h>

#include "messages.h"
#include "worker.h"

int pml_progress(void);
void take_in_general(const weir_completion* batch, size_t count);

// It is a plain receive that has succeeded. The program holds it, and nothing waits to be told of its end.
static inline bool is_unwatched(const weir_completion* completion) {
    const weir_request* request = completion->user;
    return OPAL_LIKELY(completion->status == WEIR_OK && request && request->kind == PLAIN_RECEIVE &&
                       request->holders == 2 && request->base.req_complete == REQUEST_PENDING &&
                       !request->base.req_complete_cb);
}

static inline __attribute__((always_inline)) void take_completions(const weir_completion* batch,
                                                                   size_t count) {
    if (!opal_using_threads()) {
        for (; count > 0 && is_unwatched(batch); ++batch, --count) {
            weir_request* request = batch->user;
            describe_message(batch, &request->base.req_status);
            request->base.req_complete = REQUEST_COMPLETED;
            request->holders = 1;
        }
    }
    if (count > 0) take_in_general(batch, count);
}

static inline size_t poll_worker(weir_completion* batch, size_t capacity) {
    size_t count = 0;
    if (!try_lock_worker()) return 0;
    // MPI_Finalize needs no message, and so need not risk what an interrupted call has left half done.
    const bool is_needless =
        OPAL_UNLIKELY(calls_under_way > 1) && ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED;
    if (unlock_worker(is_needless ? WEIR_OK : weir_poll(worker, batch, capacity, &count)) != WEIR_OK)
        end_job("%s", weir_last_error());
    return count;
}

enum { BATCH = 128, FEW = 8 };
extern unsigned waits_begun;
void serve_others(void);

// Polls until there are completions, or another thread has completed the request, but not for long. A round
// of opal_progress() takes several times as long as a poll, so the others that it serves get a turn only
// after this.
static inline __attribute__((always_inline)) size_t poll_awhile(const ompi_request_t* request,
                                                                weir_completion* batch, size_t capacity) {
    enum { POLLS = 256, YIELDS = 4, WAITS_PER_TURN = 64 };
    // A loop of calls that all end soon may be waiting for one of those. A count that threads spoil does no
    // harm.
    const unsigned waits = __atomic_load_n(&waits_begun, __ATOMIC_RELAXED) + 1;
    __atomic_store_n(&waits_begun, waits, __ATOMIC_RELAXED);
    if (OPAL_UNLIKELY(waits % WAITS_PER_TURN == 0)) serve_others();
    for (int polls = 0; polls < POLLS && !REQUEST_COMPLETE(request); ++polls) {
        const size_t count = poll_worker(batch, capacity);
        if (count > 0) return count;
        if (OPAL_LIKELY(!opal_progress_yield_when_idle)) continue;
        if (polls == YIELDS) break;
        sched_yield();
    }
    return 0;
}

// Waits for a request. If its success comes alone it is left in `batch`, the request is not told, and this
// gives true.
static inline __attribute__((always_inline)) bool catch_success(weir_request* request,
                                                                weir_completion batch[FEW]) {
    for (;;) {
        const size_t count = poll_awhile(&request->base, batch, FEW);
        if (OPAL_LIKELY(count == 1 && batch->user == request && batch->status == WEIR_OK)) return true;
        take_completions(batch, count);
        // Threads that wait long should sleep, which Open MPI sees to.
        if (REQUEST_COMPLETE(&request->base) || opal_using_threads()) break;
        opal_progress();
    }
    ompi_request_wait_completion(&request->base);
    return false;
}

// For one that is on the stack.
void await(weir_request* request);
// Ends a blocking call with any other: waits, frees the request, and gives its error.
int conclude(weir_request* request, ompi_status_public_t* status);

// waits.c
void wrap_waits(void);
void unwrap_waits(void);
