#include "request.h"

#include "worker.h"

enum { REQUESTS_AT_A_TIME = 64 };

opal_free_list_t spare_requests;

static void construct_request(weir_request* request) {
    request->base.req_free = free_request;
    request->packed = NULL;
}

static OBJ_CLASS_INSTANCE(weir_request, ompi_request_t, construct_request, NULL);

int open_requests(void) {
    OBJ_CONSTRUCT(&spare_requests, opal_free_list_t);
    return opal_free_list_init(&spare_requests, sizeof(weir_request), opal_cache_line_size,
                               OBJ_CLASS(weir_request), 0, 0, 0, -1, REQUESTS_AT_A_TIME, NULL, 0, NULL, NULL,
                               NULL);
}

void close_requests(void) { OBJ_DESTRUCT(&spare_requests); }

void recycle(weir_request* request) {
    if (request->base.req_type == OMPI_REQUEST_PML) {
        OMPI_DATATYPE_RELEASE(request->message.data.type);
        OBJ_RELEASE(request->message.comm);
    }
    OMPI_REQUEST_FINI(&request->base);
    opal_free_list_return(&spare_requests, &request->base.super);
}

int free_request(ompi_request_t** request) {
    let_go((weir_request*)*request);
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

void lack_requests(void) { end_job("there is no memory for another request"); }
