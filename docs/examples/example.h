/* What the larger examples share. Any failure ends the program with weir's own sentence. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <weir/weir.h>

enum { PATIENCE_MS = 60000 };

typedef struct {
    weir_context* context;
    weir_worker* worker;
} node;

static inline void check(weir_status status) {
    if (status != WEIR_OK) errx(1, "%s", weir_last_error());
}

static inline node open_server(const char* name, uint64_t flags) {
    node server;
    uint16_t port;
    const weir_worker_options options = {.size = sizeof options, .flags = flags, .listen = name};
    check(weir_context_open(NULL, &server.context));
    check(weir_worker_open(server.context, &options, &server.worker));
    check(weir_worker_port(server.worker, &port));
    fprintf(stderr, "listening on port %u\n", port);
    return server;
}

static inline node open_client(const char* server_name, weir_peer* server) {
    node client;
    check(weir_context_open(NULL, &client.context));
    check(weir_worker_open(client.context, NULL, &client.worker));
    check(weir_peer_add_by_name(client.worker, server_name, server));
    return client;
}

/* A close fails if something may not have arrived. To a server, that is only a client that has gone. */
static inline void close_server(node self) {
    if (weir_worker_close(self.worker, PATIENCE_MS) != WEIR_OK) warnx("%s", weir_last_error());
    check(weir_context_close(self.context));
}

static inline void close_client(node self) {
    check(weir_worker_close(self.worker, PATIENCE_MS));
    check(weir_context_close(self.context));
}

/* Sleeps until the next completion, good or bad. */
static inline weir_completion next(weir_worker* worker) {
    weir_completion done;
    for (size_t count = 0; count == 0;) check(weir_wait(worker, &done, 1, &count, WEIR_FOREVER));
    return done;
}

static inline weir_completion next_success(weir_worker* worker) {
    const weir_completion done = next(worker);
    if (done.status != WEIR_OK) errx(1, "%s", done.error);
    return done;
}
