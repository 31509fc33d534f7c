// Open MPI's internal headers, which compile only as C, and what differs between versions 4.1 and 5.
#pragma once

#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/osc/osc.h>
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/message/message.h>
#include <ompi/proc/proc.h>
#include <ompi/request/request.h>
#include <ompi/runtime/mpiruntime.h>
#include <ompi/win/win.h>
#include <opal/datatype/opal_convertor.h>
#include <opal/runtime/opal_progress.h>

#if OMPI_MAJOR_VERSION == 4

#include <opal/mca/pmix/pmix.h>

#define PML_INTERFACE MCA_PML_BASE_VERSION_2_0_0
#define PML_FLAGS 0
#define MODEX_SCOPE OPAL_PMIX_GLOBAL
typedef mca_pml_base_component_2_0_0_t pml_component;

static inline uint32_t context_id(const ompi_communicator_t* comm) { return comm->c_contextid; }

static inline bool is_finalizing(void) {
    return ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
}

static inline bool has_sessions(void) { return false; }

static inline void raise_alignment(opal_info_t* hints, size_t* alignment) {}

#else

#include <ompi/mca/osc/base/base.h>
#include <opal/mca/pmix/pmix-internal.h>

#define PML_INTERFACE MCA_PML_BASE_VERSION_2_1_0
#define PML_FLAGS MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID
#define MODEX_SCOPE PMIX_GLOBAL
typedef mca_pml_base_component_2_1_0_t pml_component;

// A communicator that a session made from a group has another index on each rank. The launcher numbers those
// in sequence, and the top bit keeps its numbers apart from indexes.
static inline uint32_t context_id(const ompi_communicator_t* comm) {
    return OMPI_COMM_IS_GLOBAL_INDEX(comm) ? comm->c_index : (uint32_t)comm->c_contextid.cid_base | 1u << 31;
}

static inline bool is_finalizing(void) { return ompi_instance_count == 0; }

// MPI_Init opens one instance, and each session another.
static inline bool has_sessions(void) {
    return ompi_instance_count > 1 || ompi_mpi_state == OMPI_MPI_STATE_NOT_INITIALIZED ||
           ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_COMPLETED;
}

static inline void raise_alignment(opal_info_t* hints, size_t* alignment) {
    ompi_osc_base_set_memory_alignment(hints, alignment);
}

#endif

#include <ompi/runtime/params.h>
#include <weir/weir.h>

// Reduces the first data into the second. Its header needs one that no package has, and MPI_Reduce_local
// needs MPI_Init.
int ompi_osc_base_sndrcv_op(const void*, int32_t, ompi_datatype_t*, void*, int32_t, ompi_datatype_t*, MPI_Op);

#define COMPONENT_NAME                                                               \
    .mca_component_name = "weir", .mca_component_major_version = WEIR_VERSION_MAJOR, \
    .mca_component_minor_version = WEIR_VERSION_MINOR

// Gives the new value. Open MPI's own macros want a different type in each version.
static inline int count_by(int* counter, int step) {
    return opal_using_threads() ? __atomic_add_fetch(counter, step, __ATOMIC_ACQ_REL) : (*counter += step);
}

// Why this build cannot run in the Open MPI that has loaded it, or NULL. The hook asks by name.
WEIR_API const char* mca_weir_misfit(void);
