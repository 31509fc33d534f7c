// A reader-writer lock in a target's memory, worked by the origins' atomics. With no rival it takes one round
// trip. Writers that meet a rival queue by ticket, and readers give those a turn first.
#include "progress.h"
#include "window.h"

static const uint64_t reader = 1, writer = 1ull << READER_BITS, queued_writer = 2ull << READER_BITS;

// A reader that holds the lock may be waiting for one that wants it, which therefore defers only so long.
static const double seconds_of_deference = 0.05;

struct word {
    weir_peer peer;
    uint64_t key, offset;
};

#define WORD(window, peer, name, field) \
    ((struct word){peer, (window)->key + 1, (name) * sizeof(struct lock) + offsetof(struct lock, field)})

static void post_atomic(struct word word, weir_atomic_op op, uint64_t operand, uint64_t compare,
                        uint64_t* fetched, weir_request* request) {
    const weir_atomic_args args = {sizeof args, op, WEIR_UINT64, &operand, &compare, fetched};
    const weir_options options = options_for(request);
    POST(weir_atomic(worker, word.peer, word.key, word.offset, &args, request, &options));
}

static uint64_t fetch(struct word word, weir_atomic_op op, uint64_t operand, uint64_t compare) {
    uint64_t fetched = 0;
    weir_request request;
    begin_on_stack(&request);
    post_atomic(word, op, operand, compare, &fetched, &request);
    await(&request);
    return fetched;
}

static void add(struct word word, uint64_t step) { post_atomic(word, WEIR_ATOMIC_ADD, step, 0, NULL, NULL); }
static uint64_t fetch_add(struct word word, uint64_t step) { return fetch(word, WEIR_ATOMIC_ADD, step, 0); }
static uint64_t load(struct word word) { return fetch(word, WEIR_ATOMIC_LOAD, 0, 0); }
static uint64_t swap_if(struct word word, uint64_t expected, uint64_t value) {
    return fetch(word, WEIR_ATOMIC_COMPARE_SWAP, value, expected);
}

// A reader that is counted while a writer holds the lock is next, since no other writer can then take it.
static void acquire_shared(struct word state, struct word tickets, struct word turn) {
    uint64_t seen = fetch_add(state, reader);
    if (seen >= queued_writer) {
        add(state, -reader);
        const double end = seconds() + seconds_of_deference;
        for (const uint64_t last = load(tickets); load(turn) < last && seconds() < end;) continue;
        seen = fetch_add(state, reader);
    }
    while (seen & writer) seen = load(state);
}

static void acquire_exclusive(struct word state, struct word tickets, struct word turn) {
    if (swap_if(state, 0, writer) == 0) return;
    add(state, queued_writer);
    for (const uint64_t ticket = fetch_add(tickets, 1); load(turn) != ticket;) continue;
    for (uint64_t seen = queued_writer, free = 0; seen != free;) {
        free = seen - seen % queued_writer;
        seen = swap_if(state, free, free - queued_writer + writer);
    }
    add(turn, 1);
}

void acquire(struct window* window, weir_peer peer, enum lock_name name, enum hold hold) {
    (hold == SHARED ? acquire_shared : acquire_exclusive)(
        WORD(window, peer, name, state), WORD(window, peer, name, tickets), WORD(window, peer, name, turn));
}

// A transport may hold back the last of a burst until the next poll, and the caller may go on to compute.
void release(struct window* window, weir_peer peer, enum lock_name name, enum hold hold,
             weir_request* request) {
    post_atomic(WORD(window, peer, name, state), WEIR_ATOMIC_ADD, hold == SHARED ? -reader : -writer, 0, NULL,
                request);
    pml_progress();
}
