/* Clients for the example store.
 *
 *   store_client check HOST:PORT NAME ROUNDS    sets a value and reads it back; a dot for each round
 *   store_client flood HOST:PORT TAG            sends requests without end, and takes no reply
 */
#include <stdlib.h>
#include <unistd.h>

#include "../../docs/examples/store.h"

static char written[1 << 20], read_back[sizeof written];

/* A transfer fails by its deadline if this process was stopped for long. */
static struct reply insist(node self, weir_peer server, uint32_t action, const char* name, void* value,
                           uint32_t length) {
    struct reply reply;
    do reply = call_store(self.worker, server, action, name, value, length);
    while (reply.outcome == STORE_FAILED);
    if (reply.outcome != STORE_DONE) errx(1, "the outcome was %u", reply.outcome);
    return reply;
}

static void check_values(node self, weir_peer server, const char* name, long rounds) {
    srandom(getpid());
    while (rounds-- > 0) {
        const uint32_t length = random() % (sizeof written >> random() % 16);
        for (uint32_t at = 0, mix = random() | 1; at < length; ++at)
            written[at] = (char)((at + 1) * mix >> 13);
        insist(self, server, STORE_SET, name, written, length);
        if (insist(self, server, STORE_GET, name, read_back, sizeof read_back).length != length ||
            memcmp(written, read_back, length) != 0)
            errx(1, "a value of %u bytes came back wrong", length);
        if (write(STDOUT_FILENO, ".", 1) != 1) err(1, "reporting");
    }
    close_client(self);
}

static void flood(node self, weir_peer server, uint64_t tag) {
    const struct request request = {.action = STORE_GET, .length = LONGEST_VALUE, .name = "steady"};
    for (int under_way = 0;; --under_way, next(self.worker)) {
        for (; under_way < 32; ++under_way)
            check(weir_send(self.worker, server, tag, &request, sizeof request, NULL, NULL));
    }
}

int main(int argc, char** argv) {
    if (argc < 4) errx(2, "too few arguments");
    weir_peer server;
    const node self = open_client(argv[2], &server);
    argc == 5 ? check_values(self, server, argv[3], strtol(argv[4], NULL, 10))
              : flood(self, server, strtol(argv[3], NULL, 10));
}
