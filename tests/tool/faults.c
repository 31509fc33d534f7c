/* Preloaded between the weir command and libweir.so, to make things go wrong. The environment says what:
 *
 *   FAULT_HOST=NAME             the host's name
 *   FAULT_FLIP="N OFFSET SIZE"  flips a byte of the Nth (from 0) send, put, get or atomic of SIZE bytes
 *   FAULT_SLOW="A B"            slows the messages between ranks A and B of a sweep; a B of -1 means all
 *   FAULT_CUT="A B"             fails them
 *   FAULT_STOP=N                stops weir stat before the Nth (from 0) question that it asks
 *
 * Ranks are known by the order in which a sweep adds them, itself included, to its measuring worker. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/weir.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { MOST_RANKS = 64, USUAL_DELAY_US = 2000, SLOW_DELAY_US = 300000, BURST = 16 };

static weir_worker* measuring;
static weir_address own_address;
static weir_peer peers[MOST_RANKS];
static int ranks;
static int own_rank = -1;
static uint8_t* flip_on_completion;

int gethostname(char* name, size_t length) {
    const char* pretended = getenv("FAULT_HOST");
    if (!pretended) return REAL(gethostname)(name, length);
    snprintf(name, length, "%s", pretended);
    return 0;
}

weir_status weir_report_process(int pid, char** json) {
    static long asked;
    const char* value = getenv("FAULT_STOP");
    if (value && asked++ == strtol(value, NULL, 10)) raise(SIGSTOP);
    return REAL(weir_report_process)(pid, json);
}

weir_status weir_worker_address(weir_worker* worker, weir_address* address) {
    const weir_status status = REAL(weir_worker_address)(worker, address);
    measuring = worker;
    own_address = *address;
    return status;
}

weir_status weir_peer_add(weir_worker* worker, const weir_address* address, weir_peer* peer) {
    const weir_status status = REAL(weir_peer_add)(worker, address, peer);
    if (worker != measuring || ranks == MOST_RANKS) return status;
    if (memcmp(address, &own_address, sizeof *address) == 0) own_rank = ranks;
    peers[ranks++] = *peer;
    return status;
}

static bool is_route(const char* variable, const weir_worker* worker, weir_peer peer) {
    const char* value = getenv(variable);
    int one = 0, other = 0;
    if (!value || worker != measuring || sscanf(value, "%d %d", &one, &other) != 2) return false;
    if (own_rank == one) return other < 0 || peer == peers[other];
    return (other < 0 || own_rank == other) && peer == peers[one];
}

/* The offset to flip in this operation, or -1. */
static long flip_offset(const weir_worker* worker, size_t length) {
    static long seen;
    const char* value = getenv("FAULT_FLIP");
    long number = 0, offset = 0, size = 0;
    if (!value || worker != measuring || sscanf(value, "%ld %ld %ld", &number, &offset, &size) != 3)
        return -1;
    return (long)length == size && seen++ == number ? offset : -1;
}

static const void* perhaps_flipped(const weir_worker* worker, const void* buffer, size_t length) {
    static uint8_t* copy;
    const long offset = flip_offset(worker, length);
    if (offset < 0) return buffer;
    copy = memcpy(malloc(length), buffer, length);
    copy[offset] ^= 0x10;
    return copy;
}

/* Every route gets some delay, so that the machine's own noise is small beside what is typical. It holds up
 * each ping, and each burst of a stream. */
static void perhaps_delay(const weir_worker* worker, weir_peer peer, size_t length) {
    static unsigned streamed;
    if (!getenv("FAULT_SLOW") || worker != measuring || (length > 8 && streamed++ % BURST != 0)) return;
    usleep(is_route("FAULT_SLOW", worker, peer) ? SLOW_DELAY_US : USUAL_DELAY_US);
}

weir_status weir_receive(weir_worker* worker, weir_peer peer, uint64_t tag, void* buffer, size_t length,
                         void* user, const weir_options* options) {
    if (is_route("FAULT_CUT", worker, peer)) peer = 0;
    return REAL(weir_receive)(worker, peer, tag, buffer, length, user, options);
}

weir_status weir_send(weir_worker* worker, weir_peer peer, uint64_t tag, const void* buffer, size_t length,
                      void* user, const weir_options* options) {
    if (!options || !(options->flags & WEIR_UNTAGGED)) {
        perhaps_delay(worker, peer, length);
        buffer = perhaps_flipped(worker, buffer, length);
    }
    return REAL(weir_send)(worker, peer, tag, buffer, length, user, options);
}

weir_status weir_put(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset, const void* buffer,
                     size_t length, void* user, const weir_options* options) {
    return REAL(weir_put)(worker, peer, key, offset, perhaps_flipped(worker, buffer, length), length, user,
                          options);
}

/* What is fetched can only be spoilt once it has come. Its completion is known by a flag in its label. */
enum { SPOIL = 1 << 30 };

static weir_options marked(const weir_worker* worker, void* buffer, size_t length,
                           const weir_options* given) {
    weir_options options = given ? *given : (weir_options){.size = sizeof options};
    const long offset = flip_offset(worker, length);
    if (offset >= 0) {
        flip_on_completion = (uint8_t*)buffer + offset;
        options.label |= SPOIL;
    }
    return options;
}

weir_status weir_get(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset, void* buffer,
                     size_t length, void* user, const weir_options* given) {
    const weir_options options = marked(worker, buffer, length, given);
    return REAL(weir_get)(worker, peer, key, offset, buffer, length, user, &options);
}

weir_status weir_atomic(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                        const weir_atomic_args* args, void* user, const weir_options* given) {
    const weir_options options = marked(worker, args->fetched, sizeof(uint64_t), given);
    return REAL(weir_atomic)(worker, peer, key, offset, args, user, &options);
}

weir_status weir_poll(weir_worker* worker, weir_completion* completions, size_t capacity, size_t* count) {
    const weir_status status = REAL(weir_poll)(worker, completions, capacity, count);
    for (size_t index = 0; status == WEIR_OK && index < *count; ++index) {
        weir_completion* done = &completions[index];
        if ((done->kind != WEIR_GET && done->kind != WEIR_ATOMIC) || !(done->label & SPOIL)) continue;
        done->label &= ~SPOIL;
        *flip_on_completion ^= 0x10;
    }
    return status;
}
