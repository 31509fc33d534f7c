#include "progress.h"

#include "peers.h"

unsigned waits_begun;

// Such a receive may first dial its peer after MPI_Finalize has let that go. A session may go on after that,
// and then only a probe's watch is known to be one.
static bool is_left_over(const weir_completion* failure) {
    return failure->kind == WEIR_RECEIVE &&
           (ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT ||
            (ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_COMPLETED && !failure->user));
}

// Whether it is more than a program brings about by itself: by a short buffer or a cancel, by a probe's watch
// that has run out, by an atomic that met a lock, or by ending with a message or a receive that was never
// matched.
static __attribute__((noinline)) bool is_breakdown(const weir_completion* failure) {
    if (failure->kind == WEIR_EVENT_PEER_LOST)
        return failure->status != WEIR_ERR_PEER_CLOSED && is_connected(failure->peer);
    switch (failure->status) {
        case WEIR_AGAIN:
        case WEIR_ERR_TRUNCATED:
        case WEIR_ERR_TIMEOUT: return false;
        case WEIR_ERR_CANCELED: return failure->kind != WEIR_RECEIVE || failure->full_length > 0;
        case WEIR_ERR_PEER_CLOSED:
            return failure->kind != WEIR_SEND && (failure->kind != WEIR_RECEIVE || failure->full_length > 0);
        case WEIR_ERR_UNREACHABLE: return !is_left_over(failure);
        default: return true;
    }
}

__attribute__((noinline, flatten)) void take_in_general(const weir_completion* batch, size_t count) {
    // First, since a request's callback may poll again, which ends the life of these sentences.
    for (size_t i = 0; i < count; ++i) {
        if (OPAL_UNLIKELY(batch[i].status != WEIR_OK) && is_breakdown(&batch[i]))
            end_job("%s", batch[i].error);
    }
    for (const weir_completion* completion = batch; completion < batch + count; ++completion) {
        weir_request* request = completion->user;
        if (!request) continue;
        switch (completion->kind) {
            case WEIR_RECEIVE: on_received(request, completion); break;
            case WEIR_SEND: on_sent(request); break;
            default:
                if (completion->status == WEIR_AGAIN) request->base.req_status.MPI_ERROR = MPI_ERR_PENDING;
                complete(request);
        }
    }
}

int pml_progress(void) {
    weir_completion batch[BATCH];
    const size_t count = poll_worker(batch, BATCH);
    take_completions(batch, count);
    return (int)count;
}

// The caller has not polled yet, so a yield would likely make a message wait that is already there.
void serve_others(void) {
    const bool spares_yield = opal_progress_yield_when_idle && !opal_using_threads();
    if (spares_yield) opal_progress_set_yield_when_idle(false);
    opal_progress();
    if (spares_yield) opal_progress_set_yield_when_idle(true);
}

void await(weir_request* request) {
    weir_completion batch[FEW];
    catch_success(request, batch);
}

int conclude(weir_request* request, ompi_status_public_t* status) {
    weir_completion batch[FEW];
    if (catch_success(request, batch)) take_completions(batch, 1);
    const int error = tell_outcome(request, status);
    let_go(request);
    return error;
}
