/* The interface between libweir.so (the core) and a transport. The core decides, a transport carries.
 *
 * A transport NAME is the shared object libweir-NAME.so, which exports weir_transport_v1(). It makes links:
 * two-way, reliable, ordered carriers of frames. Identity, keys, crossed dials, draining, eviction, matching,
 * flow control and every wait queue are the core's. A broken link loses nothing, since the core replays on a
 * new one, and is never a death by itself: the core decides that, from the statuses of broken() and
 * connect().
 *
 * A link is a connection, which holds something scarce such as a queue pair, or else it is cold: it shares
 * what the endpoint has anyway, and is cheap to make and to keep. Cold links are optional; see `cold` below.
 *
 * A domain belongs to a context, an endpoint to a worker, a link to an endpoint. Calls on one endpoint and
 * its links never overlap, though they come from different threads. Calls on a domain may overlap. No call
 * blocks unless it says so here: each succeeds, fails or says WEIR_AGAIN.
 *
 * A transport makes upcalls only from inside poll(), tick() and a watcher's ready(); watch(), wake_at(),
 * out_of_descriptors(), prefetch(), sought() and the weir_host functions may be called at any time. From an
 * upcall the core calls only deregister_memory(), locate() and mute(). Descriptors must be close-on-exec, and
 * closed in a forked child.
 *
 * Structs grow at their ends. Before using a field that a later weir added, check the `size` that the core
 * set.
 */
#ifndef WEIR_TRANSPORT_H
#define WEIR_TRANSPORT_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_MAX_PART 27      /* a transport's part of an address; all parts, plus 2 bytes each, share 53 */
#define WEIR_MAX_GREETING 192 /* a hello or its reply */
#define WEIR_MAX_HEADER 64    /* the header of a bulk frame */
#define WEIR_MIN_FRAME 256    /* the least max_frame */

typedef struct weir_domain weir_domain;     /* the transport's own */
typedef struct weir_endpoint weir_endpoint; /* the transport's own */
typedef struct weir_owner weir_owner;       /* the core's side of a link */

/* Filled in with a failure other than WEIR_AGAIN: the resource or path, the cause and the remedy. */
typedef struct weir_reason {
    char text[400];
} weir_reason;

/* The start of a transport's link object. The limits hold from connected() or accept() on. */
typedef struct weir_link {
    size_t max_frame; /* for reserve(); at most 1 MiB */
    size_t max_bulk;  /* payload for send_bulk(); 0 if the link has none */
    size_t max_rdma;  /* for write() and read() with a registration; 0 if the link has neither */
    size_t reserved;  /* zero */
} weir_link;

typedef struct weir_part {
    uint8_t length;
    uint8_t bytes[WEIR_MAX_PART];
} weir_part;

/* ---- What the core offers ---- */

/* One for each context; outlives the domain. */
typedef struct weir_host weir_host;
struct weir_host {
    size_t size;
    /* A setting of weir(7) by its name without WEIR_. Sizes are bytes, times milliseconds, switches 0 or 1,
     * and "auto" is -1. Text is "" when unset. An unknown name gives -1 or "". */
    int64_t (*number)(const weir_host* host, const char* name);
    const char* (*text)(const weir_host* host, const char* name);
    void (*log)(const weir_host* host, weir_log_level level, const char* line);
    /* Charges the transport's own queues and pools to MAX_PINNED, evicting idle registrations for room.
     * Gives WEIR_OK or WEIR_ERR_LIMIT. Memory that the core asks to register is charged by the core. */
    weir_status (*charge_pinned)(const weir_host* host, size_t bytes, weir_reason* reason);
    void (*release_pinned)(const weir_host* host, size_t bytes);
    size_t (*pinned_room)(const weir_host* host); /* what could be charged now */
    /* Since 1.1. Nonzero if the environment or the application gave a value, even the default one. */
    int (*is_set)(const weir_host* host, const char* name);
};

/* Embedded in the object that owns a descriptor. `events` are those of epoll. */
typedef struct weir_watcher weir_watcher;
struct weir_watcher {
    void (*ready)(weir_watcher* watcher, uint32_t events);
};

