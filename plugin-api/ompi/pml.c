// The PML component: Open MPI's messages over weir.
#include <limits.h>

#include "messages.h"
#include "peers.h"
#include "progress.h"

WEIR_API extern pml_component mca_pml_weir_component;

static int add_processes(ompi_proc_t** processes, size_t count) {
    const int error = mca_pml_base_pml_check_selected("weir", processes, count);
    if (error)
        fputs("weir: a peer does not use weir's components; start every program with `weir run`\n", stderr);
    return error;
}

static int remove_processes(ompi_proc_t** processes, size_t count) { return OMPI_SUCCESS; }
static int enable(bool on) { return wrap_waits(), OMPI_SUCCESS; }
static int dump(ompi_communicator_t* comm, int verbose) { return OMPI_ERR_NOT_IMPLEMENTED; }

// Collectives start their requests here, and leave gaps in the list.
static int start_requests(size_t count, ompi_request_t** requests) {
    int error = OMPI_SUCCESS;
    for (size_t i = 0; i < count && !error; ++i) {
        if (requests[i] && requests[i]->req_type == OMPI_REQUEST_PML)
            error = requests[i]->req_start(1, &requests[i]);
    }
    return error;
}

static mca_pml_base_module_t pml_module = {
    .pml_add_procs = add_processes,
    .pml_del_procs = remove_processes,
    .pml_enable = enable,
    .pml_progress = pml_progress,
    .pml_add_comm = add_communicator,
    .pml_del_comm = remove_communicator,
    .pml_irecv_init = pml_irecv_init,
    .pml_irecv = pml_irecv,
    .pml_recv = pml_recv,
    .pml_isend_init = pml_isend_init,
    .pml_isend = pml_isend,
    .pml_send = pml_send,
    .pml_iprobe = pml_iprobe,
    .pml_probe = pml_probe,
    .pml_start = start_requests,
    .pml_improbe = pml_improbe,
    .pml_mprobe = pml_mprobe,
    .pml_imrecv = pml_imrecv,
    .pml_mrecv = pml_mrecv,
    .pml_dump = dump,
    .pml_max_contextid = INT_MAX,
    .pml_max_tag = INT_MAX,
    .pml_flags = PML_FLAGS,
};

// Open MPI tries only the first PML that is named, unless another is added to this list.
static int open_pml(void) {
    if (!mca_weir_misfit()) return OMPI_SUCCESS;
    opal_pointer_array_add(&mca_pml_base_pml, strdup("ob1"));
    return OMPI_ERR_NOT_AVAILABLE;
}

// Open MPI would go on calling for progress after this.
static int finalize_pml(void) {
    opal_progress_unregister(pml_progress);
    unwrap_waits();
    close_worker(has_met_other_jobs);
    forget_peers();
    close_requests();
    return OMPI_SUCCESS;
}

// It is tried only when named, so it has no rival to outbid.
static mca_pml_base_module_t* initialize_pml(int* priority, bool progress_threads, bool threads) {
    if (!open_worker()) return NULL;
    if (open_requests() != OMPI_SUCCESS ||
        publish_address(&mca_pml_weir_component.pmlm_version) != OMPI_SUCCESS)
        end_job("this rank's address could not be given to the launcher");
    *priority = 100;
    return &pml_module;
}

pml_component mca_pml_weir_component = {
    .pmlm_version = {PML_INTERFACE, COMPONENT_NAME, .mca_open_component = open_pml},
    .pmlm_init = initialize_pml,
    .pmlm_finalize = finalize_pml,
};
