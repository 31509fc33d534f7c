// An MPI request. While it is active it stands for one operation of weir's, whose `user` it is.
#pragma once

#include "data.h"

// The arguments of a send or a receive, which a persistent request uses again at each start.
struct message {
    struct data data;
    int rank, tag;
    ompi_communicator_t* comm;
};

typedef struct request {
    ompi_request_t base;
    int holders;   // the program, and the operation; either may let go first
    void* packed;  // the bytes of data that has gaps, or of a buffered send
    // Under the worker's lock: a receive's peer may close, and the program may cancel it, in either order.
    enum { AWAITED, STRANDED, UNWANTED } fate;
    enum {
        GENERAL,
        PLAIN_RECEIVE,  // not persistent, into data with no gaps: it needs `message` only while it is being
                        // posted, and most fields never change
        ON_STACK        // of a blocking call, which may return as soon as it is complete; it has no holders
    } kind;
    mca_pml_base_send_mode_t mode;
    struct request* next_spare;
    struct message message;
} weir_request;

extern opal_free_list_t spare_requests, spare_receives;
// Without threads, plain receives go round here, for a fraction of what Open MPI's lists take.
extern weir_request* nearest_receive;
int open_requests(void);
void close_requests(void);

void recycle(weir_request* request);
// Its address tells a plain receive from any other of Open MPI's requests.
int free_plain_receive(ompi_request_t** request);
int cancel_receive(ompi_request_t* request, int unused);
_Noreturn void lack_requests(void);

static inline weir_request* new_request(ompi_request_type_t type, bool persistent) {
    weir_request* request = (weir_request*)opal_free_list_get(&spare_requests);
    if (OPAL_UNLIKELY(!request)) lack_requests();
    OMPI_REQUEST_INIT(&request->base, persistent);
    request->base.req_type = type;
    request->base.req_cancel = NULL;
    request->holders = 1;
    return request;
}

// Only without threads. Open MPI's macros read and write it as volatile, each twice.
static inline int32_t* references_to(ompi_communicator_t* comm) {
    return (int32_t*)&((opal_object_t*)comm)->obj_reference_count;
}

// The caller adds a reference to `comm`.
static inline void activate_plain_receive(weir_request* request, ompi_communicator_t* comm) {
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_complete_cb = NULL;
    request->base.req_state = OMPI_REQUEST_ACTIVE;
    request->base.req_status.MPI_ERROR = MPI_SUCCESS;  // when another request fails, this is read of all
    request->base.req_mpi_object.comm = comm;
    request->holders = 2;
    request->fate = AWAITED;
}

static inline __attribute__((always_inline)) void recycle_plain_receive(weir_request* request) {
    ompi_communicator_t* comm = request->base.req_mpi_object.comm;
    OMPI_REQUEST_FINI(&request->base);
    if (OPAL_LIKELY(!opal_using_threads() && *references_to(comm) > 1)) {
        --*references_to(comm);
        request->next_spare = nearest_receive;
        nearest_receive = request;
    } else {
        OBJ_RELEASE(comm);
        opal_free_list_return(&spare_receives, &request->base.super);
    }
}

// Sets only what completing it reads.
static inline void begin_on_stack(weir_request* request) {
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_complete_cb = NULL;
    request->base.req_status.MPI_ERROR = MPI_SUCCESS;
    request->kind = ON_STACK;
    request->packed = NULL;
    request->fate = AWAITED;
}

// The program may free the communicator and the type as soon as the call returns.
static inline weir_request* new_message_request(const struct message* message, bool persistent) {
    weir_request* request = new_request(OMPI_REQUEST_PML, persistent);
    request->message = *message;
    request->base.req_mpi_object.comm = message->comm;
    OBJ_RETAIN(message->comm);
    OMPI_DATATYPE_RETAIN(message->data.type);
    return request;
}

static inline void activate(weir_request* request) {
    request->base.req_persistent ? (void)count_by(&request->holders, 1) : (void)(request->holders = 2);
    request->base.req_status = (ompi_status_public_t){.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_state = OMPI_REQUEST_ACTIVE;
}

// Of one that is complete. Gives its error.
static inline int tell_outcome(const weir_request* request, ompi_status_public_t* status) {
    if (status != MPI_STATUS_IGNORE) OMPI_COPY_STATUS(status, request->base.req_status, false);
    return request->base.req_status.MPI_ERROR;
}

// Otherwise the caller has now let go.
static inline bool is_last_holder(weir_request* request) {
    return OPAL_LIKELY(__atomic_load_n(&request->holders, __ATOMIC_ACQUIRE) == 1) ||
           count_by(&request->holders, -1) == 0;
}

static inline void let_go(weir_request* request) {
    if (is_last_holder(request)) recycle(request);
}

// This runs the callbacks of collectives, which may post, free or start the request again.
static inline void complete(weir_request* request) {
    const bool is_held = request->kind != ON_STACK;
    ompi_request_complete(&request->base, true);
    if (is_held) let_go(request);
}
