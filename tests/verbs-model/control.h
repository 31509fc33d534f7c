/* A test's handle on the verbs model. README.md lists the settings. */
#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct verbs_model_gauge {
    uint64_t now, peak;
};

struct verbs_model_counts {
    struct verbs_model_gauge contexts, pds, channels, cqs, cq_entries, srqs, xrcds, ahs, mrs;
    struct verbs_model_gauge qps;        /* of every type; an XRC target counts once, for its oldest holder */
    struct verbs_model_gauge opened_qps; /* further handles on XRC targets */
    struct verbs_model_gauge pinned_bytes; /* registered pages and queue rings */

    /* Running totals, charged to whoever made the call or sent the packet. */
    uint64_t qps_created, registrations;
    uint64_t sends_posted, sends_signalled; /* work requests of any opcode */
    uint64_t send_calls, receives_posted, receive_calls;
    uint64_t bytes_sent, bytes_written, bytes_read;
    uint64_t rnr_naks, packets_dropped, faults_injected;
    uint64_t cq_overruns, completions_erased;
    uint64_t writes_held;
    uint64_t objects_leaked; /* left for ibv_close_device to destroy */
};

struct verbs_model_qp {
    int node;
    uint32_t number;
    enum ibv_qp_type type;
    struct ibv_qp_attr attr;
};

/* A scope is a node's number or one of these. */
enum { VERBS_MODEL_PROCESS = -1, VERBS_MODEL_FABRIC = -2 };

/* With ADAPTERS above 1, each further adapter of a host is a node of its own. This gives its number. */
enum { VERBS_MODEL_MAX_ADAPTERS = 16, VERBS_MODEL_ADAPTER_STRIDE = 1024 };
static inline int verbs_model_adapter(int node, int adapter) {
    return node + adapter * VERBS_MODEL_ADAPTER_STRIDE;
}

struct verbs_model {
    /* Changes a setting, named like its variable without VERBS_MODEL_, in either case. set("node", "3")
     * chooses the node that ibv_open_device opens and that node settings ("mtu", "gids") apply to.
     * Returns 0, or EINVAL after saying why on stderr. */
    int (*set)(const char* name, const char* value);

    /* Returns this process and all nodes to the environment's settings, restores dropped paths, zeroes
     * the totals and lowers the peaks to the present values. */
    void (*reset)(void);

    struct verbs_model_counts (*counts)(int scope);

    /* Describes up to `room` QPs and returns how many the scope has. */
    size_t (*list_qps)(int scope, struct verbs_model_qp* qps, size_t room);

    /* Starts or stops dropping every packet that goes one way, acknowledgements included.
     * VERBS_MODEL_FABRIC stands for any node. */
    void (*drop_packets)(int from_node, int to_node, int drop);

    /* Fails the scope's connected QP with this number, or all of them for 0, with IBV_EVENT_QP_FATAL.
     * Returns how many failed. */
    size_t (*break_qps)(int scope, uint32_t number);

    /* The writes of this process that HOLD_WRITES has kept in the fabric now arrive, whatever has become of
     * their senders and paths. Returns how many of them their responders let into memory. */
    size_t (*deliver_held_writes)(void);
};

/* Null unless libverbs-model.so is loaded. */
static inline const struct verbs_model* verbs_model_find(void) {
    return (const struct verbs_model*)dlsym(RTLD_DEFAULT, "verbs_model_control");
}

#ifdef __cplusplus
}
#endif
