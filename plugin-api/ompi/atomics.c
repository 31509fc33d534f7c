// The steps of a batch that weir's atomics can do.
#include "batch.h"
#include "progress.h"

enum { MOST_ATOMICS = 16 };  // for more, a get and a put are quicker

static bool find_atomic_type(MPI_Datatype type, weir_type* found) {
    const MPI_Datatype signed_types[] = {MPI_INT,     MPI_LONG,     MPI_INT64_T,   MPI_INT32_T, MPI_AINT,
                                         MPI_INTEGER, MPI_INTEGER8, MPI_LONG_LONG, MPI_OFFSET,  MPI_COUNT};
    const MPI_Datatype unsigned_types[] = {MPI_UINT64_T, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UINT32_T,
                                           MPI_UNSIGNED_LONG_LONG};
    const MPI_Datatype real_types[] = {MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL};
    const struct {
        const MPI_Datatype* types;
        size_t count;
        weir_type narrow, wide;
    } kinds[] = {{signed_types, sizeof signed_types / sizeof(MPI_Datatype), WEIR_INT32, WEIR_INT64},
                 {unsigned_types, sizeof unsigned_types / sizeof(MPI_Datatype), WEIR_UINT32, WEIR_UINT64},
                 {real_types, sizeof real_types / sizeof(MPI_Datatype), WEIR_FLOAT, WEIR_DOUBLE}};
    const size_t size = type->super.size;
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; ++kind) {
        *found = size == 4 ? kinds[kind].narrow : kinds[kind].wide;
        for (size_t i = 0; i < kinds[kind].count; ++i) {
            if (kinds[kind].types[i] == type) return size == 4 || size == 8;
        }
    }
    return false;
}

static bool find_atomic_op(MPI_Op op, weir_atomic_op* found) {
    const MPI_Op ops[] = {
        [WEIR_ATOMIC_ADD] = MPI_SUM,          [WEIR_ATOMIC_MIN] = MPI_MIN,
        [WEIR_ATOMIC_MAX] = MPI_MAX,          [WEIR_ATOMIC_AND] = MPI_BAND,
        [WEIR_ATOMIC_OR] = MPI_BOR,           [WEIR_ATOMIC_XOR] = MPI_BXOR,
        [WEIR_ATOMIC_SWAP] = MPI_REPLACE,     [WEIR_ATOMIC_LOAD] = MPI_NO_OP,
        [WEIR_ATOMIC_LOGICAL_AND] = MPI_LAND, [WEIR_ATOMIC_LOGICAL_OR] = MPI_LOR,
        [WEIR_ATOMIC_LOGICAL_XOR] = MPI_LXOR,
    };
    for (*found = 0; *found < sizeof ops / sizeof(MPI_Op); ++*found) {
        if (ops[*found] == op) return true;
    }
    return false;
}

static bool describe(MPI_Datatype type, MPI_Op op, weir_atomic_args* args) {
    return find_atomic_type(type, &args->type) && find_atomic_op(op, &args->op);
}

// The size is 4 or 8.
static bool is_aligned(const struct window* window, const struct data* place) {
    const size_t size = place->type->super.size;
    return size <= window->alignment && ((uintptr_t)place->base & (size - 1)) == 0;
}

bool suits_atomics(const struct window* window, const struct step* step) {
    weir_atomic_args args;
    return step->place.count <= MOST_ATOMICS && describe(step->place.type, step->op, &args) &&
           is_aligned(window, &step->place);
}

void post_atomics(const struct window* window, const struct step* step) {
    const size_t size = step->place.type->super.size;
    const char* operands = window->batch->operands + step->at;
    const weir_options options = options_for(NULL);
    weir_atomic_args args = {.size = sizeof args, .compare = operands + size};
    describe(step->place.type, step->op, &args);
    if (step->compares) args.op = WEIR_ATOMIC_COMPARE_SWAP;
    for (size_t at = 0; at < length_of(step->place); at += size) {
        args.operand = operands + at;
        args.fetched = step->result ? (char*)step->result + at : NULL;
        POST(weir_atomic(worker, window->batch->peer, window->key, (uintptr_t)step->place.base + at, &args,
                         NULL, &options));
    }
}

bool try_lone_atomic(const struct target* target, MPI_Op op, const void* operand, const void* compare,
                     void* result) {
    const struct data* place = &target->data;
    weir_atomic_args args = {.size = sizeof args, .operand = operand, .compare = compare, .fetched = result};
    if (!describe(place->type, op, &args) || !is_aligned(target->window, place)) return false;
    if (compare) args.op = WEIR_ATOMIC_COMPARE_SWAP;
    weir_request request;
    begin_on_stack(&request);
    POST(weir_atomic(worker, target->peer, target->window->key, (uintptr_t)place->base, &args, &request,
                     WEIR_OPTIONS(.flags = WEIR_GUARDED)));
    await(&request);
    return request.base.req_status.MPI_ERROR == MPI_SUCCESS;
}
