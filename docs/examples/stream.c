/* Many producers stream lines to one consumer, which writes them out at whatever pace its output allows.
 * Nothing here meters the flow: a send completes only once weir has room for it at the consumer.
 *
 *   stream consume HOST:PORT PRODUCERS     to standard output, until so many producers have finished
 *   stream produce HOST:PORT               from standard input
 */
#include <stdlib.h>
#include <string.h>

#include "example.h"

enum { TAG_LINE = 1, WINDOW = 32, LONGEST_LINE = 4096 };

static char lines[WINDOW][LONGEST_LINE];

static void await_line(weir_worker* worker, char* line) {
    check(weir_receive(worker, WEIR_ANY_PEER, TAG_LINE, line, LONGEST_LINE, line, NULL));
}

static void consume(const char* name, long producers) {
    const node self = open_server(name, 0);
    /* One receive at a time, so that lines complete in each producer's own order. */
    while (producers > 0) {
        await_line(self.worker, lines[0]);
        const weir_completion done = next(self.worker);
        if (done.status != WEIR_OK) {
            warnx("%s", done.error); /* that producer's trouble; the others go on */
        } else if (done.length == 0) {
            --producers;
        } else if (fwrite(done.buffer, 1, done.length, stdout) != done.length) {
            err(1, "writing standard output");
        }
    }
    close_server(self);
}

static void produce(const char* name) {
    weir_peer consumer;
    const node self = open_client(name, &consumer);
    int in_flight = 0;
    for (;;) {
        /* Each completion hands a buffer back, so a slow consumer puts this loop to sleep. */
        char* line = in_flight < WINDOW ? lines[in_flight++] : next_success(self.worker).user;
        const size_t length = fgets(line, LONGEST_LINE, stdin) ? strlen(line) : 0;
        check(weir_send(self.worker, consumer, TAG_LINE, line, length, line, NULL));
        if (length == 0) break; /* an empty message ends the stream */
    }
    while (in_flight-- > 0) next_success(self.worker);
    close_client(self);
}

int main(int argc, char** argv) {
    if (argc == 4 && strcmp(argv[1], "consume") == 0 && atol(argv[3]) > 0) {
        consume(argv[2], atol(argv[3]));
    } else if (argc == 3 && strcmp(argv[1], "produce") == 0) {
        produce(argv[2]);
    } else {
        errx(2, "usage: consume HOST:PORT PRODUCERS | produce HOST:PORT");
    }
}
