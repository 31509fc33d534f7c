// From weir's completions to Open MPI's requests.
#include "messages.h"
#include "peers.h"
#include "worker.h"

enum { BATCH = 32 };

// Whether it is more than a program brings about by itself: by a short buffer or a cancel, by a probe's watch
// that has run out, or by ending with a message or a receive that was never matched.
static bool is_breakdown(const weir_completion* failure) {
    if (failure->kind == WEIR_EVENT_PEER_LOST)
        return failure->status != WEIR_ERR_PEER_CLOSED && is_connected(failure->peer);
    switch (failure->status) {
        case WEIR_ERR_TRUNCATED:
        case WEIR_ERR_TIMEOUT: return false;
        case WEIR_ERR_CANCELED: return failure->kind != WEIR_RECEIVE || failure->full_length > 0;
        case WEIR_ERR_PEER_CLOSED:
            return failure->kind != WEIR_SEND && (failure->kind != WEIR_RECEIVE || failure->full_length > 0);
        default: return true;
    }
}

static __attribute__((noinline)) void take_completions(const weir_completion* batch, size_t count) {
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
            default: complete(request);
        }
    }
}

int pml_progress(void) {
    weir_completion batch[BATCH];
    size_t count = 0;
    if (!try_lock_worker()) return 0;
    // MPI_Finalize needs no message, and so need not risk what an interrupted call has left half done.
    const bool is_needless = calls_under_way > 1 && ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED;
    if (unlock_worker(is_needless ? WEIR_OK : weir_poll(worker, batch, BATCH, &count)) != WEIR_OK)
        end_job("%s", weir_last_error());
    if (count > 0) take_completions(batch, count);
    return (int)count;
}
