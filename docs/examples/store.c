/* A key-value store on several threads. Each has a worker of its own, and all share one port and one table.
 *
 *   store serve HOST:PORT THREADS      until SIGINT or SIGTERM
 *   store set   HOST:PORT NAME         from standard input
 *   store get   HOST:PORT NAME         to standard output
 */
#include "store.h"

#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum { MOST_THREADS = 64, RECEIVES = 8, TRANSFERS_PER_CLIENT = 4, TRANSFER_MS = 10000, CAPACITY = 1 << 30 };

/* ---- The table. A value never changes, so a transfer needs only a reference to it ---- */

struct value {
    char name[NAME_SIZE]; /* first, so that the table compares values as names */
    atomic_int references;
    uint32_t length;
    char bytes[];
};

static void* table;
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t bytes_held;

static int compare(const void* one, const void* other) { return strncmp(one, other, NAME_SIZE); }

static struct value* new_value(const char* name, uint32_t length) {
    const size_t size = sizeof(struct value) + length;
    struct value* value = atomic_fetch_add(&bytes_held, size) + size <= CAPACITY ? malloc(size) : NULL;
    if (!value) {
        bytes_held -= size;
        return NULL;
    }
    memcpy(value->name, name, NAME_SIZE);
    atomic_init(&value->references, 1);
    value->length = length;
    return value;
}

static void release(struct value* value) {
    if (!value || --value->references > 0) return;
    bytes_held -= sizeof *value + value->length;
    free(value);
}

static struct value* look_up(const char* name) {
    pthread_mutex_lock(&table_mutex);
    struct value** entry = tfind(name, &table, compare);
    struct value* value = entry ? *entry : NULL;
    if (value) ++value->references;
    pthread_mutex_unlock(&table_mutex);
    return value;
}

static bool keep(struct value* value) {
    pthread_mutex_lock(&table_mutex);
    struct value** entry = tsearch(value, &table, compare);
    if (entry && *entry != value) release(*entry);
    if (entry) *entry = value, ++value->references;
    pthread_mutex_unlock(&table_mutex);
    return entry;
}

/* ---- One thread's clients ---- */

struct client {
    int transfers;
};

struct server {
    pthread_t thread;
    weir_worker* worker;
    struct request requests[RECEIVES];
};

static atomic_bool stopping;

/* A client that lets its replies pile up is dropped. */
static void answer(weir_worker* worker, weir_peer peer, uint32_t outcome, const struct value* value) {
    struct reply reply = {.outcome = outcome, .length = value ? value->length : 0};
    if (value && value->length <= SHORT_VALUE) memcpy(reply.value, value->bytes, value->length);
    if (weir_send(worker, peer, TAG_REPLY, &reply, sizeof reply, NULL,
                  WEIR_OPTIONS(.flags = WEIR_INJECT | WEIR_QUIET)) != WEIR_OK)
        weir_peer_disconnect(worker, peer);
}

/* The value is whole here, or at the client. */
static void conclude(weir_worker* worker, weir_peer peer, uint32_t action, struct value* value) {
    answer(worker, peer, action == STORE_GET || keep(value) ? STORE_DONE : STORE_BUSY, value);
}

/* The deadline takes the value back from a client that has stopped. */
static bool start_transfer(weir_worker* worker, weir_peer peer, const struct request* request,
                           struct value* value) {
    const weir_status status =
        request->action == STORE_SET
            ? weir_get(worker, peer, request->key, 0, value->bytes, value->length, value,
                       WEIR_OPTIONS(.timeout_ms = TRANSFER_MS))
            : weir_put(worker, peer, request->key, 0, value->bytes, value->length, value,
                       WEIR_OPTIONS(.flags = WEIR_DELIVERED, .timeout_ms = TRANSFER_MS));
    return status == WEIR_OK;
}

static void on_request(weir_worker* worker, weir_peer peer, struct client* client,
                       const struct request* request) {
    if (request->action > STORE_GET || request->length > LONGEST_VALUE)
        return answer(worker, peer, STORE_REFUSED, NULL);
    if (client->transfers >= TRANSFERS_PER_CLIENT) return answer(worker, peer, STORE_BUSY, NULL);
    const bool is_set = request->action == STORE_SET;
    struct value* value = is_set ? new_value(request->name, request->length) : look_up(request->name);
    if (!value) return answer(worker, peer, is_set ? STORE_BUSY : STORE_ABSENT, NULL);

    if (value->length > request->length) {
        answer(worker, peer, STORE_REFUSED, NULL);
    } else if (value->length <= SHORT_VALUE) {
        if (is_set) memcpy(value->bytes, request->value, value->length);
        conclude(worker, peer, request->action, value);
    } else if (start_transfer(worker, peer, request, value)) {
        ++client->transfers;
        return;
    } else {
        answer(worker, peer, STORE_FAILED, NULL);
    }
    release(value);
}

