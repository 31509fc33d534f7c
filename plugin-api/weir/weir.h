/* weir: tagged messages and one-sided operations over verbs, shared memory and TCP.
 *
 * A context holds settings and devices. A worker holds an address, queues and completions. A peer is
 * another worker, known by its address or its name; weir connects and disconnects unseen.
 *
 * Errors.     A function that can fail returns a weir_status and writes its results only on success,
 *             unless it says otherwise. After a failure, weir_last_error() gives a sentence with the cause.
 * Operations. Each one that is accepted (WEIR_OK) completes exactly once, through weir_poll() or
 *             weir_wait(); see WEIR_QUIET and WEIR_NO_QUEUE for those that say nothing. Its buffer is weir's
 *             until then, and neither weir nor a peer touches it afterwards. Every other argument is copied.
 *             Buffers need no registering.
 *             On verbs, a peer that breaks the protocol could still write to the pages of a receive buffer
 *             while they stay registered, by the cache or a weir_pin.
 * Outages.    A connection that breaks loses nothing: operations go on over the next, in order and once.
 *             They fail only when the peer is known to have ended, or no path has worked for PEER_TIMEOUT.
 * Threads.    A context may be shared. One thread uses a worker and its regions at a time, unless it was
 *             opened with WEIR_WORKER_THREAD_SAFE. Nothing may use an object while it is being closed,
 *             and a thread inside weir must not be ended by pthread_cancel().
 * fork.       The child holds none of weir's descriptors. It may close the objects that it inherited,
 *             which does nothing, and may open its own. Other calls on those objects are refused.
 * exit.       weir does nothing at exit, so any thread or signal handler may call exit(), and exit handlers
 *             may call weir. If a signal has interrupted a call, they should only close: what cannot then
 *             be closed safely is left open, with WEIR_ERR_INVALID.
 * Growth.     A struct that begins with `size` may grow: set `size` to its sizeof, and what you don't use
 *             to zero. Statuses, completion kinds and flags may be added.
 */
#ifndef WEIR_WEIR_H
#define WEIR_WEIR_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_API __attribute__((visibility("default")))

#define WEIR_VERSION_MAJOR 1
#define WEIR_VERSION_MINOR 1

/* ---- Statuses ---- */

typedef enum weir_status {
    WEIR_OK = 0,
    WEIR_AGAIN = -1,           /* not now: poll or wait (which ends when there may be room), then try again */
    WEIR_ERR_INVALID = -2,     /* a bad argument, address or setting */
    WEIR_ERR_NO_MEMORY = -3,   /* the heap is exhausted */
    WEIR_ERR_LIMIT = -4,       /* a budget or a limit of the system was reached */
    WEIR_ERR_UNSUPPORTED = -5, /* no such transport, device or feature here */
    WEIR_ERR_SYSTEM = -6,      /* a system call or a device failed */
    WEIR_ERR_UNREACHABLE = -7, /* no transport reached the peer */
    WEIR_ERR_PEER_LOST = -8,   /* the peer died, or no path to it worked for PEER_TIMEOUT */
    WEIR_ERR_PEER_CLOSED = -9, /* the peer closed its worker */
    WEIR_ERR_PROTOCOL = -10,   /* the peer sent something malformed */
    WEIR_ERR_ACCESS = -11,     /* a wrong shared secret or region key, no right, or out of bounds */
    WEIR_ERR_TRUNCATED = -12,  /* the message was longer than the buffer, which holds its start */
    WEIR_ERR_CANCELED = -13,   /* by weir_cancel(), here or at the other end */
    WEIR_ERR_TIMEOUT = -14,    /* a deadline passed */
    WEIR_ERR_NOT_FOUND = -15,  /* no such message, operation, counter or process */
    WEIR_ERR_PARTIAL = -16,    /* the region closed during the put, which may have written a part */
    WEIR_STATUS_RANGE_ = -0x7fffffff /* never used: lets the type hold later statuses in C++ too */
} weir_status;

/* The status's own name, such as "WEIR_ERR_TIMEOUT". */
WEIR_API const char* weir_status_name(weir_status status);

/* Why this thread's last failing call failed. Valid until its next call to weir. Never NULL. */
WEIR_API const char* weir_last_error(void);

/* The library's version, such as "1.1.0". */
WEIR_API const char* weir_version(void);