/* One for each endpoint; outlives it. Times are CLOCK_MONOTONIC nanoseconds. */
typedef struct weir_core weir_core;
struct weir_core {
    size_t size;

    /* Adds, changes or (events 0) removes a level-triggered watch; remove it before closing the descriptor.
     * A sleeping worker wakes at once, an idle one looks within 0.1 ms and a busy one within about 10 ms, so
     * watches serve listeners, hang-ups and wake-ups, and poll() serves data. A removed watcher is not
     * called. */
    weir_status (*watch)(const weir_core* core, int descriptor, uint32_t events, weir_watcher* watcher);
    /* Asks for one tick() at `time` or soon after. The earliest request wins, and tick() clears it. */
    void (*wake_at)(const weir_core* core, uint64_t time);

    /* Someone dialled. The core will call accept() or refuse(), perhaps much later, and gets no upcall for
     * this link before accept(). A repeat of one dial must not be reported twice. */
    void (*requested)(const weir_core* core, weir_link* link, const void* hello, size_t length);
    /* The two answers to connect(). After refused(), the core calls close(). */
    void (*connected)(weir_owner* owner, const void* reply, size_t length);
    void (*refused)(weir_owner* owner, const void* reply, size_t length);
    /* The link or dial has failed, and every frame that arrived has been delivered: a prefix of what was
     * sent. It is due promptly, even on a link where the core never sends. The core calls close().
     *
     * For a dial:
     * - WEIR_AGAIN: it was dropped unanswered, and another may work.
     * - WEIR_ERR_NOT_FOUND: the peer's own kernel says that nothing listens there. That is death.
     * - WEIR_ERR_LIMIT: its host says that the worker is there, and has no room for another caller now.
     * - WEIR_ERR_TIMEOUT: its kernel had accepted the dial, and then fell silent, as for a link.
     * - WEIR_ERR_SYSTEM: the network has no route there at present, or rejects the dial.
     * - WEIR_ERR_UNREACHABLE: all else, such as silence for timeout_ms. See WEIR_ENDPOINT_ROUTED.
     *
     * For a link:
     * - WEIR_ERR_TIMEOUT: the host has left questions unanswered for half of PEER_TIMEOUT, counted from the
     *   first of them. The core redials for the other half. The host of a stopped process still answers.
     * - WEIR_ERR_PROTOCOL: the peer broke the transport's rules.
     * - WEIR_ERR_PEER_LOST: all else. It says nothing of the peer, and nor should the reason. */
    void (*broken)(weir_owner* owner, weir_status status, const char* reason);
    /* The one upcall after close(), and the last: the link's resources are free, the transport is done with
     * every buffer and token, and the peer can reach no memory through this link. */
    void (*closed)(weir_owner* owner);

    /* A frame, borrowed for the call, at any alignment. For a bulk frame, `data` is its header and `bulk` the
     * length of its payload, which the transport then places piece by piece, before any later frame:
     * landing() gives the place for the next `*room` bytes (at least 1, at most the rest), or NULL to drop
     * them, and landed() says how many were placed or dropped. A place is good only until the present poll()
     * returns. The core resumes a transfer after the bytes that landed() has counted, so count only those
     * that are surely right. */
    void (*received)(weir_owner* owner, const void* data, size_t length, size_t bulk);
    void* (*landing)(weir_owner* owner, size_t* room);
    void (*landed)(weir_owner* owner, size_t length);

    /* The transfer that took this token has succeeded. One that fails breaks the link instead. */
    void (*done)(weir_owner* owner, void* token);

    /* Since 1.1, with WEIR_ENDPOINT_DESCRIPTORS. EMFILE or ENFILE has kept the transport from taking a caller
     * or finishing a handshake. The process's workers then give up some of their links. */
    void (*out_of_descriptors)(const weir_core* core);
    /* Since 1.1. As requested(), for a dial that asks for a cold link. */
    void (*requested_cold)(const weir_core* core, weir_link* link, const void* hello, size_t length);
    /* Since 1.1. A hint that this link will soon carry a frame, for the core to fetch its own part from
     * memory. It changes nothing. */
    void (*prefetch)(const weir_owner* owner);

