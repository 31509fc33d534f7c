// A quick way through Open MPI's waits for the commonest requests: plain receives, and sends that went at
// once. Any other request, a failure and some long waits are left to the usual function.
#include "progress.h"

static ompi_request_fns_t usual;

// It gives a long wait up if another request of the call may fail meanwhile, or other threads want to run.
static inline __attribute__((always_inline)) bool poll_for(const ompi_request_t* request, bool is_last) {
    weir_completion batch[BATCH];
    while (!REQUEST_COMPLETE(request)) {
        const size_t count = poll_awhile(request, batch, BATCH);
        take_completions(batch, count);
        if (REQUEST_COMPLETE(request)) break;
        if (count == 0 && (!is_last || opal_using_threads())) return false;
        opal_progress();
    }
    return true;
}

static inline void hand_back(ompi_request_t** handle, ompi_status_public_t* status, bool with_error) {
    if (status) OMPI_COPY_STATUS(status, (*handle)->req_status, with_error);
    *handle = MPI_REQUEST_NULL;
}

static inline __attribute__((always_inline)) bool retire(ompi_request_t** handle,
                                                         ompi_status_public_t* status, bool with_error,
                                                         bool is_last) {
    ompi_request_t* base = *handle;
    if (base == &ompi_request_empty) return hand_back(handle, status, with_error), true;
    if (OPAL_UNLIKELY(base->req_free != free_plain_receive)) return false;
    if (OPAL_UNLIKELY(!REQUEST_COMPLETE(base)) && !poll_for(base, is_last)) return false;
    opal_atomic_rmb();
    if (OPAL_UNLIKELY(base->req_status.MPI_ERROR != MPI_SUCCESS)) return false;
    hand_back(handle, status, with_error);
    if (OPAL_LIKELY(is_last_holder((weir_request*)base))) recycle_plain_receive((weir_request*)base);
    return true;
}

static int wait_for_one(ompi_request_t** request, ompi_status_public_t* status) {
    return retire(request, status, false, true) ? OMPI_SUCCESS : usual.req_wait(request, status);
}

static ompi_status_public_t* status_at(ompi_status_public_t* statuses, size_t index) {
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + index;
}

static bool has_failed(const ompi_request_t* request) {
    return request->req_state != OMPI_REQUEST_INACTIVE && REQUEST_COMPLETE(request) &&
           request->req_status.MPI_ERROR != MPI_SUCCESS;
}

// With threads, version 4.1's own function hangs if a request has failed before it is called.
static __attribute__((noinline)) int wait_in_general(size_t count, ompi_request_t** requests,
                                                     ompi_status_public_t* statuses) {
    size_t sound = 0;
    while (sound < count && !has_failed(requests[sound])) ++sound;
    if (sound == count) return usual.req_wait_all(count, requests, statuses);
    for (size_t i = 0; i < count; ++i) {
        ompi_status_public_t* status = status_at(statuses, i);
        const int error =
            REQUEST_COMPLETE(requests[i]) ? usual.req_wait(requests + i, status) : MPI_ERR_PENDING;
        if (status) status->MPI_ERROR = error;
    }
    return MPI_ERR_IN_STATUS;
}

static inline __attribute__((always_inline)) int retire_all(size_t count, ompi_request_t** requests,
                                                            ompi_status_public_t* statuses) {
    for (; count > 0; --count, ++requests, statuses = status_at(statuses, 1)) {
        if (!retire(requests, statuses, true, count == 1)) return wait_in_general(count, requests, statuses);
    }
    return OMPI_SUCCESS;
}

// The loop is compiled with and without statuses.
static int wait_for_all(size_t count, ompi_request_t** requests, ompi_status_public_t* statuses) {
    return statuses == MPI_STATUSES_IGNORE ? retire_all(count, requests, MPI_STATUSES_IGNORE)
                                           : retire_all(count, requests, statuses);
}

void wrap_waits(void) {
    if (ompi_request_functions.req_wait == wait_for_one) return;
    usual = ompi_request_functions;
    ompi_request_functions.req_wait = wait_for_one;
    ompi_request_functions.req_wait_all = wait_for_all;
}

void unwrap_waits(void) {
    if (ompi_request_functions.req_wait != wait_for_one) return;
    ompi_request_functions.req_wait = usual.req_wait;
    ompi_request_functions.req_wait_all = usual.req_wait_all;
}
