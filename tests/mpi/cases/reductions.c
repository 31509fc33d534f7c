/* Accumulates of every type and operation, against the library's own reduction in one process. */
#include <complex.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"

enum kind { INTEGER = 1, REAL = 2, COMPLEX = 4, LOGICAL = 8, BITS = 16, PAIR = 32 };

#define SETTER(name, type) \
    static void name(void* element, int value) { *(type*)element = (type)value; }
#define PAIR_SETTER(name, type)                             \
    static void name(void* element, int value) {            \
        struct {                                            \
            type value;                                     \
            int index;                                      \
        }* pair = element;                                  \
        const int with_ties = value / 2;                    \
        pair->value = (type)with_ties, pair->index = value; \
    }
SETTER(set_int8, int8_t)
SETTER(set_int16, int16_t)
SETTER(set_int32, int32_t)
SETTER(set_int64, int64_t)
SETTER(set_bool, bool)
SETTER(set_float, float)
SETTER(set_double, double)
SETTER(set_long_double, long double)
SETTER(set_complex, double complex)
PAIR_SETTER(set_short_pair, short)
PAIR_SETTER(set_int_pair, int)
PAIR_SETTER(set_double_pair, double)

struct element {
    MPI_Datatype type;
    enum kind kind;
    void (*set)(void*, int);
};

struct trial {
    struct element element;
    MPI_Op op;
    int count, stride;
    MPI_Aint extent;
};

/* Small values of both signs, and zeros. No narrow sum overflows, which Open MPI does not always wrap. */
static char* new_values(struct trial trial, int stride, int seed) {
    char* values = calloc(trial.count * stride, trial.extent);
    for (int i = 0; i < trial.count; i++)
        trial.element.set(values + i * stride * trial.extent, (i + seed) % 7 - 3);
    return values;
}

/* Only a long double has bytes that are no part of its value. */
static void require_same(struct trial trial, const char* got, int stride, const char* expected) {
    for (int i = 0; i < trial.count; i++, got += stride * trial.extent, expected += trial.extent) {
        REQUIRE(trial.element.type == MPI_LONG_DOUBLE
                    ? *(const long double*)got == *(const long double*)expected
                    : memcmp(got, expected, trial.extent) == 0);
    }
}

/* Every rank does the same to the next, so each knows what its own window must come to hold. */
static void try_accumulate(struct trial trial, MPI_Win window, char* exposed) {
    const MPI_Datatype type = trial.element.type;
    char *before = new_values(trial, trial.stride, 0), *operands = new_values(trial, 1, 5);
    char *expected = new_values(trial, 1, trial.op == MPI_REPLACE ? 5 : 0),
         *fetched = new_values(trial, 1, 1);
    MPI_Datatype target = type;
    if (trial.stride > 1) {
        MPI_Type_vector(trial.count, 1, trial.stride, type, &target);
        MPI_Type_commit(&target);
    }
    memcpy(exposed, before, trial.count * trial.stride * trial.extent);
    MPI_Win_fence(0, window);
    MPI_Get_accumulate(operands, trial.count, type, fetched, trial.count, type, (rank + 1) % ranks, 0,
                       trial.stride > 1 ? 1 : trial.count, target, trial.op, window);
    MPI_Win_fence(0, window);
    if (trial.op != MPI_REPLACE && trial.op != MPI_NO_OP)
        MPI_Reduce_local(operands, expected, trial.count, type, trial.op);
    require_same(trial, before, trial.stride, fetched);
    require_same(trial, exposed, trial.stride, expected);
    if (trial.stride > 1) MPI_Type_free(&target);
    free(before);
    free(operands);
    free(expected);
    free(fetched);
}