    /* Since 1.1. The incarnation of the worker that a hello is for, or 0 if any at this port will do. It
     * changes nothing. */
    uint64_t (*sought)(const weir_core* core, const void* hello, size_t length);
};

/* ---- What a transport offers ---- */

typedef struct weir_endpoint_options {
    size_t size;
    const weir_core* core;
    uint64_t incarnation; /* unique to the worker and no secret: fit for socket names and headers */
    const char* listen;   /* "host:port" for a transport that has resolve(), or NULL */
    uint64_t flags;       /* since 1.1 */
    uint64_t part_room;   /* since 1.1: a longer part would not fit the address */
    /* Since 1.1. The worker opens so many endpoints of this transport, one for each domain, in the order of
     * their positions. Together they keep within the budgets: max_cold_links comes divided, and the rest is
     * for them to share. */
    uint64_t rails;
} weir_endpoint_options;

/* Endpoints of this process that have this flag and the same `listen` share the port. A dial goes to the one
 * that sought() names, and the others to each in turn. */
#define WEIR_LISTEN_SHARED 0x1u
/* Of the worker's endpoints of this transport, this is the one in its address. Most peers dial it. */
#define WEIR_RAIL_ADVERTISED 0x2u

typedef struct weir_endpoint_info {
    size_t size;
    weir_part part;
    uint32_t max_links; /* comes set to MAX_CONNECTIONS; may be lowered, or raised where links are cheap */
    uint16_t port;      /* bound for `listen` */
    uint16_t flags;
    uint16_t reserved[2];
    uint32_t max_cold_links; /* since 1.1; comes set from the budgets, and may be lowered as far as 2 */
} weir_endpoint_info;
/* A dial to a worker that has ended meets only silence, so the core asks a slower transport about it. */
#define WEIR_ENDPOINT_SILENT_DEAD 0x1u
/* The way to a peer can fail and come back, so a failed dial says nothing of the peer unless it is
 * WEIR_ERR_NOT_FOUND. Without this flag, WEIR_ERR_UNREACHABLE from a dial to a peer that had been there means
 * that it has ended. */
#define WEIR_ENDPOINT_ROUTED 0x2u
/* The part is only a hint, and the core may cut it to its first 2 bytes when the address is crowded. */
#define WEIR_ENDPOINT_SHORT_PART 0x4u
/* Each connection holds a descriptor, as does a cold link until its first frame. So the core shares `ulimit
 * -n` out among the endpoints of the process, and may hold fewer than max_links. WEIR_ERR_LIMIT from
 * connect() or accept() counts as out_of_descriptors(). */
#define WEIR_ENDPOINT_DESCRIPTORS 0x10u
/* Only this host can reach the port that was bound for `listen`. */
#define WEIR_ENDPOINT_LOOPBACK 0x20u

typedef struct weir_dial {
    size_t size;
    uint64_t incarnation; /* of the worker sought; 0 when dialling a name */
    weir_part part;       /* its part of the address, unchecked */
    const void* hello;
    size_t hello_length;
    /* Give up after so long with no sign of life; a kernel's acceptance is one. It is short, typically 500 to
     * 5000, and the core repeats dials. A dial that is neither answered nor broken 250 ms later is taken as
     * proof that the host accepted it, for a process that is stopped. */
    uint64_t timeout_ms;
} weir_dial;

/* Registrations allow local reads, and whatever these add. */
#define WEIR_REGISTER_LOCAL_WRITE 0x1u
#define WEIR_REGISTER_REMOTE_READ 0x2u
#define WEIR_REGISTER_REMOTE_WRITE 0x4u

/* The start of a transport's registration object. Peers name its bytes by their virtual addresses. */
typedef struct weir_registration {
    uint64_t remote_key;
    /* Since 1.1; an older core ignores it. Zero at first. The transport may set it for good, as when its
     * device is reset, on any thread, but only while every link of the domain has been closed(), and ordered
     * before any later link. The core then uses neither it nor its key, and still deregisters it, perhaps
     * much later. */
    uint64_t revoked;
    uint64_t reserved[2]; /* zero */
} weir_registration;

