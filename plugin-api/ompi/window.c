// Making and freeing a window, and finding a place in it.
#include "window.h"

#include <sys/random.h>

#include "peers.h"
#include "worker.h"

// What the ranks agree on, by a bitwise or. A value is the same on all if it shares no bit with its
// complement.
struct agreement {
    uint64_t key, has_failed, bases;
    struct part parts, complements;
};

static void destroy_window(struct window* window) {
    for (size_t i = 0; i < sizeof window->regions / sizeof(weir_region*); ++i)
        LOCKED(weir_region_close(window->regions[i]));
    if (window->comm) ompi_comm_free(&window->comm);
    free(window->allocation);
    free(window->batch);
    free(window->parts);
    free(window->targets.list);
    free(window->origins.list);
    free(window->holds);
    free(window);
}

static void expose(struct window* window, int index, void* memory, size_t length) {
    const weir_region_options options = {.size = sizeof options,
                                         .flags = WEIR_REGION_OWN_KEY,
                                         .key = window->key + index,
                                         .guard = &window->locks[ACCUMULATE_LOCK].state,
                                         .guard_mask = WRITER_BITS};
    weir_region** region = &window->regions[index];
    // A window may be of constants, which are only ever fetched.
    const uint32_t both = WEIR_ACCESS_READ | WEIR_ACCESS_WRITE;
    const weir_status status = LOCKED(weir_region_open(worker, memory, length, both, &options, region));
    if (status != WEIR_OK)
        POST(weir_region_open(worker, memory, length, status == WEIR_ERR_ACCESS ? WEIR_ACCESS_READ : both,
                              &options, region));
}

static bool allocate(struct window* window, size_t size, opal_info_t* hints) {
    size_t alignment = opal_cache_line_size;
    raise_alignment(hints, &alignment);
    return size == 0 || posix_memalign(&window->allocation, alignment, size) == 0;
}

// The last collective also keeps every origin back until all regions are open.
static int join(struct window* window, void* base, bool has_failed) {
    const struct part part = window->own_part;
    struct agreement all = {0, has_failed, (uintptr_t)base, part, {~part.size, ~part.unit}};
    if (ompi_comm_rank(window->comm) == 0) all.has_failed |= getentropy(&all.key, sizeof all.key) != 0;
    const int error = PMPI_Allreduce(MPI_IN_PLACE, &all, sizeof all / sizeof(uint64_t), MPI_UINT64_T, MPI_BOR,
                                     window->comm);
    if (error || all.has_failed) return error ? error : MPI_ERR_NO_MEM;

    window->key = all.key;
    window->alignment = 1u << __builtin_ctzll(all.bases | 8);
    expose(window, 0, base, part.size);
    expose(window, 1, window->locks, sizeof window->locks);
    if (!(all.parts.size & all.complements.size) && !(all.parts.unit & all.complements.unit))
        return PMPI_Barrier(window->comm);
    window->parts = room_for(ompi_comm_size(window->comm) * sizeof part);
    return PMPI_Allgather(&part, 2, MPI_UINT64_T, window->parts, 2, MPI_UINT64_T, window->comm);
}

// A dynamic window is the whole address space, so attaching needs no word to the other ranks.
int create_window(ompi_win_t* win, void** base, size_t size, int unit, ompi_communicator_t* comm,
                  opal_info_t* hints, int flavor, const ompi_osc_base_module_t* module) {
    struct window* window = room_for(sizeof *window);
    const bool is_dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC;
    *window = (struct window){.module = *module,
                              .own_part = {is_dynamic ? SIZE_MAX : size, unit},
                              .batch_mutex = PTHREAD_MUTEX_INITIALIZER,
                              .holds = calloc(ompi_comm_size(comm), 1)};
    bool has_failed = !window->holds;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        has_failed |= !allocate(window, size, hints);
        *base = window->allocation;
    }
    // Unlike a duplicate, this runs none of the program's attribute callbacks.
    int error = PMPI_Comm_create(comm, comm->c_local_group, &window->comm);
    if (error) window->comm = NULL;
    if (!error) error = join(window, is_dynamic || size == 0 ? NULL : *base, has_failed);
    error ? destroy_window(window) : (void)(win->w_osc_module = &window->module);
    return error;
}

// Open MPI frees the windows that a program has left, when no rank can use them any more.
int free_window(ompi_win_t* win) {
    struct window* window = window_of(win);
    int error = OMPI_SUCCESS;
    if (!is_finalizing()) {
        flush(WEIR_ANY_PEER);  // unlocks are not waited for
        error = PMPI_Barrier(window->comm);
    }
    destroy_window(window);
    return error;
}

static bool lies_within(struct data data, uint64_t size) {
    const opal_datatype_t* type = &data.type->super;
    const ptrdiff_t offset = (intptr_t)data.base, last = (ptrdiff_t)(data.count - 1) * (type->ub - type->lb);
    const ptrdiff_t low = offset + type->true_lb + (last < 0 ? last : 0);
    const ptrdiff_t high = offset + type->true_ub + (last > 0 ? last : 0);
    return length_of(data) == 0 || (low >= 0 && (uint64_t)high <= size);
}

int find_target(ompi_win_t* win, int rank, ptrdiff_t displacement, int count, ompi_datatype_t* type,
                struct target* target) {
    struct window* window = window_of(win);
    const struct part part = window->parts ? window->parts[rank] : window->own_part;
    *target = (struct target){
        window, peer_of(window->comm, rank), {(void*)(uintptr_t)(displacement * part.unit), count, type}};
    if (!enter_epoch(window, rank)) return MPI_ERR_RMA_SYNC;
    return lies_within(target->data, part.size) ? OMPI_SUCCESS : MPI_ERR_RMA_RANGE;
}
