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
    int holders;  // the program, and the operation; either may let go first
    struct message message;
    mca_pml_base_send_mode_t mode;
    void* packed;  // the bytes of data that has gaps, or of a buffered send
    // Under the worker's lock: a receive's peer may close, and the program may cancel it, in either order.
    enum { AWAITED, STRANDED, UNWANTED } fate;
} weir_request;

extern opal_free_list_t spare_requests;
int open_requests(void);
void close_requests(void);

void recycle(weir_request* request);
int free_request(ompi_request_t** request);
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
    count_by(&request->holders, 1);
    request->base.req_status = (ompi_status_public_t){.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
    request->base.req_complete = REQUEST_PENDING;
    request->base.req_state = OMPI_REQUEST_ACTIVE;
}

static inline void let_go(weir_request* request) {
    if (count_by(&request->holders, -1) == 0) recycle(request);
}

// This runs the callbacks of collectives, which may post, free or start the request again.
static inline void complete(weir_request* request) {
    ompi_request_complete(&request->base, true);
    let_go(request);
}

// Ends a blocking call: waits, frees the request, and gives its error.
static inline int conclude(weir_request* request, ompi_status_public_t* status) {
    ompi_request_wait_completion(&request->base);
    const ompi_status_public_t* outcome = &request->base.req_status;
    const int error = outcome->MPI_ERROR;
    if (status != MPI_STATUS_IGNORE) OMPI_COPY_STATUS(status, *outcome, false);
    let_go(request);
    return error;
}