typedef struct weir_transfer {
    size_t size;
    void* local;
    size_t length;
    const weir_registration*
        registration; /* NULL: at most max_frame bytes, through the transport's own pool */
    uint64_t remote_address;
    uint64_t remote_key;
    void* token;
} weir_transfer;

typedef struct weir_bulk {
    size_t size;
    const void* header; /* copied */
    size_t header_length;
    const void* payload; /* not empty */
    size_t length;
    uint64_t flags;
    void* token;
} weir_bulk;

/* The payload will not be wanted back early, so its pages may be lent to the kernel until the peer has them.
 */
#define WEIR_BULK_LEND_PAGES 0x1u

/* Where the other end of a link is. */
typedef struct weir_location {
    char text[64];
    uint32_t flags;
    uint32_t rail; /* which of the endpoint's own it uses, as list_rails() has them */
} weir_location;

/* It is not where its address says, so a dial there may not reach it: NAT or a relay may lie between. */
#define WEIR_LOCATION_ELSEWHERE 0x1u

#define WEIR_MAX_RAILS 8 /* of one transport */

/* One local port or interface. */
typedef struct weir_rail {
    char name[48];     /* as the setting that chooses it would have it, such as "mlx5_0:1" or "eth0" */
    uint32_t megabits; /* a second; 0 if unknown */
    uint8_t place[16]; /* such as its IP. A rail is first tried with the peer's whose place has most leading
                          bits in common */
    weir_part part;    /* a dial with this part comes in by this rail */
} weir_rail;

/* Collects what a transport says about itself. */
typedef struct weir_sink weir_sink;
struct weir_sink {
    size_t size;
    void (*number)(weir_sink* sink, const char* name, uint64_t value);
    void (*fact)(weir_sink* sink, const char* device, const char* name, const char* value);
    void (*problem)(weir_sink* sink, const char* problem, const char* fix);
};