/* ---- Contexts ---- */

typedef struct weir_context weir_context;

typedef enum weir_log_level {
    WEIR_LOG_ERROR,
    WEIR_LOG_WARNING,
    WEIR_LOG_INFO,
    WEIR_LOG_DEBUG,
    WEIR_LOG_RANGE_ = 0x7fffffff /* never used */
} weir_log_level;

/* Gets one line, with no line end. It runs on an application thread that is inside a call to weir, on
 * several at once if several are, and must not call weir. */
typedef void (*weir_log_function)(void* user, weir_log_level level, const char* line);

typedef struct weir_context_options {
    size_t size;
    const char* const*
        settings;          /* "NAME=value", ended by NULL; these override WEIR_NAME in the environment */
    weir_log_function log; /* NULL: standard error */
    void* log_user;
} weir_context_options;

/* `options` may be NULL, here and everywhere. */
WEIR_API weir_status weir_context_open(const weir_context_options* options, weir_context** context);

/* Refused while the context has workers or pins. Closing NULL does nothing, here and everywhere. */
WEIR_API weir_status weir_context_close(weir_context* context);

/* ---- Workers ---- */

typedef struct weir_worker weir_worker;

#define WEIR_WORKER_THREAD_SAFE 0x1u /* any number of threads may call at once */
#define WEIR_WORKER_EVENTS 0x2u      /* report arrivals and losses of peers among the completions */
#define WEIR_WORKER_LOSSES 0x4u      /* report only the losses that have WEIR_UNDELIVERED */
#define WEIR_WORKER_WITHDRAWS 0x8u   /* a close cancels the sends that stay unmatched for half a second */
/* Since 1.1, for the ranks of one job: no peer is treated as a client. See "Clients" below. */
#define WEIR_WORKER_STRICT 0x10u
/* Since 1.1: anyone may enter. Without this or a shared secret (WEIR_KEY), a worker may listen only on a
 * loopback address. */
#define WEIR_WORKER_PUBLIC 0x20u
/* Since 1.1: the workers of this process that have this flag and the same `listen` share that port. Clients
 * that come by name are given to each in turn. */
#define WEIR_WORKER_SHARES_PORT 0x40u
/* Since 1.1: a new client waits at WEIR_EVENT_PEER_ASKS for weir_peer_admit(). Implies WEIR_WORKER_EVENTS,
 * and excludes WEIR_WORKER_STRICT. */
#define WEIR_WORKER_SCREENS 0x80u
/* Since 1.1: a client stays one when it is added. It excludes WEIR_WORKER_STRICT. */
#define WEIR_WORKER_KEEPS_CLIENTS 0x100u

typedef struct weir_worker_options {
    size_t size;
    uint64_t flags;
    const char* listen; /* "host:port" or "[v6]:port" at which clients meet this worker; port 0 picks one */
} weir_worker_options;

/* A call's timeout is in milliseconds: 0 doesn't wait, and a negative one never ends. */
#define WEIR_FOREVER (-1)

WEIR_API weir_status weir_worker_open(weir_context* context, const weir_worker_options* options,
                                      weir_worker** worker);

/* Cancels receives, delivers the sends and one-sided operations already accepted, and frees the worker with
 * its peers and regions. Completions that were never polled are dropped, and every buffer is the caller's
 * again. WEIR_ERR_INVALID means that the worker is in use, and stays open. Any other failure means that
 * something may not have arrived, or repeats that of a dropped completion. */
WEIR_API weir_status weir_worker_close(weir_worker* worker, int timeout_ms);

/* The TCP port on which the worker listens by name. */
WEIR_API weir_status weir_worker_port(weir_worker* worker, uint16_t* port);

/* ---- Addresses and peers ---- */

/* Plain bytes, to be copied or stored anywhere. Whoever has them can send to the worker, unless it has
 * a shared secret that they lack. */
#define WEIR_ADDRESS_SIZE 64
#define WEIR_ADDRESS_TEXT_SIZE 96
typedef struct weir_address {
    uint8_t bytes[WEIR_ADDRESS_SIZE];
} weir_address;

WEIR_API weir_status weir_worker_address(weir_worker* worker, weir_address* address);