void every_accumulate(long elements) {
    const struct element types[] = {
        {MPI_INT8_T, INTEGER, set_int8},
        {MPI_INT16_T, INTEGER, set_int16},
        {MPI_INT, INTEGER, set_int32},
        {MPI_UNSIGNED, INTEGER, set_int32},
        {MPI_LONG, INTEGER, set_int64},
        {MPI_UINT64_T, INTEGER, set_int64},
        {MPI_FLOAT, REAL, set_float},
        {MPI_DOUBLE, REAL, set_double},
        {MPI_LONG_DOUBLE, REAL, set_long_double},
        {MPI_C_DOUBLE_COMPLEX, COMPLEX, set_complex},
        {MPI_C_BOOL, LOGICAL, set_bool},
        {MPI_BYTE, BITS, set_int8},
        {MPI_SHORT_INT, PAIR, set_short_pair},
        {MPI_2INT, PAIR, set_int_pair},
        {MPI_DOUBLE_INT, PAIR, set_double_pair},
    };
    const struct {
        MPI_Op op;
        int kinds;
    } operations[] = {
        {MPI_SUM, INTEGER | REAL | COMPLEX},
        {MPI_PROD, INTEGER | REAL | COMPLEX},
        {MPI_MIN, INTEGER | REAL},
        {MPI_MAX, INTEGER | REAL},
        {MPI_LAND, INTEGER | LOGICAL},
        {MPI_LOR, INTEGER | LOGICAL},
        {MPI_LXOR, INTEGER | LOGICAL},
        {MPI_BAND, INTEGER | BITS},
        {MPI_BOR, INTEGER | BITS},
        {MPI_BXOR, INTEGER | BITS},
        {MPI_MINLOC, PAIR},
        {MPI_MAXLOC, PAIR},
        {MPI_REPLACE, ~0},
        {MPI_NO_OP, ~0},
    };
    char* exposed = NULL;
    MPI_Win window;
    MPI_Win_allocate(16 * elements, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    for (size_t type = 0; type < sizeof types / sizeof *types; type++) {
        MPI_Aint lower = 0, extent = 0;
        MPI_Type_get_extent(types[type].type, &lower, &extent);
        bool is_first = true;
        for (size_t op = 0; op < sizeof operations / sizeof *operations; op++) {
            if (!(operations[op].kinds & types[type].kind)) continue;
            try_accumulate((struct trial){types[type], operations[op].op, 7, 1, extent}, window, exposed);
            try_accumulate((struct trial){types[type], operations[op].op, 20, 3, extent}, window, exposed);
            try_accumulate((struct trial){types[type], operations[op].op, 50, 1, extent}, window, exposed);
            if (is_first)
                try_accumulate((struct trial){types[type], operations[op].op, elements, 1, extent}, window,
                               exposed);
            is_first = false;
        }
    }
    MPI_Win_free(&window);
}

/* Single words and whole arrays are added to rank 0's at once, and each rank sees its own in order. */
void mixed_accumulates(long rounds) {
    enum { WORDS = 100 };
    int64_t *totals = NULL, ones[WORDS], own[WORDS], seen = 0;
    MPI_Win window;
    MPI_Win_allocate((1 + ranks) * sizeof ones, sizeof ones, MPI_INFO_NULL, WORLD, &totals, &window);
    memset(totals, 0, (1 + ranks) * sizeof ones);
    for (int i = 0; i < WORDS; i++) ones[i] = 1;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    for (long round = 0; round < rounds; round++) {
        MPI_Request request;
        const int count = (round + rank) % 2 ? WORDS : 1;
        MPI_Accumulate(ones, count, MPI_INT64_T, 0, 0, count, MPI_INT64_T, MPI_SUM, window);

        for (int i = 0; i < WORDS; i++) own[i] = round;
        MPI_Accumulate(own, count, MPI_INT64_T, 0, 1 + rank, count, MPI_INT64_T, MPI_REPLACE, window);
        MPI_Accumulate(ones, WORDS + 1 - count, MPI_INT64_T, 0, 1 + rank, WORDS + 1 - count, MPI_INT64_T,
                       MPI_SUM, window);
        MPI_Rget_accumulate(NULL, 0, MPI_INT64_T, &seen, 1, MPI_INT64_T, 0, 1 + rank, 1, MPI_INT64_T,
                            MPI_NO_OP, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        REQUIRE(seen == round + 1);
        MPI_Win_flush_local(0, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    REQUIRE(rank != 0 || totals[0] == rounds * ranks);
    MPI_Win_free(&window);
}

/* A long run with no flush: each fetch sees all that came before it, where places coincide, overlap in part,
 * and lie at different ranks. Each rank has cells of its own everywhere. */
void accumulate_run(long steps) {
    enum { CELLS = 12 };
    const short ones[3] = {1, 1, 1};
    short *cells = NULL, model[2][CELLS] = {{0}};
    short(*fetched)[3] = calloc(steps, sizeof *fetched), (*expected)[3] = calloc(steps, sizeof *expected);
    MPI_Win window;
    MPI_Win_allocate(2 * ranks * sizeof *model, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &window);
    memset(cells, 0, 2 * ranks * sizeof *model);
    MPI_Win_fence(0, window);
    unsigned seed = 1 + rank;
    for (long step = 0; step < steps; step++) {
        const int side = step / 300 % 2, count = 1 + rand_r(&seed) % 3, first = rand_r(&seed) % (CELLS - 2);
        const int target = (rank + side) % ranks, at = (2 * rank + side) * CELLS + first,
                  choice = rand_r(&seed) % 4;
        short* own = &model[side][first];
        if (choice == 0) {
            MPI_Accumulate(ones, count, MPI_SHORT, target, at, count, MPI_SHORT, MPI_REPLACE, window);
            memcpy(own, ones, count * sizeof *own);
        } else if (choice == 1) {
            static const short seven = 7;
            MPI_Compare_and_swap(&seven, ones, fetched[step], MPI_SHORT, target, at, window);
            if ((expected[step][0] = *own) == 1) *own = seven;
        } else {
            MPI_Get_accumulate(ones, count, MPI_SHORT, fetched[step], count, MPI_SHORT, target, at, count,
                               MPI_SHORT, MPI_SUM, window);
            for (int i = 0; i < count; i++) expected[step][i] = own[i]++;
        }
    }
    MPI_Win_fence(0, window);
    REQUIRE(memcmp(fetched, expected, steps * sizeof *fetched) == 0);
    REQUIRE(memcmp(&cells[2 * rank * CELLS], model[0], sizeof *model) == 0);
    MPI_Win_free(&window);
    free(fetched);
    free(expected);
}

/* A lone atomic takes no lock, yet must not fall between the get and the put of another rank's long sum. */
void tickets_among_sums(long rounds) {
    enum { WORDS = 100 };
    int64_t *totals = NULL, ones[WORDS], ticket = 0, last = -1;
    MPI_Win window;
    MPI_Win_allocate(sizeof ones, sizeof *ones, MPI_INFO_NULL, WORLD, &totals, &window);
    for (int i = 0; i < WORDS; i++) ones[i] = 1, totals[i] = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    for (long round = 0; round < rounds; round++) {
        if ((round + rank) % 3 == 0)
            MPI_Accumulate(ones, WORDS, MPI_INT64_T, 0, 0, WORDS, MPI_INT64_T, MPI_SUM, window);
        MPI_Fetch_and_op(ones, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        REQUIRE(ticket > last + ((round + rank) % 3 == 0));
        last = ticket;
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    REQUIRE(rank != 0 || totals[0] == totals[1] + rounds * ranks);
    MPI_Win_free(&window);
}
