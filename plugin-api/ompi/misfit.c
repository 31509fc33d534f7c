// Open MPI loads any component whose name is right, though its objects change with the release and with the
// options of its build.
#include <stdio.h>

#include "host.h"

#if OMPI_MAJOR_VERSION == 5
#include <opal/mca/accelerator/base/base.h>
#endif

#define HAS_OUR_SIZE(type) (OBJ_CLASS(type)->cls_sizeof == sizeof(type))

// Equal sizes do not prove equal offsets, and 5.0.7 put a field in the middle of the communicator.
static bool is_our_series(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0, major = 0, minor = 0, release = 0;
    PMPI_Get_library_version(text, &length);
    return sscanf(text, "Open MPI v%d.%d.%d", &major, &minor, &release) == 3 && major == OMPI_MAJOR_VERSION &&
           minor == OMPI_MINOR_VERSION && (major != 5 || (release >= 7) == (OMPI_RELEASE_VERSION >= 7));
}

static bool has_our_objects(void) {
    return HAS_OUR_SIZE(opal_object_t) && HAS_OUR_SIZE(opal_free_list_t) && HAS_OUR_SIZE(opal_convertor_t) &&
           HAS_OUR_SIZE(ompi_datatype_t) && HAS_OUR_SIZE(ompi_proc_t) && HAS_OUR_SIZE(ompi_group_t) &&
           HAS_OUR_SIZE(ompi_communicator_t) && HAS_OUR_SIZE(ompi_request_t) &&
           HAS_OUR_SIZE(ompi_message_t) && HAS_OUR_SIZE(ompi_win_t);
}

const char* mca_weir_misfit(void) {
    if (!is_our_series()) return "weir's components were built for another release";
    if (!has_our_objects()) return "weir's components were built for one that was configured otherwise";
#if OMPI_MAJOR_VERSION == 5
    const char* accelerator = opal_accelerator_base_selected_component.base_version.mca_component_name;
    if (*accelerator && strcmp(accelerator, "null") != 0)
        return "it has found a GPU, and weir's components take host memory only";
#elif OPAL_CUDA_SUPPORT
    return "it was built for GPUs, and weir's components take host memory only";
#endif
    return NULL;
}
