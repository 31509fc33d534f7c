#include "request.h"

#include "worker.h"

enum { REQUESTS_AT_A_TIME = 64 };

opal_free_list_t spare_requests, spare_receives;
weir_request* nearest_receive;

static int free_request(ompi_request_t** request) {
    let_go((weir_request*)*request);
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

int free_plain_receive(ompi_request_t** request) { return free_request(request); }

static void construct_request(weir_request* request) {
    request->base.req_free = free_request;
    request->kind = GENERAL;
    request->packed = NULL;
}

static OBJ_CLASS_INSTANCE(weir_request, ompi_request_t, construct_request, NULL);

typedef weir_request plain_receive;

static void construct_plain_receive(plain_receive* request) {
    request->base.req_type = OMPI_REQUEST_PML;
    request->base.req_persistent = false;
    request->base.req_cancel = cancel_receive;
    request->base.req_free = free_plain_receive;
    request->kind = PLAIN_RECEIVE;
}

static OBJ_CLASS_INSTANCE(plain_receive, weir_request, construct_plain_receive, NULL);

static int open_list(opal_free_list_t* list, opal_class_t* class) {
    OBJ_CONSTRUCT(list, opal_free_list_t);
    return opal_free_list_init(list, sizeof(weir_request), opal_cache_line_size, class, 0, 0, 0, -1,
                               REQUESTS_AT_A_TIME, NULL, 0, NULL, NULL, NULL);
}

int open_requests(void) {
    const int error = open_list(&spare_requests, OBJ_CLASS(weir_request));
    return error ? error : open_list(&spare_receives, OBJ_CLASS(plain_receive));
}

void close_requests(void) {
    for (; nearest_receive; nearest_receive = nearest_receive->next_spare)
        opal_free_list_return(&spare_receives, &nearest_receive->base.super);
    OBJ_DESTRUCT(&spare_requests);
    OBJ_DESTRUCT(&spare_receives);
}

void recycle(weir_request* request) {
    if (request->kind == PLAIN_RECEIVE) return recycle_plain_receive(request);
    if (request->base.req_type == OMPI_REQUEST_PML) {
        OMPI_DATATYPE_RELEASE(request->message.data.type);
        OBJ_RELEASE(request->message.comm);
    }
    OMPI_REQUEST_FINI(&request->base);
    opal_free_list_return(&spare_requests, &request->base.super);
}

void lack_requests(void) { end_job("there is no memory for another request"); }
