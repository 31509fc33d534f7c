#include "peers.h"

#include "worker.h"

static const mca_base_component_t* publisher;
static weir_peer* own_job;  // by rank, so that each new communicator need not ask the launcher again
static LIST_HEAD(, mca_pml_comm_t) with_other_jobs;
bool has_met_other_jobs;

// MPI cancels only a receive that has no message yet. A peer that refuses its first dial has died if it would
// have waited for this rank in MPI_Finalize. Any other may have finalized, and a receive may outlive it.
enum { FIRM = WEIR_NO_CANCEL, LASTING = FIRM | WEIR_PERSISTENT };
static const weir_options ending_together[] = {{sizeof(weir_options), FIRM},
                                               {sizeof(weir_options), FIRM, .ignore = ANY_TAG_BITS}};
static const weir_options ending_apart[] = {{sizeof(weir_options), LASTING},
                                            {sizeof(weir_options), LASTING, .ignore = ANY_TAG_BITS}};

int publish_address(const mca_base_component_t* component) {
    publisher = component;
    own_job = calloc(ompi_proc_world_size(), sizeof *own_job);
    if (!own_job) return OMPI_ERR_OUT_OF_RESOURCE;
    weir_address address;
    POST(weir_worker_address(worker, &address));
    POST(weir_peer_add(worker, &address, &own_job[OPAL_PROC_MY_NAME.vpid]));
    int status = 0;
    OPAL_MODEX_SEND(status, MODEX_SCOPE, publisher, &address, sizeof address);
    return status;
}

void forget_peers(void) {
    free(own_job);
    own_job = NULL;
    LIST_INIT(&with_other_jobs);
}

static bool is_of_own_job(opal_process_name_t name) { return name.jobid == OPAL_PROC_MY_NAME.jobid; }

static weir_peer add_peer(opal_process_name_t name) {
    uint8_t* address = NULL;
    size_t length = 0;
    int status = 0;
    OPAL_MODEX_RECV(status, publisher, &name, &address, &length);
    if (status != OPAL_SUCCESS || length != sizeof(weir_address)) {
        end_job("the launcher has no weir address for %s; start every program of the job with `weir run`",
                OPAL_NAME_PRINT(name));
    }
    weir_peer peer = 0;
    POST(weir_peer_add(worker, (const weir_address*)address, &peer));
    free(address);
    return peer;
}

// Threads that race here get the same handle, and the later one gives its reference back.
static weir_peer fill(weir_peer* entry, opal_process_name_t name) {
    weir_peer peer = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if (peer) return peer;
    peer = add_peer(name);
    if (__atomic_exchange_n(entry, peer, __ATOMIC_RELAXED)) LOCKED(weir_peer_release(worker, peer));
    return peer;
}

weir_peer look_up_peer(ompi_communicator_t* comm, int rank) {
    struct mca_pml_comm_t* own = comm->c_pml_comm;
    const opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
    if (!is_of_own_job(name)) {
        lock_worker();
        if (!own->link.le_prev) LIST_INSERT_HEAD(&with_other_jobs, own, link);
        has_met_other_jobs = true;
        __atomic_store_n(&own->receiving, &ending_apart[0], __ATOMIC_RELAXED);
        unlock_worker(WEIR_OK);
        return fill(&own->peers[rank], name);
    }
    const weir_peer peer = fill(&own_job[name.vpid], name);
    __atomic_store_n(&own->peers[rank], peer, __ATOMIC_RELAXED);
    return peer;
}

static bool is_among(weir_peer peer, const weir_peer* peers, int count) {
    while (count > 0 && __atomic_load_n(&peers[count - 1], __ATOMIC_RELAXED) != peer) --count;
    return count > 0;
}

bool is_connected(weir_peer peer) {
    bool found = is_among(peer, own_job, ompi_proc_world_size());
    const struct mca_pml_comm_t* each = NULL;
    lock_worker();
    LIST_FOREACH(each, &with_other_jobs, link) found |= is_among(peer, each->peers, each->ranks);
    unlock_worker(WEIR_OK);
    return found;
}

int add_communicator(ompi_communicator_t* comm) {
    const int ranks = ompi_group_size(comm->c_remote_group);
    comm->c_pml_comm = calloc(1, sizeof *comm->c_pml_comm + ranks * sizeof(weir_peer));
    if (!comm->c_pml_comm) return OMPI_ERR_OUT_OF_RESOURCE;
    comm->c_pml_comm->context = (uint64_t)context_id(comm) << 32;
    comm->c_pml_comm->at_once = send_options(comm, WEIR_NO_QUEUE);
    comm->c_pml_comm->receiving = has_sessions() || ompi_async_mpi_finalize ? ending_apart : ending_together;
    comm->c_pml_comm->ranks = ranks;
    return OMPI_SUCCESS;
}

// A server keeps nothing of the clients that it has accepted and disconnected.
int remove_communicator(ompi_communicator_t* comm) {
    struct mca_pml_comm_t* own = comm->c_pml_comm;
    if (!own) return OMPI_SUCCESS;
    lock_worker();
    for (int rank = 0; own->link.le_prev && rank < own->ranks; ++rank) {
        if (own->peers[rank] && !is_of_own_job(ompi_group_get_proc_name(comm->c_remote_group, rank)))
            weir_peer_release(worker, own->peers[rank]);
    }
    if (own->link.le_prev) LIST_REMOVE(own, link);
    unlock_worker(WEIR_OK);
    free(own->watches_due);
    free(own);
    comm->c_pml_comm = NULL;
    return OMPI_SUCCESS;
}
