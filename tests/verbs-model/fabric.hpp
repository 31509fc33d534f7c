// The state of every adapter, in one mapping under one lock. A sender plays both adapters: it checks its
// request against the receiver's records here and copies the bytes itself, so the receiver need not run.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "control.h"
#include "store.hpp"

namespace model {

using Counts = verbs_model_counts;
using Gauge = verbs_model_gauge Counts::*;
using Total = uint64_t Counts::*;

constexpr int max_nodes = 16384;
constexpr int table_size = 16;  // of GIDs and of pkeys
constexpr uint32_t max_sges = 30;
constexpr uint32_t psn_mask = 0xffffff;

struct Claim;
struct Handle;
struct Qp;

// Something that a process must act on, about one of its objects.
struct Notice : Record {
    static constexpr uint32_t capacity = 1 << 20;
    enum Kind { completion, async_event, resume_sending } kind;
    Ref<Claim> about;
    ibv_event_type event;
};

struct Process : Record {
    static constexpr uint32_t capacity = 1 << 14;
    pid_t pid;
    mutable pthread_mutex_t heartbeat;  // held by its agent thread, so the kernel marks it at death or exec
    mutable sem_t doorbell;
    Queue<Notice> inbox;
    Ref<Claim> newest_claim;
    Counts counts;
};

// One process's hold on one verbs object: what it is charged, and what to release if it dies.
struct Claim : Record {
    static constexpr uint32_t capacity = 1 << 22;
    enum Kind { plain, context, cq, srq, qp, mr, xrcd } kind;
    uint32_t object;  // its index in the kind's pool
    Gauge gauge;
    uint64_t pinned_bytes, cq_entries;
    int node;
    Handle* handle;  // valid in the owner alone
    Ref<Process> owner;
    Ref<Claim> older, newer;  // of the same owner
    Ref<Claim> next_holder;   // of the same XRC target
};

struct Region : Record {
    static constexpr uint32_t capacity = 1 << 20;
    Ref<Claim> pd;
    uint32_t key, access;
    uint64_t address, iova, length;
};

struct Domain : Record {
    static constexpr uint32_t capacity = 1 << 16;
    int node;
    uint32_t holders;
    uint64_t file_system, inode;  // zero for a private domain
};

// One scatter entry of a posted receive.
struct Receive : Record {
    static constexpr uint32_t capacity = 1 << 23;
    uint64_t wr_id;
    ibv_sge sge;
    bool last;
};

struct Cq;

// An SRQ, or a QP's own receive queue.
struct Rq : Record {
    static constexpr uint32_t capacity = 1 << 20;
    Ref<Claim> claim, pd;
    uint32_t depth, sges, limit;
    uint32_t posted;    // not yet consumed
    uint32_t occupied;  // a slot is free again only when its completion has been polled
    Queue<Receive> entries;
    Queue<Notice> stalled_senders;
    Ref<Domain> domain;  // XRC only, like cq
    Ref<Cq> cq;
};

struct Completion : Record {
    static constexpr uint32_t capacity = 1 << 23;
    ibv_wc wc;
    Ref<Qp> qp;
    Ref<Rq> rq;         // of a receive
    uint64_t sequence;  // of a send: polling it frees the send queue up to here
    bool through_xrc;
};

struct Cq : Record {
    static constexpr uint32_t capacity = 1 << 18;
    Ref<Claim> claim;
    uint32_t depth;
    enum Arming { unarmed, for_solicited, for_any } arming;
    bool overrun;
    Queue<Completion> entries;
};

struct Gid {
    ibv_gid value;
    ibv_gid_type type;
    uint32_t interface;  // the index of its network interface, or 0

