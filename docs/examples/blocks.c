/* A block server. It maps a file and hands out the key; its clients then read and write with no call by it.
 *
 *   blocks serve HOST:PORT FILE              until SIGINT or SIGTERM
 *   blocks write HOST:PORT OFFSET            from standard input
 *   blocks read  HOST:PORT OFFSET LENGTH     to standard output
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "example.h"

enum { TAG_KEY = 1, BLOCK = 1 << 20 };

static char block[BLOCK];
static node self;
static volatile sig_atomic_t stopping;

static void stop(int number) {
    stopping = number;
    weir_wake(self.worker); /* NOLINT(bugprone-signal-handler): weir_wake() is made for this */
}

static void answer(const weir_completion* done, uint64_t key) {
    if (done->kind == WEIR_EVENT_PEER_ARRIVED) warnx("client %" PRIx64 " arrived", done->peer);
    if (done->status != WEIR_OK) warnx("client %" PRIx64 ": %s", done->peer, done->error);
    if (done->kind != WEIR_RECEIVE) return;
    /* A client that has gone already is its own loss, and no reason to stop. */
    if (weir_send(self.worker, done->peer, TAG_KEY, &key, sizeof key, NULL,
                  WEIR_OPTIONS(.flags = WEIR_INJECT | WEIR_QUIET)) != WEIR_OK) {
        warnx("%s", weir_last_error());
    }
    check(weir_receive(self.worker, WEIR_ANY_PEER, TAG_KEY, NULL, 0, NULL, NULL));
}

static void serve(const char* name, const char* path) {
    const int file = open(path, O_RDWR);
    if (file < 0) err(1, "%s", path);
    const size_t size = lseek(file, 0, SEEK_END);
    void* contents = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (contents == MAP_FAILED) err(1, "mapping %s", path);

    weir_region* region;
    uint64_t key;
    self = open_server(name, WEIR_WORKER_EVENTS);
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    check(weir_region_open(self.worker, contents, size, WEIR_ACCESS_READ | WEIR_ACCESS_WRITE, NULL, &region));
    check(weir_region_key(region, &key));
    check(weir_receive(self.worker, WEIR_ANY_PEER, TAG_KEY, NULL, 0, NULL, NULL));
    while (!stopping) {
        weir_completion done[16];
        size_t count;
        check(weir_wait(self.worker, done, 16, &count, WEIR_FOREVER));
        for (size_t i = 0; i < count; ++i) answer(&done[i], key);
    }
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    check(weir_region_close(region)); /* no client touches the file after this */
    if (msync(contents, size, MS_SYNC) != 0) err(1, "saving %s", path);
    close_server(self);
}

static uint64_t ask_for_key(weir_peer server) {
    uint64_t key;
    check(weir_receive(self.worker, server, TAG_KEY, &key, sizeof key, NULL,
                       WEIR_OPTIONS(.timeout_ms = PATIENCE_MS)));
    check(weir_send(self.worker, server, TAG_KEY, NULL, 0, NULL, WEIR_OPTIONS(.flags = WEIR_QUIET)));
    next_success(self.worker);
    return key;
}

static void write_blocks(weir_peer server, uint64_t offset) {
    const uint64_t key = ask_for_key(server);
    for (size_t length; (length = fread(block, 1, BLOCK, stdin)) > 0; offset += length) {
        check(weir_put(self.worker, server, key, offset, block, length, NULL,
                       WEIR_OPTIONS(.flags = WEIR_DELIVERED, .timeout_ms = PATIENCE_MS)));
        next_success(self.worker);
    }
    if (ferror(stdin)) err(1, "reading standard input");
}

static void read_blocks(weir_peer server, uint64_t offset, uint64_t left) {
    const uint64_t key = ask_for_key(server);
    for (size_t length; (length = left < BLOCK ? left : BLOCK) > 0; offset += length, left -= length) {
        check(weir_get(self.worker, server, key, offset, block, length, NULL,
                       WEIR_OPTIONS(.timeout_ms = PATIENCE_MS)));
        next_success(self.worker);
        if (fwrite(block, 1, length, stdout) != length || fflush(stdout)) err(1, "writing standard output");
    }
}

static uint64_t bytes(const char* text) {
    char* end;
    const uint64_t value = strtoull(text, &end, 10);
    if (end == text || *end) errx(2, "'%s' is not a number of bytes", text);
    return value;
}

int main(int argc, char** argv) {
    weir_peer server;
    if (argc == 4 && strcmp(argv[1], "serve") == 0) {
        serve(argv[2], argv[3]);
    } else if (argc == 4 && strcmp(argv[1], "write") == 0) {
        self = open_client(argv[2], &server);
        write_blocks(server, bytes(argv[3]));
        close_client(self);
    } else if (argc == 5 && strcmp(argv[1], "read") == 0) {
        self = open_client(argv[2], &server);
        read_blocks(server, bytes(argv[3]), bytes(argv[4]));
        close_client(self);
    } else {
        errx(2, "usage: serve HOST:PORT FILE | write HOST:PORT OFFSET | read HOST:PORT OFFSET LENGTH");
    }
}
