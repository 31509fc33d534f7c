// Accumulates to one target, which run in order under one taking of its accumulate lock.
//
// If each is on a few aligned words, they go as weir's atomics. Otherwise the values are fetched, reduced
// here and put back. The two ways do not exclude each other, so the first shares the lock and the second has
// it alone. Atomics to a peer apply in order, so the lock also keeps one origin's batches in order.
#pragma once

#include "window.h"

enum { MOST_STEPS = 256, BATCH_BYTES = 256 << 10 };

// One operation on elements that lie side by side.
struct step {
    struct data place;  // its type is predefined
    MPI_Op op;
    bool compares;       // MPI_REPLACE only if the value equals the one that follows the operand
    void* result;        // packed, or NULL
    size_t at;           // of its packed operands and values
    struct step* owner;  // the first step on the same place, whose values it shares
    bool has_changed;    // of an owner
};

struct batch {
    weir_peer peer;
    size_t count, used;
    struct step steps[MOST_STEPS];
    _Alignas(max_align_t) char operands[BATCH_BYTES], values[BATCH_BYTES];
};

// Leaves it empty. The request, if any, completes when the results are in; otherwise a flush does.
void run_batch(struct window* window, weir_request* request);

// atomics.c
bool suits_atomics(const struct window* window, const struct step* step);
// Acts on one word with no lock of its own, and waits. False if it is no such word, or a writer has or wants
// the lock.
bool try_lone_atomic(const struct target* target, MPI_Op op, const void* operand, const void* compare,
                     void* result);
void post_atomics(const struct window* window, const struct step* step);