/* The text form is one word, and needs at most WEIR_ADDRESS_TEXT_SIZE bytes with its NUL. */
WEIR_API weir_status weir_address_to_text(const weir_address* address, char* text, size_t capacity);
WEIR_API weir_status weir_address_from_text(const char* text, weir_address* address);

/* A handle that belongs to one worker; never 0. A worker that sends here without having been added is a
 * guest, whose handle comes in completions. Unless it is retained, that handle ends some time after the guest
 * is lost and its completions have been polled, or when it is idle and MAX_GUESTS is reached; using it then
 * gives WEIR_ERR_PEER_LOST.
 *
 * An operation on a peer dials it, a receive too once it has waited a little. If nothing listens there, it
 * fails with WEIR_ERR_UNREACHABLE (WEIR_ERR_PEER_LOST if the peer had been there, WEIR_ERR_ACCESS if the
 * shared secret differs), and the next one dials afresh. Messages that have arrived whole can be received
 * even after their sender is lost; if one before them was lost, the first receive or probe to reach them
 * fails once.
 *
 * Clients. A guest, retained or not, is a client, unless the worker has WEIR_WORKER_STRICT. It is held back
 * once it has its share of messages waiting.
 * If it stalls in a large message while others wait, it loses the receives for any peer that it matched last.
 * That changes no order: it is as if those messages had yet to arrive.
 * A receive that a later match has overtaken cannot be taken back. If the stall lasts over a second and
 * another peer's message starves for it, it fails with WEIR_ERR_TIMEOUT, and the send with WEIR_ERR_CANCELED.
 */
typedef uint64_t weir_peer;
#define WEIR_ANY_PEER UINT64_MAX

/* Does no I/O. Gives the handle that the peer already has, even as a guest. A worker may add itself. */
WEIR_API weir_status weir_peer_add(weir_worker* worker, const weir_address* address, weir_peer* peer);

/* A peer that is whichever worker listens at "host:port": the handle outlives restarts. Does no I/O. If that
 * worker turns out to have another handle already, both work, and completions give this one. */
WEIR_API weir_status weir_peer_add_by_name(weir_worker* worker, const char* name, weir_peer* peer);

/* Adds a peer again by its handle; this keeps a guest's. */
WEIR_API weir_status weir_peer_retain(weir_worker* worker, weir_peer peer);

/* Undoes one add or retain. Operations under way go on; after the last release the peer is a guest at most.
 */
WEIR_API weir_status weir_peer_release(weir_worker* worker, weir_peer peer);

/* Breaks off with the peer, which sees this worker as lost: its operations end with WEIR_ERR_CANCELED, and
 * its unclaimed messages are dropped. Either side may dial again. */
WEIR_API weir_status weir_peer_disconnect(weir_worker* worker, weir_peer peer);

/* Since 1.1. Answers WEIR_EVENT_PEER_ASKS. A client that is turned away gets WEIR_ERR_ACCESS, and may ask
 * again. WEIR_ERR_NOT_FOUND: it does not ask, or no longer. One that never gets in gives no further event, so
 * keep nothing for it until it has arrived. */
WEIR_API weir_status weir_peer_admit(weir_worker* worker, weir_peer peer, int admitted);

/* Since 1.1. Completions that are taken from now on have this as `peer_user`, until the handle ends. */
WEIR_API weir_status weir_peer_set_user(weir_worker* worker, weir_peer peer, void* user);

#define WEIR_PEER_CLIENT 0x1u
#define WEIR_PEER_HELD 0x2u     /* it may send no more until some of its messages are received */
#define WEIR_PEER_STALLED 0x4u  /* it has lost its receives by stalling, and has yet to go on */
#define WEIR_PEER_CALLS_IN 0x8u /* it may be out of reach of a dial, and was asked to keep in touch */

typedef struct weir_peer_info {
    size_t size;
    weir_address address;  /* all zero for a name not yet met */
    uint64_t incarnation;  /* differs for each worker ever opened; 0 for a name not yet met */
    const char* transport; /* of the latest connection ("shmem", "verbs", "tcp", "self"), or "" */
    /* The rest are since 1.1. */
    void* user;
    uint64_t flags;
    /* Where its connection comes from, such as "192.0.2.7:40112", or "localhost" in shared memory. With no
     * connection, a client has that of its last dial, and any other peer "". */
    char network_address[64];
    /* Of payload, in messages and one-sided operations, while the handle has lasted. What the peer moved by
     * RDMA is as it reports. */
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t errors; /* failed operations on it, unless canceled; its refused accesses and bad frames */
    uint64_t messages_waiting; /* from it, with no receive */
    uint64_t operations;       /* under way on it, but for receives that have no message yet */
} weir_peer_info;

