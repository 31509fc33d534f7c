// Polling the worker, for Open MPI and for calls that block.
#pragma once

#include "request.h"
#include "worker.h"

int pml_progress(void);
void take_completions(const weir_completion* batch, size_t count);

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

enum { BATCH = 128, FEW = 8, POLLS_PER_TURN = 256 };

// Waits for a request. If its success comes alone it is left in `batch`, the request is not told, and this
// gives true.
//
// A round of opal_progress() takes several times as long as a poll. So the others get their turns only now
// and then, or when they may have had a message. Threads that wait long should sleep, which Open MPI sees to.
static inline __attribute__((always_inline)) bool catch_success(weir_request* request,
                                                                weir_completion batch[FEW]) {
    while (!opal_progress_yield_when_idle) {
        size_t count = 0;
        for (int polls = 0; count == 0 && polls < POLLS_PER_TURN && !REQUEST_COMPLETE(&request->base);
             ++polls)
            count = poll_worker(batch, FEW);
        if (OPAL_LIKELY(count == 1 && batch->user == request && batch->status == WEIR_OK)) return true;
        take_completions(batch, count);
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
