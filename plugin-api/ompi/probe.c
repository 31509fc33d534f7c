// Probes, plain and matched.
#include "messages.h"
#include "peers.h"
#include "worker.h"

// A probe does not wait for its peer, and so would never learn that it is lost. While probes keep missing,
// receives that match nothing do that for them. They overlap, so that the peer is awaited without a break.
static weir_status watch(ompi_communicator_t* comm, int rank, weir_peer peer) {
    struct mca_pml_comm_t* own = comm->c_pml_comm;
    if (!own->watches_due) own->watches_due = calloc(ompi_group_size(comm->c_remote_group), sizeof(uint32_t));
    if (!own->watches_due) return WEIR_ERR_NO_MEMORY;
    const uint32_t now = seconds() + 1, due = own->watches_due[rank];
    if (now == due) return WEIR_OK;
    own->watches_due[rank] = now;
    if (due == 0) return WEIR_OK;  // most misses are brief, and should dial nobody
    const uint32_t flags = WEIR_UNTAGGED | (receive_options(comm, 0)->flags & WEIR_PERSISTENT);
    return weir_receive(worker, peer, 0, NULL, 0, NULL, WEIR_OPTIONS(.flags = flags, .timeout_ms = 3000));
}

static bool look(int rank, int tag, ompi_communicator_t* comm, uint32_t flags, weir_message* found,
                 ompi_status_public_t* status) {
    const weir_peer peer = sender_of(comm, rank);
    const weir_options options = {.size = sizeof options, .flags = flags, .ignore = ignored_by(tag)};
    *found = (weir_message){.size = sizeof *found};
    const weir_status outcome = LOCKED(weir_probe(worker, peer, sought_tag(comm, tag), found, &options));
    if (outcome == WEIR_ERR_NOT_FOUND) {
        if (rank != MPI_ANY_SOURCE) LOCKED(watch(comm, rank, peer));  // if refused, a later miss tries again
        opal_progress();
        return false;
    }
    if (outcome != WEIR_OK) end_job("%s", weir_last_error());
    const ompi_status_public_t envelope = {
        .MPI_SOURCE = (int)found->data, .MPI_TAG = (int)found->tag, ._ucount = found->length};
    if (status != MPI_STATUS_IGNORE) OMPI_COPY_STATUS(status, envelope, false);
    return true;
}

int pml_iprobe(int rank, int tag, ompi_communicator_t* comm, int* found, ompi_status_public_t* status) {
    weir_message message;
    *found = look(rank, tag, comm, 0, &message, status);
    return OMPI_SUCCESS;
}

int pml_probe(int rank, int tag, ompi_communicator_t* comm, ompi_status_public_t* status) {
    for (int found = false; !found;) pml_iprobe(rank, tag, comm, &found, status);
    return OMPI_SUCCESS;
}

int pml_improbe(int rank, int tag, ompi_communicator_t* comm, int* found, ompi_message_t** claimed,
                ompi_status_public_t* status) {
    weir_message message;
    *claimed = MPI_MESSAGE_NULL;
    *found = look(rank, tag, comm, WEIR_CLAIM, &message, status);
    if (!*found) return OMPI_SUCCESS;
    *claimed = ompi_message_alloc();
    if (!*claimed) lack_requests();
    OBJ_RETAIN(comm);  // until it is received, which may be after the program has freed this
    (*claimed)->comm = comm;
    (*claimed)->peer = (int)message.data;
    (*claimed)->count = message.length;
    (*claimed)->req_ptr = (void*)(uintptr_t)message.claim;
    return OMPI_SUCCESS;
}

int pml_mprobe(int rank, int tag, ompi_communicator_t* comm, ompi_message_t** claimed,
               ompi_status_public_t* status) {
    for (int found = false; !found;) pml_improbe(rank, tag, comm, &found, claimed, status);
    return OMPI_SUCCESS;
}