WEIR_API weir_status weir_peer_query(weir_worker* worker, weir_peer peer, weir_peer_info* info);

/* ---- Options of an operation ---- */

#define WEIR_QUIET 0x01u     /* not receives: give a completion only on failure */
#define WEIR_INJECT 0x02u    /* send, put: the buffer, at most WEIR_INJECT_SIZE bytes, is free on return */
#define WEIR_WITH_DATA 0x04u /* send, put: carry `data` to the receiver's completion */
#define WEIR_UNTAGGED 0x08u  /* send, receive, probe: use a second queue, which never matches the first */
#define WEIR_DELIVERED \
    0x10u                  /* send: complete when the peer holds the message; put: when it is visible there */
#define WEIR_MATCHED 0x20u /* send: complete only after a receive has matched it */
#define WEIR_NO_CANCEL 0x40u /* send (faster, but no timeout), receive: cannot be canceled once begun */
#define WEIR_CLAIM 0x80u     /* probe: take the message out of matching, for weir_receive_claimed() */
#define WEIR_MULTIPLE \
    0x100u /* weir_receive: lay messages end to end until under `min_space` bytes are left */
/* receive: stay posted if a peer that was never reached refuses the dial, as one that has closed does */
#define WEIR_PERSISTENT 0x200u
/* weir_send alone, since 1.1: go now, with no completion and the buffer free on return; or else give
 * WEIR_AGAIN. Waiting may never cure that, so then send without this flag. It excludes WEIR_DELIVERED,
 * WEIR_MATCHED and a timeout. */
#define WEIR_NO_QUEUE 0x400u
/* atomic, since 1.1: while the region's guard is up, do nothing and complete with WEIR_AGAIN. Nothing tells
 * when the guard comes down. */
#define WEIR_GUARDED 0x800u
/* atomic, since 1.1: take a value that is not aligned too. Such a value is changed under a lock of the
 * target's process, so it is atomic only against other atomics on the same value that this process serves. */
#define WEIR_UNALIGNED 0x1000u

#define WEIR_INJECT_SIZE 128
#define WEIR_MAX_SEGMENTS 1024

typedef struct weir_options {
    size_t size;
    uint32_t flags;
    uint32_t label;     /* the caller's own; returned in the completion */
    uint64_t ignore;    /* receive, probe: tag bits that need not match */
    uint64_t data;      /* with WEIR_WITH_DATA */
    uint64_t min_space; /* with WEIR_MULTIPLE */
    int64_t timeout_ms; /* a deadline, which acts as weir_cancel() with WEIR_ERR_TIMEOUT; 0: none */
} weir_options;

/* weir_send(..., WEIR_OPTIONS(.timeout_ms = 500)). In C++ the fields go in their order, and the pointer lasts
 * only to the end of the full expression. */
#ifdef __cplusplus
struct weir_option_list_ {
    uint32_t flags = 0;
    uint32_t label = 0;
    uint64_t ignore = 0;
    uint64_t data = 0;
    uint64_t min_space = 0;
    int64_t timeout_ms = 0;
    weir_options made_ = {sizeof(weir_options), flags, label, ignore, data, min_space, timeout_ms};

    const weir_options* get() const { return &made_; }
};
#define WEIR_OPTIONS(...) (weir_option_list_{__VA_ARGS__}.get())
#else
#define WEIR_OPTIONS(...) (&(const weir_options){.size = sizeof(weir_options), __VA_ARGS__})
#endif

/* ---- Messages ----
 * Messages from one worker to another match in the order sent. A plain send's completion says only that the
 * buffer is free. A WEIR_QUIET send or one-sided operation is answered WEIR_AGAIN when too many wait for
 * their peer. `user` is returned in the completion, and names the operation for weir_cancel(). */

WEIR_API weir_status weir_send(weir_worker* worker, weir_peer peer, uint64_t tag, const void* buffer,
                               size_t length, void* user, const weir_options* options);
