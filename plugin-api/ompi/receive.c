// Receives, of the next message that matches or of one that a probe has claimed.
#include "messages.h"
#include "peers.h"
#include "progress.h"

static size_t list_places(weir_request* request, struct iovec segments[WEIR_MAX_SEGMENTS]) {
    const struct data data = request->message.data;
    const size_t count = is_contiguous(data) ? 0 : list_segments(data, segments);
    if (count > 0) return count;
    if (!is_contiguous(data)) request->packed = room_for(length_of(data));
    segments[0] = (struct iovec){request->packed ? request->packed : start_of(data), length_of(data)};
    return 1;
}

static __attribute__((noinline)) void post_receive_with_gaps(weir_request* request, weir_peer peer) {
    const struct message* message = &request->message;
    struct iovec segments[WEIR_MAX_SEGMENTS];
    const size_t count = list_places(request, segments);
    POST(weir_receivev(worker, peer, sought_tag(message->comm, message->tag), segments, count, request,
                       receive_options(message->comm, message->tag)));
}

static inline __attribute__((always_inline)) void post_receive(weir_request* request,
                                                               const struct message* message,
                                                               weir_peer peer) {
    POST(weir_receive(worker, peer, sought_tag(message->comm, message->tag), start_of(message->data),
                      length_of(message->data), request, receive_options(message->comm, message->tag)));
}

static void start_receive(weir_request* request, const struct message* message) {
    const weir_peer peer = sender_of(message->comm, message->rank);
    activate(request);
    request->fate = AWAITED;
    is_contiguous(message->data) ? post_receive(request, message, peer)
                                 : post_receive_with_gaps(request, peer);
}

static int start_receives(size_t count, ompi_request_t** requests) {
    for (size_t i = 0; i < count; ++i) {
        weir_request* request = (weir_request*)requests[i];
        start_receive(request, &request->message);
    }
    return OMPI_SUCCESS;
}

static void complete_receive(weir_request* request, size_t length) {
    if (OPAL_UNLIKELY(request->packed)) {
        unpack(request->packed, length, request->message.data);
        free(request->packed);
        request->packed = NULL;
    }
    complete(request);
}

static void complete_as_cancelled(weir_request* request) {
    request->base.req_status =
        (ompi_status_public_t){.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG, ._cancelled = true};
    complete_receive(request, 0);
}

// Being too late is no error.
int cancel_receive(ompi_request_t* base, int unused) {
    weir_request* request = (weir_request*)base;
    if (REQUEST_COMPLETE(base)) return OMPI_SUCCESS;
    lock_worker();
    const bool was_stranded = request->fate == STRANDED;
    request->fate = UNWANTED;
    unlock_worker(was_stranded ? WEIR_OK : weir_cancel(worker, request));
    if (was_stranded) complete_as_cancelled(request);
    return OMPI_SUCCESS;
}

// weir ends a receive whose peer has closed, but a program may hold such a one and cancel it later.
static __attribute__((noinline)) void strand(weir_request* request) {
    lock_worker();
    const bool is_unwanted = request->fate == UNWANTED;
    if (!is_unwanted) request->fate = STRANDED;
    unlock_worker(WEIR_OK);
    if (is_unwanted) complete_as_cancelled(request);
}

void on_received(weir_request* request, const weir_completion* completion) {
    if (OPAL_UNLIKELY(completion->status != WEIR_OK)) {
        if (completion->status == WEIR_ERR_CANCELED) return complete_as_cancelled(request);
        if (completion->status != WEIR_ERR_TRUNCATED) return strand(request);
        request->base.req_status.MPI_ERROR = MPI_ERR_TRUNCATE;
    }
    describe_message(completion, &request->base.req_status);
    complete_receive(request, completion->length);
}

static inline weir_request* new_receive(const struct message* message, bool persistent) {
    weir_request* request = new_message_request(message, persistent);
    request->base.req_start = start_receives;
    request->base.req_cancel = cancel_receive;
    return request;
}

static __attribute__((noinline)) ompi_request_t* receive_in_general(struct message message) {
    weir_request* request = new_receive(&message, false);
    start_receive(request, &message);
    return &request->base;
}

