// Puts, gets and flushes.
#include "progress.h"
#include "window.h"

static void post_transfer(enum direction direction, const struct target* target, const void* offset,
                          const struct iovec* segments, size_t count) {
    const weir_options options = options_for(NULL);
    POST((direction == PUT ? weir_putv : weir_getv)(worker, target->peer, target->window->key,
                                                    (uintptr_t)offset, segments, count, NULL, &options));
}

// One operation for each stretch at the target, straight from or into the origin's segments.
static __attribute__((noinline)) void transfer_with_gaps(enum direction direction, struct data origin,
                                                         const struct target* target, size_t length) {
    struct iovec segments[WEIR_MAX_SEGMENTS];
    struct cursor local, remote;
    open_cursor(&local, origin);
    open_cursor(&remote, target->data);
    while (length > 0) {
        const struct iovec stretch = advance(&remote, length);
        for (size_t done = 0; done < stretch.iov_len;) {
            const uintptr_t offset = (uintptr_t)stretch.iov_base + done;
            size_t count = 0;
            for (; count < WEIR_MAX_SEGMENTS && done < stretch.iov_len; done += segments[count++].iov_len)
                segments[count] = advance(&local, stretch.iov_len - done);
            post_transfer(direction, target, (void*)offset, segments, count);
        }
        length -= stretch.iov_len;
    }
    close_cursor(&local);
    close_cursor(&remote);
}

void transfer(enum direction direction, struct data origin, const struct target* target,
              weir_request* request) {
    const size_t length = lesser(length_of(origin), length_of(target->data));
    if (length > 0 && is_contiguous(origin) && is_contiguous(target->data)) {
        const weir_options options = options_for(request);
        const uint64_t key = target->window->key, offset = (uintptr_t)start_of(target->data);
        POST(direction == PUT
                 ? weir_put(worker, target->peer, key, offset, start_of(origin), length, request, &options)
                 : weir_get(worker, target->peer, key, offset, start_of(origin), length, request, &options));
        return;
    }
    transfer_with_gaps(direction, origin, target, length);
    if (request) POST(weir_flush(worker, target->peer, request, NULL));
}

void flush(weir_peer peer) {
    weir_request request;
    begin_on_stack(&request);
    POST(weir_flush(worker, peer, &request, NULL));
    await(&request);
}

static __attribute__((flatten)) int put_or_get(enum direction direction, struct data origin, int rank,
                                               ptrdiff_t displacement, int count, ompi_datatype_t* type,
                                               ompi_win_t* win, ompi_request_t** result) {
    struct target target;
    const int error = find_target(win, rank, displacement, count, type, &target);
    if (error) return error;
    weir_request* request = result ? new_window_request(win) : NULL;
    if (request) *result = &request->base;
    note_unflushed(&target);
    transfer(direction, origin, &target, request);
    return OMPI_SUCCESS;
}

int osc_rput(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
             ptrdiff_t displacement, int count, ompi_datatype_t* type, ompi_win_t* win,
             ompi_request_t** request) {
    const struct data data = {origin, origin_count, origin_type};
    return put_or_get(PUT, data, rank, displacement, count, type, win, request);
}

int osc_put(const void* origin, int origin_count, ompi_datatype_t* origin_type, int rank,
            ptrdiff_t displacement, int count, ompi_datatype_t* type, ompi_win_t* win) {
    return osc_rput(origin, origin_count, origin_type, rank, displacement, count, type, win, NULL);
}

int osc_rget(void* origin, int origin_count, ompi_datatype_t* origin_type, int rank, ptrdiff_t displacement,
             int count, ompi_datatype_t* type, ompi_win_t* win, ompi_request_t** request) {
    const struct data data = {origin, origin_count, origin_type};
    return put_or_get(GET, data, rank, displacement, count, type, win, request);
}

int osc_get(void* origin, int origin_count, ompi_datatype_t* origin_type, int rank, ptrdiff_t displacement,
            int count, ompi_datatype_t* type, ompi_win_t* win) {
    return osc_rget(origin, origin_count, origin_type, rank, displacement, count, type, win, NULL);
}