typedef struct weir_transport {
    size_t size;
    uint8_t id;          /* marks its part of an address: 1 to 127 are weir's own, the rest are free */
    uint32_t preference; /* the highest that reaches a peer is used: shmem 300, verbs 200, tcp 100 */

    /* WEIR_ERR_UNSUPPORTED says that this machine has no such device. */
    weir_status (*domain_open)(const weir_host* host, weir_domain** domain, weir_reason* reason);
    void (*domain_close)(weir_domain* domain);
    weir_status (*endpoint_open)(weir_domain* domain, const weir_endpoint_options* options,
                                 weir_endpoint_info* info, weir_endpoint** endpoint, weir_reason* reason);
    /* Drops every link, with no upcall, and with the guarantees of closed(). */
    void (*endpoint_close)(weir_endpoint* endpoint);

    /* The core holds at most max_links connections, from connect() or accept() until closed(). Both calls may
     * still give WEIR_ERR_LIMIT (descriptors, pinned memory, queue pairs): the core evicts a link and tries
     * again. connect() gives WEIR_ERR_UNSUPPORTED for a peer that this transport is not meant to reach, such
     * as another host's memory, and WEIR_AGAIN to be retried later. Its WEIR_ERR_NOT_FOUND and
     * WEIR_ERR_UNREACHABLE mean what they do in broken(). A failed accept() leaves the request open. The
     * dialler sends the first frame, and may close a dial that has had no answer. A hello that has reached
     * the peer's host should be reported even then: it may be a goodbye. */
    weir_status (*connect)(weir_endpoint* endpoint, const weir_dial* dial, weir_owner* owner,
                           weir_link** link, weir_reason* reason);
    weir_status (*accept)(weir_link* link, weir_owner* owner, const void* reply, size_t length,
                          weir_reason* reason);
    void (*refuse)(weir_link* link, const void* reply, size_t length); /* frees the link; best effort */
    /* Graceful: neither side will send more, and no token is out; deliver what was committed, for a bounded
     * time, then close. Otherwise close now, so that the peer's end breaks. Either way closed() follows. */
    void (*close)(weir_link* link, int graceful);

    /* Room for a frame of 1 to max_frame bytes, aligned to 8, or NULL for "again". commit() follows at once
     * with the same length. A frame may wait for company until the next poll() or arm(), and for the peer's
     * flow control. */
    void* (*reserve)(weir_link* link, size_t length);
    void (*commit)(weir_link* link, size_t length);
    /* Optional, for speed: reserve(), fill and commit() in one call, for a frame of three little-endian words
     * and a payload, which may be empty; max_frame at most. Gives WEIR_OK or WEIR_AGAIN. */
    weir_status (*send)(weir_link* link, uint64_t first, uint64_t second, uint64_t third, const void* payload,
                        size_t length);
    /* Optional. Gives WEIR_OK or WEIR_AGAIN. The payload is the transport's until done(token), unless it sets
     * `*copied`, in which case no done() follows. */
    weir_status (*send_bulk)(weir_link* link, const weir_bulk* bulk, int* copied);

    /* Moves data, in bounded time, and returns nonzero if anything moved. Called constantly. */
    int (*poll)(weir_endpoint* endpoint);
    /* Before a sleep. WEIR_AGAIN: poll() has work. WEIR_OK: until the next poll(), a watched descriptor will
     * become ready once poll() has work, or there is room on a link that last said "again". */
    weir_status (*arm)(weir_endpoint* endpoint);
    void (*tick)(weir_endpoint* endpoint, uint64_t now); /* optional; see wake_at() */
    /* Optional: break the link, or the unanswered dial, if the peer's host has stopped answering. For
     * transports that would not notice by themselves. Called about every 200 ms, or 2 s on an idle link. */
    void (*probe)(weir_link* link);

    /* Optional, all or none; a context uses them on its most preferred transport that has them.
     * register_memory() gives WEIR_ERR_LIMIT when the system will pin no more, and WEIR_AGAIN while its
     * device is out. write() and read() give WEIR_OK, and later done(token), or WEIR_AGAIN. A frame or read()
     * that follows a write() on one link finds its bytes in place. The length may be 0. */
    weir_status (*register_memory)(weir_domain* domain, void* memory, size_t length, uint32_t access,
                                   weir_registration** registration);
    void (*deregister_memory)(weir_domain* domain, weir_registration* registration);
    weir_status (*write)(weir_link* link, const weir_transfer* transfer);
    weir_status (*read)(weir_link* link, const weir_transfer* transfer);

    /* Optional: the parts to try for "host:port"; `*count` comes as the capacity. May block, on any thread.
     */
    weir_status (*resolve)(const char* name, weir_part* parts, size_t* count, weir_reason* reason);

    /* Optional, each. counters() gives numbers. survey() gives facts and problems, even where domain_open()
     * fails. plan() needs no device, and gives what one endpoint uses once it has talked to `peers` workers
     * on `nodes` nodes: "links", "memory_bytes", "pinned_bytes", "queue_pairs", "cq_entries",
     * "descriptors" and, if it has them, "cold_links". */
    void (*counters)(weir_endpoint* endpoint, weir_sink* sink);
    void (*survey)(const weir_host* host, weir_sink* sink);
    void (*plan)(const weir_host* host, uint64_t peers, uint64_t nodes, weir_sink* sink);

    /* Since 1.1, and optional: a table for cold links, which have no RDMA. It has its `size`, connect(),
     * accept(), refuse(), close(), reserve() and commit(), and may have send(), send_kept(), mute(),
     * commit_more(), send_bulk(), probe() and fetch(). They are given the same endpoint. The core then gives
     * connections only to its first few peers and to the busiest, so max_links may be 0, and its keep-alives
     * and goodbyes are cold dials. A cold link may break because its peer is stopped. */
    const struct weir_transport* cold;
    /* Since 1.1, and optional, for a peer on this host: copies `count` ranges of the peer's own memory, in
     * order, before it returns. A range may be empty. It may wait for the peer's page faults. The core checks
     * whether what it got was still the peer's to give. Any status but WEIR_OK has the peer send those
     * bytes instead. */
    weir_status (*fetch)(weir_link* link, const struct iovec* to, const struct iovec* from, size_t count);

    /* Since 1.1, and optional; it serves cold links and requests too. `advertised` is the peer's part of its
     * address, unchecked and perhaps empty. `location` comes zeroed. */
    void (*locate)(weir_link* link, const weir_part* advertised, weir_location* location);

    /* Since 1.1, and optional. Describes the endpoint's rails, and gives how many: 1 to WEIR_MAX_RAILS. Their
     * number, order and names stay, and the rest may change. It is called as links open and every few
     * seconds, so it is quick. Peers are told of them. Where both ends have several, large payloads are
     * striped over further connections, one for each rail, by write() and read() or else by send_bulk(). */
    size_t (*list_rails)(weir_endpoint* endpoint, weir_rail* rails);
    /* Since 1.1, and optional, both or neither, for a transport that has list_rails() and needs a domain for
     * each rail. A context uses them on its most preferred such transport. domain_open() gives the domain of
     * position 0, and each endpoint lists one rail. Positions do not depend on where the caller runs, so that
     * like hosts agree on them. count_domains() gives at least 1 and at most the setting MAX_RAILS, and sets
     * a bit in `*best` for each position that is second to none for this thread. Workers are spread over
     * those. */
    uint32_t (*count_domains)(weir_domain* first, uint32_t* best);
    weir_status (*domain_open_at)(weir_domain* first, uint32_t position, weir_domain** domain,
                                  weir_reason* reason);

    /* Since 1.1, and optional, both or neither, for a link whose sender can still read what it has sent. They
     * spare the core its own copy for a replay. send_kept() is as send(), for a payload of at least 64 bytes,
     * and gives where that now lies, or NULL for "again". The place stays readable until close(), even after
     * broken(). It may be reused only once the peer's received() for that frame has returned with the peer's
     * end not muted. The core calls mute() before any close() that is not graceful: perhaps from an upcall,
     * before connected(), or after broken(). */
    const void* (*send_kept)(weir_link* link, uint64_t first, uint64_t second, uint64_t third,
                             const void* payload, size_t length);
    void (*mute)(weir_link* link);

    /* Since 1.1, and optional, both or neither, for a connection that has fetch(). admit_deposits() lets the
     * peer write to this process's memory until the link is closed, and gives 0 if it cannot, or not to
     * `buffer`. It is called for each message. At this end, closed() is put off, and endpoint_close() blocks,
     * until no deposit can land.
     *
     * deposit() copies to `address`, which is the peer's word and unchecked, and fails unless the peer has
     * admitted it. It may wait for the peer's page faults. After WEIR_OK, any later frame finds the bytes in
     * place. After any other status a part may have been written, and the core sends them all. */
    int (*admit_deposits)(weir_link* link, void* buffer);
    weir_status (*deposit)(weir_link* link, uint64_t address, const void* from, size_t length);

    /* Since 1.1, and optional. A hint that all the worker waits for is a frame on this open connection. The
     * next few polls may look nowhere else, as long as no run of such hints starves the others. NULL
     * withdraws it. */
    void (*expect)(weir_endpoint* endpoint, weir_link* link);
    /* Since 1.1, and optional, in place of a commit(). The core is about to try another frame, by any of the
     * calls that send one. This one stays ahead of it, and should wait for it or the next poll() or arm(). */
    void (*commit_more)(weir_link* link, size_t length);
    /* Since 1.1, and optional, where one transfer may take seconds. Gives the bytes that the link has taken
     * and the peer's host has not. A closing worker waits while that number goes down. It is called on an
     * open link, which may have failed with broken() still to come. */
    size_t (*undelivered)(weir_link* link);
} weir_transport;

WEIR_API const weir_transport* weir_transport_v1(void);

#ifdef __cplusplus
}
#endif
#endif
