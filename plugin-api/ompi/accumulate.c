// Accumulates of any type and shape, cut into the steps of a batch.
#include "batch.h"

// A batch costs round trips, so a long run of short accumulates waits for company, until the window's next
// synchronisation at the latest. The first few go at once, for programs that forget to flush a flag.
enum { PROMPT_ACCUMULATES = 8, LONGEST_DEFERRED = 1024, ALIGNMENT = 16 };

struct accumulation {
    struct data origin, result;  // empty with MPI_NO_OP, and if nothing is fetched
    MPI_Op op;
    const void* compare;  // of MPI_Compare_and_swap
};

static void lock_batch(struct window* window) {
    if (opal_using_threads()) pthread_mutex_lock(&window->batch_mutex);
}

static void unlock_batch(struct window* window) {
    if (opal_using_threads()) pthread_mutex_unlock(&window->batch_mutex);
}

// Where the type has gaps of its own, as a pair may, one element is all that is known to be together.
static struct data next_place(struct cursor* target, MPI_Datatype element, size_t most) {
    const size_t size = element->super.size;
    const bool has_gaps = !is_contiguous((struct data){NULL, 2, element});
    const struct iovec segment = advance(target, has_gaps ? size : most - most % size);
    for (size_t taken = segment.iov_len; taken < size;) taken += advance(target, size - taken).iov_len;
    return (struct data){segment.iov_base, has_gaps ? 1 : segment.iov_len / size, element};
}

static void add_steps(const struct accumulation* work, const struct target* target, size_t length,
                      char* result) {
    struct batch* batch = target->window->batch;
    // Open MPI lets MPI_REPLACE and MPI_NO_OP have a mix of types.
    MPI_Datatype element = ompi_datatype_get_single_predefined_type_from_args(target->data.type);
    if (!element || length % element->super.size != 0) element = MPI_BYTE;
    struct cursor origin, places;
    open_cursor(&origin, work->origin);
    open_cursor(&places, target->data);
    for (size_t done = 0; done < length;) {
        const bool is_full =
            batch->count == MOST_STEPS || BATCH_BYTES - batch->used < 2 * element->super.size;
        if (is_full || (batch->count > 0 && batch->peer != target->peer)) run_batch(target->window, NULL);
        const struct data place =
            next_place(&places, element, lesser(length - done, BATCH_BYTES - batch->used));
        const size_t taken = length_of(place), at = batch->used;
        batch->peer = target->peer;
        batch->steps[batch->count++] =
            (struct step){place, work->op, work->compare != NULL, result ? result + done : NULL, at};
        if (work->op != MPI_NO_OP) gather(&origin, batch->operands + at, taken);
        if (work->compare) memcpy(batch->operands + at + taken, work->compare, taken);
        batch->used += ((work->compare ? 2 : 1) * taken + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        done += taken;
    }
    close_cursor(&origin);
    close_cursor(&places);
}

static void add_or_run(const struct accumulation* work, const struct target* target, size_t length,
                       char* result, bool is_urgent, weir_request* request) {
    struct window* window = target->window;
    lock_batch(window);
    note_unflushed(target);
    if (!window->batch) {
        window->batch = room_for(sizeof *window->batch);
        window->batch->count = window->batch->used = 0;
    }
    add_steps(work, target, length, result);
    if (window->unsettled++ < PROMPT_ACCUMULATES || length > LONGEST_DEFERRED || is_urgent)
        run_batch(window, request);
    unlock_batch(window);
}

void settle_accumulates(struct window* window) {
    lock_batch(window);
    if (window->batch && window->batch->count > 0) run_batch(window, NULL);
    window->unsettled = 0;
    unlock_batch(window);
}

static void fetch_into_gaps(const struct accumulation* work, const struct target* target, size_t length) {
    char* packed = room_for(length);
    add_or_run(work, target, length, packed, true, NULL);
    flush(target->peer);
    unpack(packed, length, work->result);
    free(packed);
}

static int accumulate(struct accumulation work, int rank, ptrdiff_t displacement, int count,
                      ompi_datatype_t* type, ompi_win_t* win, ompi_request_t** result) {
    struct target target;
    const int error = find_target(win, rank, displacement, count, type, &target);
    if (error) return error;
    if (work.op == MPI_NO_OP) work.origin = bytes_at(NULL, 0);
    const bool fetches = length_of(work.result) > 0;
    size_t length =
        lesser(length_of(target.data), length_of(work.op == MPI_NO_OP ? work.result : work.origin));
    if (fetches) length = lesser(length, length_of(work.result));

    weir_request* request = result ? new_window_request(win) : NULL;
    if (request) *result = &request->base;
    if (length > 0 && is_contiguous(work.result)) {
        add_or_run(&work, &target, length, fetches ? start_of(work.result) : NULL, request != NULL, request);
        return OMPI_SUCCESS;
    }
    if (length > 0) fetch_into_gaps(&work, &target, length);
    if (request) complete(request);
    return OMPI_SUCCESS;
}

int osc_rget_accumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, void* result,
                        int result_count, ompi_datatype_t* result_type, int rank, ptrdiff_t displacement,
                        int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win,
                        ompi_request_t** request) {
    const struct accumulation work = {
        {origin, origin_count, origin_type},
        result_count > 0 ? (struct data){result, result_count, result_type} : bytes_at(NULL, 0),
        op};
    return accumulate(work, rank, displacement, count, type, win, request);
}

int osc_get_accumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, void* result,
                       int result_count, ompi_datatype_t* result_type, int rank, ptrdiff_t displacement,
                       int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win) {
    return osc_rget_accumulate(origin, origin_count, origin_type, result, result_count, result_type, rank,
                               displacement, count, type, op, win, NULL);
}

int osc_raccumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
                    ptrdiff_t displacement, int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win,
                    ompi_request_t** request) {
    return osc_rget_accumulate(origin, origin_count, origin_type, NULL, 0, NULL, rank, displacement, count,
                               type, op, win, request);
}

int osc_accumulate(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
                   ptrdiff_t displacement, int count, ompi_datatype_t* type, MPI_Op op, ompi_win_t* win) {
    return osc_raccumulate(origin, origin_count, origin_type, rank, displacement, count, type, op, win, NULL);
}

// Accumulates that wait for company must come first. A long run of these joins them, to share their round
// trips.
static int accumulate_one(const void* origin, const void* compare, void* result, ompi_datatype_t* type,
                          int rank, ptrdiff_t displacement, MPI_Op op, ompi_win_t* win) {
    struct target target;
    const int error = find_target(win, rank, displacement, 1, type, &target);
    if (error) return error;
    struct window* window = target.window;
    lock_batch(window);
    const bool is_done =
        window->unsettled < PROMPT_ACCUMULATES && try_lone_atomic(&target, op, origin, compare, result);
    window->unsettled += is_done;
    unlock_batch(window);
    if (is_done) return OMPI_SUCCESS;
    const struct accumulation work = {{origin, 1, type}, {result, 1, type}, op, compare};
    return accumulate(work, rank, displacement, 1, type, win, NULL);
}

int osc_fetch_and_op(const void* origin, void* result, ompi_datatype_t* type, int rank,
                     ptrdiff_t displacement, MPI_Op op, ompi_win_t* win) {
    return accumulate_one(origin, NULL, result, type, rank, displacement, op, win);
}

int osc_compare_and_swap(const void* origin, const void* compare, void* result, ompi_datatype_t* type,
                         int rank, ptrdiff_t displacement, ompi_win_t* win) {
    return accumulate_one(origin, compare, result, type, rank, displacement, MPI_REPLACE, win);
}
