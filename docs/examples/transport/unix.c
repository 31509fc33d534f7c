/* A whole transport for weir: Unix sockets that keep message boundaries, so one frame is one packet.
 *
 *     cc -shared -fPIC -o libweir-unix.so unix.c $(pkg-config --cflags weir)
 *     WEIR_TRANSPORT_PATH=$PWD WEIR_TRANSPORTS=unix your-program
 *
 * It leaves out all that is optional. See weir-transport(7).
 */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
#include <weir/transport.h>

enum { MAX_FRAME = 16384, MAX_UNANSWERED = 16, BATCH = 32, RETRY_NS = 10000000 };
enum greeting { HELLO = 1, WELCOME, REFUSAL }; /* the first byte of each side's first packet */

/* ---- Descriptors, which a forked child must not keep: its copy would hide its parent's death ---- */

struct descriptor {
    int number;
    LIST_ENTRY(descriptor) entry;
};

static LIST_HEAD(, descriptor) descriptors;
static pthread_mutex_t descriptors_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&descriptors_lock); }
static void unlock(void) { pthread_mutex_unlock(&descriptors_lock); }

/* Call lock() before making the descriptor; this unlocks. */
static int hold(struct descriptor* descriptor, int number) {
    descriptor->number = number;
    if (number >= 0) LIST_INSERT_HEAD(&descriptors, descriptor, entry);
    unlock();
    return number >= 0;
}

static void drop(struct descriptor* descriptor) {
    if (descriptor->number < 0) return;
    lock();
    LIST_REMOVE(descriptor, entry);
    close(descriptor->number);
    descriptor->number = -1;
    unlock();
}

static void drop_all(void) {
    struct descriptor* descriptor;
    LIST_FOREACH(descriptor, &descriptors, entry) close(descriptor->number);
    LIST_INIT(&descriptors);
    unlock();
}

__attribute__((constructor)) static void prepare_for_fork(void) { pthread_atfork(lock, unlock, drop_all); }

