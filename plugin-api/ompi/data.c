#include "data.h"

#include "worker.h"

enum { SHORTEST_AVERAGE_SEGMENT = 4096 };

void* room_for(size_t length) {
    void* room = malloc(length);
    if (!room)
        end_job(
            "there is no memory for %zu bytes more; data with gaps needs a packed copy, so move that in "
            "parts",
            length);
    return room;
}

static void open_convertor(opal_convertor_t* convertor, struct data data, bool for_writing) {
    OBJ_CONSTRUCT(convertor, opal_convertor_t);
    (for_writing ? opal_convertor_copy_and_prepare_for_recv : opal_convertor_copy_and_prepare_for_send)(
        ompi_mpi_local_convertor, &data.type->super, data.count, data.base, 0, convertor);
}

static void convert(struct data data, bool unpacks, struct iovec packed) {
    opal_convertor_t convertor;
    uint32_t count = 1;
    size_t length = packed.iov_len;
    if (length == 0) return;
    open_convertor(&convertor, data, unpacks);
    (unpacks ? opal_convertor_unpack : opal_convertor_pack)(&convertor, &packed, &count, &length);
    OBJ_DESTRUCT(&convertor);
}

void pack(struct data from, void* packed) { convert(from, false, (struct iovec){packed, length_of(from)}); }

void unpack(const void* packed, size_t length, struct data to) {
    convert(to, true, (struct iovec){(void*)packed, length});
}

size_t list_segments(struct data data, struct iovec segments[WEIR_MAX_SEGMENTS]) {
    const size_t most = lesser(length_of(data) / SHORTEST_AVERAGE_SEGMENT, WEIR_MAX_SEGMENTS);
    if (most == 0) return 0;
    struct cursor cursor;
    size_t count = 0, left = length_of(data);
    open_cursor(&cursor, data);
    for (; left > 0 && count < most; left -= segments[count++].iov_len)
        segments[count] = advance(&cursor, left);
    close_cursor(&cursor);
    return left == 0 ? count : 0;
}

void open_cursor(struct cursor* cursor, struct data data) {
    cursor->is_exhausted = is_contiguous(data);
    cursor->has_convertor = !cursor->is_exhausted;
    cursor->next = 0;
    cursor->count = cursor->is_exhausted;
    cursor->segments[0] = (struct iovec){start_of(data), length_of(data)};
    if (cursor->has_convertor) open_convertor(&cursor->convertor, data, false);
}

void close_cursor(struct cursor* cursor) {
    if (cursor->has_convertor) OBJ_DESTRUCT(&cursor->convertor);
}

struct iovec advance(struct cursor* cursor, size_t most) {
    for (;;) {
        for (; cursor->next < cursor->count; ++cursor->next) {
            struct iovec* rest = &cursor->segments[cursor->next];
            if (rest->iov_len == 0) continue;
            const struct iovec taken = {rest->iov_base, lesser(rest->iov_len, most)};
            *rest = (struct iovec){(void*)((uintptr_t)rest->iov_base + taken.iov_len),
                                   rest->iov_len - taken.iov_len};
            return taken;
        }
        if (cursor->is_exhausted) return (struct iovec){NULL, 0};
        size_t length = 0;
        cursor->next = 0;
        cursor->count = sizeof cursor->segments / sizeof *cursor->segments;
        cursor->is_exhausted =
            opal_convertor_raw(&cursor->convertor, cursor->segments, &cursor->count, &length);
    }
}

void gather(struct cursor* from, void* packed, size_t length) {
    for (size_t done = 0; done < length;) {
        const struct iovec segment = advance(from, length - done);
        memcpy((char*)packed + done, segment.iov_base, segment.iov_len);
        done += segment.iov_len;
    }
}