static void on_transfer(weir_worker* worker, const weir_completion* done, struct client* client) {
    if (client && client->transfers > 0) --client->transfers;
    if (done->status == WEIR_OK) {
        conclude(worker, done->peer, done->kind == WEIR_GET ? STORE_SET : STORE_GET, done->user);
    } else if (done->status == WEIR_ERR_TIMEOUT || done->status == WEIR_ERR_ACCESS) {
        answer(worker, done->peer, STORE_FAILED, NULL);
    }
    release(done->user);
}

static void await_request(weir_worker* worker, struct request* request) {
    check(weir_receive(worker, WEIR_ANY_PEER, TAG_REQUEST, request, sizeof *request, request, NULL));
}

static void handle(weir_worker* worker, const weir_completion* done) {
    struct client* client = done->peer_user;
    switch (done->kind) {
        case WEIR_EVENT_PEER_ARRIVED:
            client = calloc(1, sizeof *client);
            if (weir_peer_set_user(worker, done->peer, client) != WEIR_OK) free(client);
            break;
        case WEIR_EVENT_PEER_LOST:
            weir_peer_set_user(worker, done->peer, NULL);
            weir_peer_disconnect(worker, done->peer); /* drops the messages that it has left */
            free(client);
            break;
        case WEIR_RECEIVE:
            if (client && done->status == WEIR_OK && done->length == sizeof(struct request))
                on_request(worker, done->peer, client, done->user);
            await_request(worker, done->user);
            break;
        case WEIR_GET:
        case WEIR_PUT: on_transfer(worker, done, client); break;
        default: break; /* a reply to a client that has gone */
    }
}

/* One completion at a time, so none has a pointer that the one before it has freed. */
static void* serve_clients(void* argument) {
    struct server* server = argument;
    for (int i = 0; i < RECEIVES; ++i) await_request(server->worker, &server->requests[i]);
    while (!stopping) {
        weir_completion done;
        size_t count;
        check(weir_wait(server->worker, &done, 1, &count, WEIR_FOREVER));
        if (count > 0) handle(server->worker, &done);
    }
    return NULL;
}

static void serve(const char* name, long threads) {
    static struct server servers[MOST_THREADS];
    if (threads < 1 || threads > MOST_THREADS) errx(2, "there may be 1 to %d threads", MOST_THREADS);
    sigset_t signals;
    sigemptyset(&signals), sigaddset(&signals, SIGINT), sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    enum { FLAGS = WEIR_WORKER_SHARES_PORT | WEIR_WORKER_EVENTS };
    const node first = open_server(name, FLAGS);
    uint16_t port; /* the name may have had port 0 */
    char bound[320];
    check(weir_worker_port(first.worker, &port));
    snprintf(bound, sizeof bound, "%.*s:%u", (int)(strrchr(name, ':') - name), name, port);
    const weir_worker_options options = {.size = sizeof options, .flags = FLAGS, .listen = bound};
    servers[0].worker = first.worker;
    for (int i = 1; i < threads; ++i) check(weir_worker_open(first.context, &options, &servers[i].worker));
    for (int i = 0; i < threads; ++i) {
        if (pthread_create(&servers[i].thread, NULL, serve_clients, &servers[i]) != 0)
            errx(1, "no more threads");
    }

    int number;
    sigwait(&signals, &number);
    stopping = true;
    for (int i = 0; i < threads; ++i) weir_wake(servers[i].worker);
    for (int i = 0; i < threads; ++i) pthread_join(servers[i].thread, NULL);
    for (int i = 0; i < threads; ++i) {
        if (weir_worker_close(servers[i].worker, 1000) != WEIR_OK) warnx("%s", weir_last_error());
    }
    check(weir_context_close(first.context));
}

/* ---- A client ---- */

static void ask(const char* server_name, uint32_t action, const char* name) {
    static char value[LONGEST_VALUE + 1];
    static const char* const outcomes[] = {"done", "no such name", "the store is busy or full",
                                           "the request was refused", "the transfer failed"};
    const size_t length = action == STORE_SET ? fread(value, 1, sizeof value, stdin) : LONGEST_VALUE;
    if (ferror(stdin)) err(1, "reading standard input");
    if (length > LONGEST_VALUE) errx(2, "a value has at most %d bytes", LONGEST_VALUE);
    weir_peer server;
    const node self = open_client(server_name, &server);
    const struct reply reply = call_store(self.worker, server, action, name, value, length);
    close_client(self);
    if (reply.outcome != STORE_DONE)
        errx(1, "%s", outcomes[reply.outcome < STORE_FAILED ? reply.outcome : STORE_FAILED]);
    if (action == STORE_GET && (fwrite(value, 1, reply.length, stdout) != reply.length || fflush(stdout)))
        err(1, "writing standard output");
}

int main(int argc, char** argv) {
    if (argc == 4 && strcmp(argv[1], "serve") == 0) {
        serve(argv[2], strtol(argv[3], NULL, 10));
    } else if (argc == 4 && strcmp(argv[1], "set") == 0) {
        ask(argv[2], STORE_SET, argv[3]);
    } else if (argc == 4 && strcmp(argv[1], "get") == 0) {
        ask(argv[2], STORE_GET, argv[3]);
    } else {
        errx(2, "usage: serve HOST:PORT THREADS | set HOST:PORT NAME | get HOST:PORT NAME");
    }
}
