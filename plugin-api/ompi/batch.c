#include "batch.h"

// Both are packed. The pairs of MPI_MINLOC and MPI_MAXLOC have gaps, which Open MPI's operations expect.
static void reduce(const void* operands, void* values, size_t length, MPI_Datatype element, MPI_Op op) {
    const int count = (int)(length / element->super.size);
    const size_t span = count * (element->super.ub - element->super.lb);
    if (span == length)
        return (void)ompi_osc_base_sndrcv_op(operands, count, element, values, count, element, op);
    char* spread = room_for(2 * span);
    const struct data spread_operands = {spread, count, element},
                      spread_values = {spread + span, count, element};
    unpack(operands, length, spread_operands);
    unpack(values, length, spread_values);
    ompi_osc_base_sndrcv_op(spread, count, element, spread + span, count, element, op);
    pack(spread_values, values);
    free(spread);
}

static void move_values(enum direction direction, struct window* window, const struct step* step) {
    const struct target target = {window, window->batch->peer, step->place};
    transfer(direction, bytes_at(window->batch->values + step->at, length_of(step->place)), &target, NULL);
}

static uintptr_t end_of(struct data place) {
    return (uintptr_t)place.base + place.count * (place.type->super.ub - place.type->super.lb);
}

// NULL if it overlaps an earlier step in part. `end` is the highest that those reach.
static struct step* find_owner(struct step* first, struct step* step, uintptr_t end) {
    const struct data place = step->place;
    for (struct step* other = step; (uintptr_t)place.base < end && other-- > first;) {
        if ((uintptr_t)place.base >= end_of(other->place) || (uintptr_t)other->place.base >= end_of(place))
            continue;
        const bool is_same = other->place.base == place.base && other->place.count == place.count &&
                             other->place.type == place.type;
        return is_same ? other->owner : NULL;
    }
    return step;
}

// Asks for the values of as many steps as can be applied together, and gives the first that cannot.
static struct step* fetch_values(struct window* window, struct step* first, const struct step* last) {
    struct step* step = first;
    for (uintptr_t end = 0; step < last && (step->owner = find_owner(first, step, end)); ++step) {
        if (step->owner != step) continue;
        if (step->op != MPI_REPLACE || step->result) move_values(GET, window, step);
        if (end_of(step->place) > end) end = end_of(step->place);
    }
    return step;
}

static void apply(struct batch* batch, const struct step* step) {
    const size_t length = length_of(step->place);
    const char* operands = batch->operands + step->at;
    char* values = batch->values + step->owner->at;
    if (step->result) memcpy(step->result, values, length);
    if (step->op == MPI_NO_OP || (step->compares && memcmp(values, operands + length, length) != 0)) return;
    step->op == MPI_REPLACE ? (void)memcpy(values, operands, length)
                            : reduce(operands, values, length, step->place.type, step->op);
    step->owner->has_changed = true;
}

static void run_here(struct window* window) {
    struct batch* batch = window->batch;
    for (struct step *first = batch->steps, *last = first + batch->count, *next; first < last; first = next) {
        next = fetch_values(window, first, last);
        flush(batch->peer);
        for (const struct step* step = first; step < next; ++step) apply(batch, step);
        for (const struct step* step = first; step < next; ++step) {
            if (step->has_changed) move_values(PUT, window, step);
        }
        flush(batch->peer);
    }
}

void run_batch(struct window* window, weir_request* request) {
    struct batch* batch = window->batch;
    enum hold hold = SHARED;
    for (size_t i = 0; i < batch->count && hold == SHARED; ++i) {
        if (!suits_atomics(window, &batch->steps[i])) hold = EXCLUSIVE;
    }
    acquire(window, batch->peer, ACCUMULATE_LOCK, hold);
    for (size_t i = 0; i < batch->count && hold == SHARED; ++i) post_atomics(window, &batch->steps[i]);
    if (hold == EXCLUSIVE) run_here(window);
    release(window, batch->peer, ACCUMULATE_LOCK, hold, request);
    batch->count = batch->used = 0;
}