WEIR_API weir_status weir_sendv(weir_worker* worker, weir_peer peer, uint64_t tag,
                                const struct iovec* segments, size_t count, void* user,
                                const weir_options* options);

/* `peer` may be WEIR_ANY_PEER. A receive from one peer fails when that peer is lost. */
WEIR_API weir_status weir_receive(weir_worker* worker, weir_peer peer, uint64_t tag, void* buffer,
                                  size_t length, void* user, const weir_options* options);
WEIR_API weir_status weir_receivev(weir_worker* worker, weir_peer peer, uint64_t tag,
                                   const struct iovec* segments, size_t count, void* user,
                                   const weir_options* options);

typedef struct weir_message {
    size_t size;
    weir_peer peer;
    uint64_t tag;
    uint64_t data;
    uint64_t length;
    uint64_t flags; /* WEIR_HAS_DATA */
    uint64_t claim; /* with WEIR_CLAIM */
} weir_message;

/* Describes the message that a receive would match now, or gives WEIR_ERR_NOT_FOUND. Drives progress, and
 * may yield as weir_poll() does. */
WEIR_API weir_status weir_probe(weir_worker* worker, weir_peer peer, uint64_t tag, weir_message* message,
                                const weir_options* options);

/* Receives a claimed message. No segments discard it, with WEIR_ERR_TRUNCATED unless it was empty. */
WEIR_API weir_status weir_receive_claimed(weir_worker* worker, uint64_t claim, const struct iovec* segments,
                                          size_t count, void* user, const weir_options* options);

/* Ends one operation that has this `user`, with WEIR_ERR_CANCELED unless it finishes first; it may have had
 * part or all of its effect. If a peer that has stalled holds the buffer, weir takes it back, after half a
 * second with nothing moving, by resetting the connection. Other operations go on over the next one. */
WEIR_API weir_status weir_cancel(weir_worker* worker, void* user);

/* ---- One-sided operations ----
 * They need no call at the target. Atomics to one peer apply in the order posted; nothing else is ordered
 * without a flush. `key` is a region key. A wrong one, a missing right, an access out of bounds or an atomic
 * that is not aligned and lacks WEIR_UNALIGNED fails that operation alone with WEIR_ERR_ACCESS, and writes
 * nothing. */

typedef struct weir_region weir_region;

#define WEIR_ACCESS_READ 0x1u  /* gets, and atomics that fetch */
#define WEIR_ACCESS_WRITE 0x2u /* puts, and atomics that change the value */

#define WEIR_REGION_OWN_KEY 0x1u /* the region key is `key`, not random; it must be unused in this worker */

typedef struct weir_region_options {
    size_t size;
    uint64_t flags;
    uint64_t key;
    uint64_t base; /* the offset by which peers name the first byte */
    /* Since 1.1. NULL, or an aligned word that outlives the region. While it has any bit of `guard_mask`,
     * atomics with WEIR_GUARDED are refused. So one round trip can check a lock and act, provided that the
     * lock is taken only by atomics that this worker serves. */
    const uint64_t* guard;
    uint64_t guard_mask;
} weir_region_options;

/* Opens memory to every peer that learns the region key. The memory must stay mapped until the region is
 * closed. Read-only memory is refused for writing, with WEIR_ERR_ACCESS. Several workers may open the same
 * memory under the same region key. An access to a named file that lacks the room or the bytes, or past where
 * any file ended at this call, fails with WEIR_ERR_SYSTEM. */
WEIR_API weir_status weir_region_open(weir_worker* worker, void* memory, size_t length, uint32_t access,
                                      const weir_region_options* options, weir_region** region);
WEIR_API weir_status weir_region_key(const weir_region* region, uint64_t* key);

/* On return no peer touches the memory. Peers that are accessing it get 25 ms, in which other threads may use
 * the worker. A put that this cuts short ends with WEIR_ERR_PARTIAL, and a get with WEIR_ERR_ACCESS and its
 * buffer partly filled. */
WEIR_API weir_status weir_region_close(weir_region* region);

/* Since 1.1. The same without waiting: the handle ends now, and the memory is the caller's again at a
 * completion of the kind WEIR_REGION_CLOSED, within about half a second. It cannot be canceled, and of the
 * options it takes only `label`. */
WEIR_API weir_status weir_region_post_close(weir_region* region, void* user, const weir_options* options);

