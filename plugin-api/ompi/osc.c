// The osc component: Open MPI's windows, on the PML's worker.
#include "window.h"
#include "worker.h"

WEIR_API extern ompi_osc_base_component_t mca_osc_weir_component;

// Above osc/sm's 100, which bids for MPI_Win_allocate on one node, and the 101 of Open MPI 4's osc/rdma.
static int osc_priority;

static int attach(ompi_win_t* win, void* base, size_t size) {
    return win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC ? OMPI_SUCCESS : MPI_ERR_RMA_FLAVOR;
}

static int detach(ompi_win_t* win, const void* base) { return attach(win, NULL, 0); }

// A put completes only when its target has it, so a local flush can be no quicker than the other kind.
static const ompi_osc_base_module_t osc_module = {
    .osc_win_attach = attach,
    .osc_win_detach = detach,
    .osc_free = free_window,
    .osc_put = osc_put,
    .osc_get = osc_get,
    .osc_accumulate = osc_accumulate,
    .osc_compare_and_swap = osc_compare_and_swap,
    .osc_fetch_and_op = osc_fetch_and_op,
    .osc_get_accumulate = osc_get_accumulate,
    .osc_rput = osc_rput,
    .osc_rget = osc_rget,
    .osc_raccumulate = osc_raccumulate,
    .osc_rget_accumulate = osc_rget_accumulate,
    .osc_fence = osc_fence,
    .osc_start = osc_start,
    .osc_complete = osc_complete,
    .osc_post = osc_post,
    .osc_wait = osc_wait,
    .osc_test = osc_test,
    .osc_lock = osc_lock,
    .osc_unlock = osc_unlock,
    .osc_lock_all = osc_lock_all,
    .osc_unlock_all = osc_unlock_all,
    .osc_sync = osc_sync,
    .osc_flush = osc_flush,
    .osc_flush_all = osc_flush_all,
    .osc_flush_local = osc_flush,
    .osc_flush_local_all = osc_flush_all,
};

static int register_osc(void) {
    osc_priority = 110;
    mca_base_component_var_register(&mca_osc_weir_component.osc_version, "priority",
                                    "Below 100, osc/sm serves MPI_Win_allocate within a node",
                                    MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_3,
                                    MCA_BASE_VAR_SCOPE_ALL_EQ, &osc_priority);
    return OMPI_SUCCESS;
}

static int initialize_osc(bool progress_threads, bool threads) {
    return worker ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

static int finalize_osc(void) { return OMPI_SUCCESS; }

static int bid(ompi_win_t* win, void** base, size_t size, int unit, ompi_communicator_t* comm,
               opal_info_t* hints, int flavor) {
    return flavor == MPI_WIN_FLAVOR_SHARED ? -1 : osc_priority;
}

static int select_osc(ompi_win_t* win, void** base, size_t size, int unit, ompi_communicator_t* comm,
                      opal_info_t* hints, int flavor, int* model) {
    *model = MPI_WIN_UNIFIED;
    return create_window(win, base, size, unit, comm, hints, flavor, &osc_module);
}

ompi_osc_base_component_t mca_osc_weir_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, COMPONENT_NAME,
                    .mca_register_component_params = register_osc},
    .osc_init = initialize_osc,
    .osc_query = bid,
    .osc_select = select_osc,
    .osc_finalize = finalize_osc,
};