    bool operator==(const Gid& other) const {
        return type == other.type && memcmp(&value, &other.value, sizeof value) == 0;
    }
};

// An address vector, resolved.
struct Path {
    int from, to;  // nodes; `to` is negative if the address names none
    ibv_ah_attr attr;
    Gid source;
};

struct Qp : Record {
    static constexpr uint32_t capacity = 1 << 20;
    ibv_qp_type type;
    int node;
    uint32_t number;
    Ref<Claim> holder, pd;
    Ref<Cq> send_cq, recv_cq;
    Ref<Rq> rq;
    bool shares_rq;
    Ref<Domain> domain;
    ibv_qp_attr attr;  // holds the live state and PSNs
    Path path;
    uint64_t last_atomic_result;
};

// Each node numbers its QPs from the same start and reuses a number at once, to expose stale packets.
struct QpNumber : Record {
    static constexpr uint32_t capacity = 1 << 21;
    int node;
    uint32_t value;
    Ref<Qp> qp;
    Ref<QpNumber> next_in_bucket, next_unused;
};

struct NodeSettings {
    bool roce = false, port_up = true, grh_required = false;
    bool fatal = false, hold_writes = false, srq = true, ud = true;
    uint32_t lid = 0;         // 0 for the default
    uint8_t lane_speed = 32;  // as ibv_port_attr has it
    bool xrc = true, erase_completions = true, last_wqe_event = true;
    uint32_t mtu = 4096, segment = 0, max_msg_sz = 1 << 30, max_inline = 512, max_rd_atomic = 16;
    uint32_t max_qp = 1 << 18, max_qp_wr = 32768, max_srq_wr = 32767, max_cqe = 4194303;
    uint32_t max_mr = 1 << 19, max_ah = 1 << 20;
    bool custom_gids = false;
    Gid gids[table_size] = {};
    uint16_t pkeys[table_size] = {0xffff};
};

struct Node {
    bool exists;
    NodeSettings settings;
    uint32_t numbers_issued;
    Ref<QpNumber> unused_number;
    Counts counts;
};

struct Cut : Record {
    static constexpr uint32_t capacity = 1 << 12;
    int from, to;
};

template <class... T>
struct Pools : Pool<T>... {};

struct Fabric
    : Pools<Notice, Process, Claim, Region, Domain, Receive, Rq, Completion, Cq, Qp, QpNumber, Cut> {
    Counts counts;
    int node_limit;  // above every node that exists
    Node nodes[max_nodes];
    Ref<QpNumber> number_buckets[1 << 18];
};

extern const Fabric* fabric;  // null if it could not be joined

template <class T>
const Pool<T>& pool() {
    return *fabric;
}

inline const NodeSettings& settings_of(int node) { return fabric->nodes[node].settings; }

// fabric.cpp
void init_robust(pthread_mutex_t& mutex);
void lock_fabric();
void unlock_fabric();
[[gnu::format(printf, 1, 2)]] void complain(const char* format, ...);

// claims.cpp
void release(const Claim& claim);
void tally(int node, Total total, uint64_t amount = 1);
bool survives(const Process& process);  // releases all that a dead one held
void bury_the_dead();
void assign_number(const Qp& qp);
const Qp* find_qp(int node, uint32_t number);

// completions.cpp
void notify(Ref<Claim> about, Notice::Kind kind, ibv_event_type event = {});
void complete(const Cq& cq, Completion completion, bool solicited = false);
void erase_completions(const Qp& qp);
uint64_t take_receive(const Rq& rq);
void wake_stalled_sender(const Rq& rq);
void flush_receives(const Qp& qp);
void fail(const Qp& qp);
void fail(const Qp& qp, ibv_event_type event);

// network.cpp
Gid gid_at(int node, uint32_t index);  // all zero for a gap
bool is_gap(const Gid& gid);
bool is_ipv4(const ibv_gid& gid);
uint64_t guid_of(int node);  // big-endian
uint16_t lid_of(int node);
inline uint32_t bytes_in(ibv_mtu mtu) { return 128U << mtu; }
Path resolve(int node, const ibv_ah_attr& attr);
const char* obstacle(const Path& path, uint64_t packet_bytes);  // null if a packet gets through
bool are_opposite(const Path& out, const Path& back);
bool share_partition(const Qp& a, const Qp& b);
ibv_grh routing_header(const Path& path, uint64_t payload_bytes);

}  // namespace model