/* Since 1.1. RDMA, which the adapter serves unseen, and a put that is striped count once the peer has
 * reported them, as one that runs does within 2 s. The report is lost if that peer first dies, disconnects,
 * or closes while it is cut off. An access that weir repeats after a broken connection counts once. */
typedef struct weir_region_info {
    size_t size;
    uint64_t puts;
    uint64_t gets;
    uint64_t atomics;
    uint64_t bytes_written; /* by puts */
    uint64_t bytes_read;    /* by gets */
    uint64_t refusals;
} weir_region_info;

WEIR_API weir_status weir_region_query(weir_region* region, weir_region_info* info);

/* A put completes when the target, or its adapter, has accepted it. With WEIR_WITH_DATA it goes on, once it
 * is visible, as an empty WEIR_UNTAGGED message whose tag is WEIR_PUT_TAG plus its length. */
#define WEIR_PUT_TAG (UINT64_C(1) << 63)
WEIR_API weir_status weir_put(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                              const void* buffer, size_t length, void* user, const weir_options* options);
WEIR_API weir_status weir_putv(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                               const struct iovec* segments, size_t count, void* user,
                               const weir_options* options);
WEIR_API weir_status weir_get(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                              void* buffer, size_t length, void* user, const weir_options* options);
WEIR_API weir_status weir_getv(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                               const struct iovec* segments, size_t count, void* user,
                               const weir_options* options);

typedef enum weir_type {
    WEIR_INT32,
    WEIR_UINT32,
    WEIR_INT64,
    WEIR_UINT64,
    WEIR_FLOAT,
    WEIR_DOUBLE
} weir_type;

typedef enum weir_atomic_op {
    WEIR_ATOMIC_ADD,
    WEIR_ATOMIC_MIN,
    WEIR_ATOMIC_MAX,
    WEIR_ATOMIC_AND, /* the three bitwise ones take integers only */
    WEIR_ATOMIC_OR,
    WEIR_ATOMIC_XOR,
    WEIR_ATOMIC_SWAP,
    WEIR_ATOMIC_COMPARE_SWAP,
    WEIR_ATOMIC_LOAD,
    WEIR_ATOMIC_LOGICAL_AND, /* these three leave 0 or 1 */
    WEIR_ATOMIC_LOGICAL_OR,
    WEIR_ATOMIC_LOGICAL_XOR
} weir_atomic_op;

typedef struct weir_atomic_args {
    size_t size;
    weir_atomic_op op;
    weir_type type;
    const void* operand; /* copied; unused by WEIR_ATOMIC_LOAD */
    const void* compare; /* copied; for WEIR_ATOMIC_COMPARE_SWAP */
    void* fetched;       /* gets the earlier value; may be NULL, except for WEIR_ATOMIC_LOAD */
} weir_atomic_args;

/* Acts on one naturally aligned value with a CPU instruction at the target, so it is atomic against every
 * transport and the target's own atomics; for any other, see WEIR_UNALIGNED. Completes when it has been
 * applied. */
WEIR_API weir_status weir_atomic(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                                 const weir_atomic_args* args, void* user, const weir_options* options);

/* Completes when the earlier one-sided operations to `peer`, or to all with WEIR_ANY_PEER, have ended and
 * their effects are visible there. Later ones to that peer start after it. It fails with WEIR_ERR_ACCESS if a
 * WEIR_QUIET put has been refused since the last flush, and with WEIR_ERR_PEER_LOST if the peer was lost
 * before earlier puts were seen to land. */
WEIR_API weir_status weir_flush(weir_worker* worker, weir_peer peer, void* user, const weir_options* options);

/* ---- Completions ---- */

typedef enum weir_kind {
    WEIR_SEND = 1,
    WEIR_RECEIVE,
    WEIR_PUT,
    WEIR_GET,
    WEIR_ATOMIC,
    WEIR_FLUSH,
    WEIR_EVENT_PEER_ARRIVED, /* first contact, or the first since it was lost */
    WEIR_EVENT_PEER_LOST,    /* `status` and `error` say how; a later operation tries to reach it afresh */
    WEIR_EVENT_PEER_ASKS,    /* with WEIR_WORKER_SCREENS; nothing of the client's has been taken yet */
    WEIR_REGION_CLOSED
} weir_kind;

