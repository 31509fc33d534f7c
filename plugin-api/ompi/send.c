// Sends in every mode. None can be cancelled, which MPI allows.
#include "messages.h"
#include "peers.h"
#include "progress.h"

enum { LONGEST_AT_ONCE = 64 << 10 };  // no transport's frame is longer

// A message that weir takes at once needs no request.
static inline __attribute__((always_inline)) bool send_at_once(struct data data, int rank, int tag,
                                                               mca_pml_base_send_mode_t mode,
                                                               const ompi_communicator_t* comm) {
    const weir_peer peer = known_peer(comm, rank);
    return OPAL_LIKELY(peer && has_no_gaps(data) && length_of(data) <= LONGEST_AT_ONCE &&
                       mode != MCA_PML_BASE_SEND_SYNCHRONOUS) &&
           LOCKED(weir_send(worker, peer, tag_of(comm, tag), start_of(data), length_of(data), NULL,
                            &comm->c_pml_comm->at_once)) == WEIR_OK;
}

static inline bool can_inject(const struct message* message, mca_pml_base_send_mode_t mode) {
    return length_of(message->data) <= WEIR_INJECT_SIZE && mode != MCA_PML_BASE_SEND_SYNCHRONOUS;
}

// It needs no request, and is refused while too many wait for the peer.
static weir_status inject(const struct message* message) {
    char packed[WEIR_INJECT_SIZE];
    const void* bytes = start_of(message->data);
    if (OPAL_UNLIKELY(!is_contiguous(message->data))) pack(message->data, (void*)(bytes = packed));
    const weir_peer peer = peer_of(message->comm, message->rank);
    const weir_options options = send_options(message->comm, WEIR_QUIET | WEIR_INJECT);
    return LOCKED(weir_send(worker, peer, tag_of(message->comm, message->tag), bytes,
                            length_of(message->data), NULL, &options));
}

static void post_segments(weir_request* request, const struct iovec* segments, size_t count) {
    const struct message* message = &request->message;
    const weir_peer peer = peer_of(message->comm, message->rank);
    const weir_options options = send_options(
        message->comm, WEIR_NO_CANCEL | (request->mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? WEIR_MATCHED : 0));
    POST(weir_sendv(worker, peer, tag_of(message->comm, message->tag), segments, count, request, &options));
}

static void post_packed(weir_request* request, void* room) {
    pack(request->message.data, request->packed = room);
    post_segments(request, &(struct iovec){room, length_of(request->message.data)}, 1);
}

static __attribute__((noinline)) void post_send_with_gaps(weir_request* request) {
    struct iovec segments[WEIR_MAX_SEGMENTS];
    const size_t count = list_segments(request->message.data, segments);
    count ? post_segments(request, segments, count)
          : post_packed(request, room_for(length_of(request->message.data)));
}

// Earlier sends free their room in the attached buffer only when their completions are taken.
static void* room_in_attached_buffer(size_t length) {
    void* room = NULL;
    bool has_progressed = true;
    while (!(room = mca_pml_base_bsend_request_alloc_buf(length ? length : 1)) && has_progressed)
        has_progressed = pml_progress() > 0;
    return room ? room : mca_pml_base_bsend_request_alloc_buf(length ? length : 1);
}

// The program's request is complete once this returns, so the copy has a request of its own.
static int post_buffered(const struct message* message) {
    void* room = room_in_attached_buffer(length_of(message->data));
    if (!room) return OMPI_ERR_BUFFER;
    weir_request* carrier = new_message_request(message, false);
    carrier->mode = MCA_PML_BASE_SEND_BUFFERED;
    activate(carrier);
    post_packed(carrier, room);
    let_go(carrier);
    return OMPI_SUCCESS;
}

static int start_send(weir_request* request) {
    const struct message* message = &request->message;
    const bool is_buffered = request->mode == MCA_PML_BASE_SEND_BUFFERED;
    const int error = is_buffered ? post_buffered(message) : OMPI_SUCCESS;
    if (error) return error;
    activate(request);
    if (is_buffered) {
        complete(request);
    } else if (is_contiguous(message->data)) {
        post_segments(request, &(struct iovec){start_of(message->data), length_of(message->data)}, 1);
    } else {
        post_send_with_gaps(request);
    }
    return OMPI_SUCCESS;
}

static int start_sends(size_t count, ompi_request_t** requests) {
    for (size_t i = 0; i < count; ++i) {
        weir_request* request = (weir_request*)requests[i];
        if (can_inject(&request->message, request->mode) && inject(&request->message) == WEIR_OK) {
            activate(request);
            complete(request);
            continue;
        }
        const int error = start_send(request);
        if (error) return error;
    }
    return OMPI_SUCCESS;
}

static weir_request* new_send(const struct message* message, mca_pml_base_send_mode_t mode, bool persistent) {
    weir_request* request = new_message_request(message, persistent);
    request->base.req_start = start_sends;
    request->mode = mode;
    return request;
}

static int send_by_request(const struct message* message, mca_pml_base_send_mode_t mode,
                           ompi_request_t** result) {
    weir_request* request = new_send(message, mode, false);
    const int error = start_send(request);
    error ? let_go(request) : (void)(*result = &request->base);
    return error;
}

static __attribute__((noinline)) int send_and_wait(const struct message* message,
                                                   mca_pml_base_send_mode_t mode) {
    if (can_inject(message, mode)) {
        weir_status status = WEIR_OK;
        while ((status = inject(message)) == WEIR_AGAIN && mode != MCA_PML_BASE_SEND_BUFFERED)
            opal_progress();
        if (status == WEIR_OK) return OMPI_SUCCESS;
    }
    ompi_request_t* request = NULL;
    const int error = send_by_request(message, mode, &request);
    return error ? error : conclude((weir_request*)request, MPI_STATUS_IGNORE);
}

int pml_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
             mca_pml_base_send_mode_t mode, ompi_communicator_t* comm) {
    if (send_at_once((struct data){buffer, count, type}, rank, tag, mode, comm)) return OMPI_SUCCESS;
    return send_and_wait(&(struct message){{buffer, count, type}, rank, tag, comm}, mode);
}

static __attribute__((noinline)) int queue_send(const struct message* message, mca_pml_base_send_mode_t mode,
                                                ompi_request_t** request) {
    return can_inject(message, mode) && inject(message) == WEIR_OK ? OMPI_SUCCESS
                                                                   : send_by_request(message, mode, request);
}

int pml_isend(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
              mca_pml_base_send_mode_t mode, ompi_communicator_t* comm, ompi_request_t** request) {
    *request = &ompi_request_empty;
    if (send_at_once((struct data){buffer, count, type}, rank, tag, mode, comm)) return OMPI_SUCCESS;
    return queue_send(&(struct message){{buffer, count, type}, rank, tag, comm}, mode, request);
}

int pml_isend_init(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                   mca_pml_base_send_mode_t mode, ompi_communicator_t* comm, ompi_request_t** request) {
    *request = &new_send(&(struct message){{buffer, count, type}, rank, tag, comm}, mode, true)->base;
    return OMPI_SUCCESS;
}

void on_sent(weir_request* request) {
    if (request->packed) {
        request->mode == MCA_PML_BASE_SEND_BUFFERED ? (void)mca_pml_base_bsend_request_free(request->packed)
                                                    : free(request->packed);
        request->packed = NULL;
    }
    complete(request);
}