static int hold_socket(struct descriptor* descriptor) {
    lock();
    return hold(descriptor, socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static weir_status failure(weir_reason* reason, const char* doing, weir_status status) {
    const int limit = errno == EMFILE || errno == ENFILE;
    snprintf(reason->text, sizeof reason->text, "%s: %s%s", doing, strerror(errno),
             limit ? "; raise `ulimit -n`" : "");
    return limit ? WEIR_ERR_LIMIT : status;
}

/* ---- Links ---- */

struct link {
    weir_link limits; /* first, so that the core's pointer is ours */
    weir_endpoint* endpoint;
    weir_owner* owner;
    enum { DIALLING, ANSWERING, OPEN } state;
    struct descriptor socket;
    LIST_ENTRY(link) entry;
};

struct weir_endpoint {
    weir_watcher watcher; /* first, likewise */
    const weir_core* core;
    struct descriptor epoll, listener;
    int unanswered;
    LIST_HEAD(, link) links, closing;
    _Alignas(8) char outgoing[MAX_FRAME];
    char incoming[MAX_FRAME];
};

static socklen_t name_of(uint64_t incarnation, struct sockaddr_un* name) {
    *name = (struct sockaddr_un){.sun_family = AF_UNIX}; /* the leading NUL makes it abstract: no file */
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "weir-unix-%016" PRIx64, incarnation);
}

static struct link* new_link(weir_endpoint* endpoint) {
    struct link* link = malloc(sizeof *link);
    if (!link) return NULL;
    *link = (struct link){.limits.max_frame = MAX_FRAME, .endpoint = endpoint, .socket.number = -1};
    LIST_INSERT_HEAD(&endpoint->links, link, entry);
    return link;
}

static int listen_for(struct link* link, int change, uint32_t events) {
    struct epoll_event event = {.events = events, .data.ptr = link};
    return epoll_ctl(link->endpoint->epoll.number, change, link->socket.number, &event) == 0;
}

static void hang_up(struct link* link) {
    listen_for(link, EPOLL_CTL_DEL, 0);
    drop(&link->socket);
}

static void free_link(struct link* link) {
    if (link->state == ANSWERING) --link->endpoint->unanswered;
    hang_up(link);
    LIST_REMOVE(link, entry);
    free(link);
}

/* After a failure both ends read what had arrived and then the end, so only receive() reports breaks. */
static void transmit(struct link* link, const void* packet, size_t length) {
    if (send(link->socket.number, packet, length, MSG_NOSIGNAL) < 0) shutdown(link->socket.number, SHUT_RDWR);
}

static void greet(struct link* link, enum greeting kind, const void* text, size_t length) {
    char packet[1 + WEIR_MAX_GREETING] = {kind};
    if (length > 0) memcpy(packet + 1, text, length);
    transmit(link, packet, 1 + length);
}

static weir_status dial(weir_endpoint* endpoint, const weir_dial* request, weir_owner* owner,
                        weir_link** result, weir_reason* reason) {
    struct sockaddr_un name;
    const socklen_t name_length = name_of(request->incarnation, &name);
    struct link* link = new_link(endpoint);
    if (!link) return failure(reason, "making a link", WEIR_ERR_NO_MEMORY);
    if (!hold_socket(&link->socket) ||
        connect(link->socket.number, (struct sockaddr*)&name, name_length) != 0 ||
        !listen_for(link, EPOLL_CTL_ADD, EPOLLIN)) {
        /* Only a refusal shows that the peer has gone. A full backlog gives EAGAIN. */
        const weir_status cause = errno == ECONNREFUSED ? WEIR_ERR_NOT_FOUND : WEIR_ERR_SYSTEM;
        const weir_status status =
            errno == EAGAIN ? WEIR_AGAIN : failure(reason, "dialling a Unix socket", cause);
        free_link(link);
        return status;
    }
    link->owner = owner;
    greet(link, HELLO, request->hello, request->hello_length);
    *result = &link->limits;
    return WEIR_OK;
}

static weir_status welcome(weir_link* base, weir_owner* owner, const void* reply, size_t length,
                           weir_reason* reason) {
    struct link* link = (struct link*)base;
    if (!listen_for(link, EPOLL_CTL_ADD, EPOLLIN)) return failure(reason, "adding to epoll", WEIR_ERR_LIMIT);
    --link->endpoint->unanswered;
    link->state = OPEN;
    link->owner = owner;
    greet(link, WELCOME, reply, length);
    return WEIR_OK;
}

static void refuse(weir_link* base, const void* reply, size_t length) {
    greet((struct link*)base, REFUSAL, reply, length);
    free_link((struct link*)base);
}

/* What was committed lies in the peer's socket already, so every close is graceful. */
static void close_link(weir_link* base, int graceful) {
    struct link* link = (struct link*)base;
    (void)graceful;
    hang_up(link);
    LIST_REMOVE(link, entry);
    LIST_INSERT_HEAD(&link->endpoint->closing, link, entry); /* closed() may come only from poll() */
}

/* ---- Frames ---- */

/* A socket that is writable takes a whole frame, so commit() never has to queue one. */
static void* reserve(weir_link* base, size_t length) {
    struct link* link = (struct link*)base;
    struct pollfd room = {.fd = link->socket.number, .events = POLLOUT};
    (void)length;
    if (poll(&room, 1, 0) == 1) return link->endpoint->outgoing;
    listen_for(link, EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT);
    return NULL;
}

static void commit(weir_link* base, size_t length) {
    struct link* link = (struct link*)base;
    transmit(link, link->endpoint->outgoing, length);
}

/* Handles one packet, and says whether to read another. */
static int receive(struct link* link) {
    const weir_core* core = link->endpoint->core;
    char* packet = link->endpoint->incoming;
    const ssize_t length = recv(link->socket.number, packet, MAX_FRAME, MSG_TRUNC);
    if (length < 0 && errno == EAGAIN) return 0;
    if (length < 0 && errno == ECONNRESET) return 1; /* it comes ahead of packets that had arrived */
    const int greeting = length > 0 && length <= 1 + WEIR_MAX_GREETING ? packet[0] : 0;

    if (link->state == OPEN && length > 0 && length <= MAX_FRAME) {
        core->received(link->owner, packet, length, 0);
        return 1;
    }
    if (link->state == DIALLING && greeting == WELCOME) {
        link->state = OPEN;
        core->connected(link->owner, packet + 1, length - 1);
        return 1;
    }
    listen_for(link, EPOLL_CTL_DEL, 0); /* the next move is the core's */
    if (link->state == ANSWERING && greeting == HELLO) {
        core->requested(core, &link->limits, packet + 1, length - 1);
    } else if (link->state == ANSWERING) {
        free_link(link);
    } else if (link->state == DIALLING && greeting == REFUSAL) {
        core->refused(link->owner, packet + 1, length - 1);
    } else if (link->state == DIALLING) {
        core->broken(link->owner, length > 0 ? WEIR_ERR_UNREACHABLE : WEIR_AGAIN,
                     "the dial had no proper answer");
    } else if (length > 0) {
        core->broken(link->owner, WEIR_ERR_PROTOCOL, "the peer sent a frame that is too long");
    } else {
        core->broken(link->owner, WEIR_ERR_PEER_LOST, "the peer's Unix socket closed");
    }
    return 0;
}

/* ---- Endpoints ---- */

static int listen_for_dials(weir_endpoint* endpoint, int change, uint32_t events) {
    struct epoll_event event = {.events = events, .data.ptr = NULL};
    return epoll_ctl(endpoint->epoll.number, change, endpoint->listener.number, &event) == 0;
}

static void answer(weir_endpoint* endpoint) {
    struct link* link = endpoint->unanswered < MAX_UNANSWERED ? new_link(endpoint) : NULL;
    if (link) {
        link->state = ANSWERING;
        ++endpoint->unanswered;
        lock();
        if (hold(&link->socket,
                 accept4(endpoint->listener.number, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC))) {
            /* Any user can reach an abstract socket, and could fill the unanswered places. */
            struct ucred peer = {.uid = (uid_t)-1};
            getsockopt(link->socket.number, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
            if (peer.uid != geteuid() || !listen_for(link, EPOLL_CTL_ADD, EPOLLIN)) free_link(link);
            return;
        }
        free_link(link);
    }
    /* Out of places or descriptors: dials wait in the kernel until tick(). */
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    listen_for_dials(endpoint, EPOLL_CTL_MOD, 0);
    endpoint->core->wake_at(endpoint->core, now.tv_sec * UINT64_C(1000000000) + now.tv_nsec + RETRY_NS);
}

static void tick(weir_endpoint* endpoint, uint64_t now) {
    (void)now;
    listen_for_dials(endpoint, EPOLL_CTL_MOD, EPOLLIN);
}

static int progress(weir_endpoint* endpoint) {
    const int closed = !LIST_EMPTY(&endpoint->closing);
    for (struct link *link = LIST_FIRST(&endpoint->closing), *next; link; link = next) {
        weir_owner* owner = link->owner;
        next = LIST_NEXT(link, entry);
        free_link(link);
        endpoint->core->closed(owner);
    }
    struct epoll_event events[BATCH];
    const int count = epoll_wait(endpoint->epoll.number, events, BATCH, 0);
    for (int index = 0; index < count; ++index) {
        struct link* link = events[index].data.ptr;
        if (!link) {
            answer(endpoint);
            continue;
        }
        if (events[index].events & EPOLLOUT) listen_for(link, EPOLL_CTL_MOD, EPOLLIN);
        for (int left = BATCH; left > 0 && receive(link); --left) continue;
    }
    return closed || count > 0;
}

static void ready(weir_watcher* watcher, uint32_t events) {
    (void)events;
    progress((weir_endpoint*)watcher);
}

static weir_status arm(weir_endpoint* endpoint) {
    return LIST_EMPTY(&endpoint->closing) ? WEIR_OK : WEIR_AGAIN;
}

static void free_endpoint(weir_endpoint* endpoint) {
    while (!LIST_EMPTY(&endpoint->links)) free_link(LIST_FIRST(&endpoint->links));
    while (!LIST_EMPTY(&endpoint->closing)) free_link(LIST_FIRST(&endpoint->closing));
    drop(&endpoint->listener);
    drop(&endpoint->epoll);
    free(endpoint);
}

static weir_status endpoint_open(weir_domain* domain, const weir_endpoint_options* options,
                                 weir_endpoint_info* info, weir_endpoint** result, weir_reason* reason) {
    struct sockaddr_un name;
    const socklen_t name_length = name_of(options->incarnation, &name);
    weir_endpoint* endpoint = calloc(1, sizeof *endpoint);
    (void)domain;
    if (!endpoint) return failure(reason, "making an endpoint", WEIR_ERR_NO_MEMORY);
    endpoint->watcher.ready = ready;
    endpoint->core = options->core;
    endpoint->listener.number = -1;
    lock();
    if (!hold(&endpoint->epoll, epoll_create1(EPOLL_CLOEXEC)) || !hold_socket(&endpoint->listener) ||
        bind(endpoint->listener.number, (struct sockaddr*)&name, name_length) != 0 ||
        listen(endpoint->listener.number, SOMAXCONN) != 0 ||
        !listen_for_dials(endpoint, EPOLL_CTL_ADD, EPOLLIN) ||
        options->core->watch(options->core, endpoint->epoll.number, EPOLLIN, &endpoint->watcher) != WEIR_OK) {
        const weir_status status = failure(reason, "listening on a Unix socket", WEIR_ERR_SYSTEM);
        free_endpoint(endpoint);
        return status;
    }
    info->part = (weir_part){.length = 1}; /* it need only be there: a dial brings the incarnation */
    *result = endpoint;
    return WEIR_OK;
}

static void endpoint_close(weir_endpoint* endpoint) {
    endpoint->core->watch(endpoint->core, endpoint->epoll.number, 0, &endpoint->watcher);
    free_endpoint(endpoint);
}

/* ---- The table ---- */

static weir_status domain_open(const weir_host* host, weir_domain** domain, weir_reason* reason) {
    (void)reason;
    *domain = (weir_domain*)host; /* endpoints share nothing, so any pointer will do */
    return WEIR_OK;
}

static void domain_close(weir_domain* domain) { (void)domain; }

const weir_transport* weir_transport_v1(void) {
    static const weir_transport transport = {
        .size = sizeof transport,
        .id = 200,
        .preference = 150,
        .domain_open = domain_open,
        .domain_close = domain_close,
        .endpoint_open = endpoint_open,
        .endpoint_close = endpoint_close,
        .connect = dial,
        .accept = welcome,
        .refuse = refuse,
        .close = close_link,
        .reserve = reserve,
        .commit = commit,
        .poll = progress,
        .arm = arm,
        .tick = tick,
    };
    return &transport;
}