#define WEIR_HAS_DATA 0x01000000u /* `data` came with the message */
#define WEIR_MORE 0x02000000u     /* WEIR_MULTIPLE: the buffer is still weir's, and more completions follow */
#define WEIR_NO_MESSAGE 0x04000000u /* WEIR_MULTIPLE: this completion only gives the buffer back */
#define WEIR_RESTARTED 0x08000000u  /* WEIR_EVENT_PEER_ARRIVED: another worker had this name before */
/* WEIR_EVENT_PEER_LOST: sends to the peer that had completed may not have arrived, and no operation
 * failed to say so. A worker that takes no events fails its next send or one-sided operation to that peer
 * instead, or else its close. */
#define WEIR_UNDELIVERED 0x10000000u

typedef struct weir_completion {
    void* user;
    weir_status status;
    uint32_t label;
    uint32_t kind; /* a weir_kind */
    uint32_t flags;
    weir_peer peer;
    uint64_t tag;
    uint64_t data;
    uint64_t length;      /* bytes moved */
    uint64_t full_length; /* receive: the message's own length */
    void* buffer;         /* weir_receive: where the message lies */
    const char* error;    /* NULL on success; valid until this thread next polls or waits */
    void* peer_user;      /* since 1.1; see weir_peer_set_user() */
    uint64_t reserved[1]; /* zero */
} weir_completion;

/* Moves data, then takes up to `capacity` completions, oldest first. Never blocks, but yields the processor
 * when there is nothing to do and others want it. */
WEIR_API weir_status weir_poll(weir_worker* worker, weir_completion* completions, size_t capacity,
                               size_t* count);

/* As weir_poll(), but sleeps until there is a completion, a weir_wake() (WEIR_OK, perhaps with none) or the
 * timeout (WEIR_ERR_TIMEOUT, and `*count` is 0). */
WEIR_API weir_status weir_wait(weir_worker* worker, weir_completion* completions, size_t capacity,
                               size_t* count, int timeout_ms);

/* Ends the present or next weir_wait(), and makes the descriptor readable. Safe from any thread, and from a
 * signal handler. */
WEIR_API weir_status weir_wake(weir_worker* worker);

/* A descriptor for the application's own poll or epoll; it stays the worker's. Call weir_arm() before each
 * sleep: after WEIR_OK it becomes readable when weir_poll() may have something; WEIR_AGAIN means poll first.
 */
WEIR_API weir_status weir_worker_descriptor(weir_worker* worker, int* descriptor);
WEIR_API weir_status weir_arm(weir_worker* worker);

/* ---- Keeping memory registered ---- */

typedef struct weir_pin weir_pin;

typedef struct weir_pin_options {
    size_t size;
    uint64_t flags; /* none yet */
} weir_pin_options;

/* Registers memory with one of the context's verbs ports ahead of use, and keeps it so, within half of
 * MAX_PINNED. Without verbs it does nothing. The memory must stay mapped, with its pages, until the pin is
 * closed. */
WEIR_API weir_status weir_pin_open(weir_context* context, void* memory, size_t length,
                                   const weir_pin_options* options, weir_pin** pin);
WEIR_API weir_status weir_pin_close(weir_pin* pin);

/* ---- Looking inside ----
 * weir(7) lists the counters and the fields of each report. Reports are JSON, to be released with free(). */

/* One counter, such as "shmem.bytes_sent" or "unexpected.peak". */
WEIR_API weir_status weir_worker_counter(weir_worker* worker, const char* name, uint64_t* value);

/* A live process's budgets, counters and waits. It must be this user's, and may be this one. */
WEIR_API weir_status weir_report_process(int pid, char** json);

/* The settings in force, each transport's devices, whether it can be used, and problems with their fixes. */
WEIR_API weir_status weir_report_host(const weir_context_options* options, char** json);

typedef struct weir_job {
    size_t size;
    uint64_t ranks;
    uint64_t ranks_per_node;
    const char* transport; /* the one between nodes or, for "shmem", within; NULL: as TRANSPORTS chooses */
} weir_job;

/* What one process with one worker will use when all pairs talk. Needs no device. */
WEIR_API weir_status weir_report_plan(const weir_context_options* options, const weir_job* job, char** json);

#ifdef __cplusplus
}
#endif
#endif
