// MPI's typed data, as the bytes and segments that weir takes.
#pragma once

#include "host.h"

struct data {
    const void* base;  // in a window, an offset
    size_t count;
    ompi_datatype_t* type;
};

static inline struct data bytes_at(const void* base, size_t length) {
    return (struct data){base, length, MPI_BYTE};
}

static inline size_t length_of(struct data data) { return data.count * data.type->super.size; }

// Whatever the count.
static inline bool has_no_gaps(struct data data) {
    return data.type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS;
}

static inline bool is_contiguous(struct data data) {
    return OPAL_LIKELY(has_no_gaps(data)) ||
           ((data.type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) && data.count == 1) ||
           length_of(data) == 0;
}

// Of contiguous data. By integers, since the base may be MPI_BOTTOM.
static inline void* start_of(struct data data) {
    return (void*)((uintptr_t)data.base + data.type->super.true_lb);
}

static inline size_t lesser(size_t one, size_t other) { return one < other ? one : other; }

// Ends the job if there is no such room, since the peer cannot be told.
void* room_for(size_t length);

void pack(struct data from, void* packed);
void unpack(const void* packed, size_t length, struct data to);

// Gives their number, or 0 if they are too many or too short to be worth more than packing.
size_t list_segments(struct data data, struct iovec segments[WEIR_MAX_SEGMENTS]);

// Walks the segments of data in order.
struct cursor {
    bool has_convertor;
    bool is_exhausted;  // beyond `segments`
    uint32_t next, count;
    struct iovec segments[32];
    opal_convertor_t convertor;
};

void open_cursor(struct cursor* cursor, struct data data);
void close_cursor(struct cursor* cursor);

// The next segment, or its first `most` bytes. It is empty only at the end.
struct iovec advance(struct cursor* cursor, size_t most);

void gather(struct cursor* from, void* packed, size_t length);
