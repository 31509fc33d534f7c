// From a communicator, a rank and an MPI tag to weir's peer and tag. A peer is looked up at its first use.
#pragma once

#include <sys/queue.h>

#include "host.h"

struct mca_pml_comm_t {
    uint64_t context;               // the top half of each tag
    weir_options at_once;           // for a send that needs no request
    const weir_options* receiving;  // for one tag, and behind it for any
    uint32_t* watches_due;          // for each rank, once a probe has missed
    // In a list, under the worker's lock, if some of `peers` were spawned or connected.
    LIST_ENTRY(mca_pml_comm_t) link;

    int ranks;
    weir_peer peers[];  // 0 until used, so the pages of a large communicator mostly stay untouched
};

// Gives the launcher this rank's address, under the component's name.
int publish_address(const mca_base_component_t* component);
void forget_peers(void);

int add_communicator(ompi_communicator_t* comm);
int remove_communicator(ompi_communicator_t* comm);

// Whether it is of this job, or in one of its communicators. What becomes of any other is not this job's
// concern.
bool is_connected(weir_peer peer);
extern bool has_met_other_jobs;

weir_peer look_up_peer(ompi_communicator_t* comm, int rank);

// 0 before its first use.
static inline weir_peer known_peer(const ompi_communicator_t* comm, int rank) {
    return __atomic_load_n(&comm->c_pml_comm->peers[rank], __ATOMIC_RELAXED);
}

static inline weir_peer peer_of(ompi_communicator_t* comm, int rank) {
    const weir_peer peer = known_peer(comm, rank);
    return OPAL_LIKELY(peer) ? peer : look_up_peer(comm, rank);
}

static inline weir_peer sender_of(ompi_communicator_t* comm, int rank) {
    return rank == MPI_ANY_SOURCE ? WEIR_ANY_PEER : peer_of(comm, rank);
}

// Collectives use negative tags, which MPI_ANY_TAG must not match.
static inline uint64_t tag_of(const ompi_communicator_t* comm, int tag) {
    return comm->c_pml_comm->context | (uint32_t)tag;
}
static inline uint64_t sought_tag(const ompi_communicator_t* comm, int tag) {
    return tag_of(comm, OPAL_UNLIKELY(tag == MPI_ANY_TAG) ? 0 : tag);
}

enum { ANY_TAG_BITS = INT32_MAX };
static inline uint64_t ignored_by(int tag) { return tag == MPI_ANY_TAG ? ANY_TAG_BITS : 0; }

static inline const weir_options* receive_options(const ompi_communicator_t* comm, int tag) {
    const weir_options* options = __atomic_load_n(&comm->c_pml_comm->receiving, __ATOMIC_RELAXED);
    return OPAL_UNLIKELY(tag == MPI_ANY_TAG) ? options + 1 : options;
}

// The sender's rank travels as the message's data.
static inline weir_options send_options(const ompi_communicator_t* comm, uint32_t flags) {
    return (weir_options){
        .size = sizeof(weir_options), .flags = WEIR_WITH_DATA | flags, .data = comm->c_my_rank};
}