static __attribute__((noinline)) int receive_slowly(void* buffer, size_t count, ompi_datatype_t* type,
                                                    int rank, int tag, ompi_communicator_t* comm,
                                                    ompi_request_t** result) {
    const struct message message = {{buffer, count, type}, rank, tag, comm};
    const weir_peer peer = rank == MPI_ANY_SOURCE ? WEIR_ANY_PEER : known_peer(comm, rank);
    if (OPAL_UNLIKELY(!peer || !has_no_gaps(message.data)))
        return *result = receive_in_general(message), OMPI_SUCCESS;
    weir_request* request = (weir_request*)opal_free_list_get(&spare_receives);
    if (OPAL_UNLIKELY(!request)) lack_requests();
    activate_plain_receive(request, comm);
    OBJ_RETAIN(comm);
    *result = &request->base;
    post_receive(request, &message, peer);
    return OMPI_SUCCESS;
}

static __attribute__((noinline, cold)) int post_again(weir_request* request) {
    struct message* message = &request->message;
    message->comm = request->base.req_mpi_object.comm;
    post_receive(request, message, sender_of(message->comm, message->rank));
    return OMPI_SUCCESS;
}

// The arguments go into the request, since keeping them in registers for a second try would cost more.
int pml_irecv(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, ompi_communicator_t* comm,
              ompi_request_t** result) {
    const struct data data = {buffer, count, type};
    const weir_peer peer = OPAL_UNLIKELY(rank == MPI_ANY_SOURCE) ? WEIR_ANY_PEER : known_peer(comm, rank);
    weir_request* request = nearest_receive;
    if (OPAL_UNLIKELY(!request || opal_using_threads() || !peer || !has_no_gaps(data)))
        return receive_slowly(buffer, count, type, rank, tag, comm, result);
    nearest_receive = request->next_spare;
    activate_plain_receive(request, comm);
    ++*references_to(comm);
    request->message.data = data, request->message.rank = rank, request->message.tag = tag;
    *result = &request->base;
    ++calls_under_way;
    const weir_status status = weir_receive(worker, peer, sought_tag(comm, tag), start_of(data),
                                            length_of(data), request, receive_options(comm, tag));
    --calls_under_way;
    return OPAL_LIKELY(status == WEIR_OK) ? OMPI_SUCCESS : post_again(request);
}

int pml_recv(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, ompi_communicator_t* comm,
             ompi_status_public_t* status) {
    const struct message message = {{buffer, count, type}, rank, tag, comm};
    if (OPAL_UNLIKELY(!is_contiguous(message.data)))
        return conclude((weir_request*)receive_in_general(message), status);
    // Another thread may free it meanwhile, and its tags must not pass to a new one.
    const bool holds_comm = opal_using_threads();
    if (OPAL_UNLIKELY(holds_comm)) OBJ_RETAIN(comm);
    weir_request request;
    weir_completion batch[FEW];
    begin_on_stack(&request);
    post_receive(&request, &message, sender_of(comm, rank));
    const bool has_succeeded = catch_success(&request, batch);
    if (OPAL_UNLIKELY(holds_comm)) OBJ_RELEASE(comm);
    if (OPAL_UNLIKELY(!has_succeeded)) return tell_outcome(&request, status);
    if (status != MPI_STATUS_IGNORE) describe_message(batch, status);
    return MPI_SUCCESS;
}

int pml_irecv_init(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                   ompi_communicator_t* comm, ompi_request_t** request) {
    *request = &new_receive(&(struct message){{buffer, count, type}, rank, tag, comm}, true)->base;
    return OMPI_SUCCESS;
}

int pml_imrecv(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** claimed,
               ompi_request_t** result) {
    const uint64_t claim = (uintptr_t)(*claimed)->req_ptr;
    weir_request* request =
        new_message_request(&(struct message){{buffer, count, type}, .comm = (*claimed)->comm}, false);
    OBJ_RELEASE((*claimed)->comm);
    ompi_message_return(*claimed);
    *claimed = MPI_MESSAGE_NULL;
    *result = &request->base;

    struct iovec segments[WEIR_MAX_SEGMENTS];
    const size_t places = list_places(request, segments);
    activate(request);
    POST(weir_receive_claimed(worker, claim, segments, places, request,
                              WEIR_OPTIONS(.flags = WEIR_NO_CANCEL)));
    return OMPI_SUCCESS;
}

int pml_mrecv(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** claimed,
              ompi_status_public_t* status) {
    ompi_request_t* request = NULL;
    pml_imrecv(buffer, count, type, claimed, &request);
    return conclude((weir_request*)request, status);
}
