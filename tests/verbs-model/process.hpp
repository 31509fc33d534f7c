// What a process keeps to itself: settings, timers, and the objects behind its verbs pointers.
// The fabric's lock guards these too.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "fabric.hpp"

namespace model {

struct ProcessSettings {
    uint32_t node = 0, adapters = 1;
    std::optional<uint64_t> memlock;
    bool log = false, strict_cq = false;
    uint32_t delay_us = 0;
    uint64_t seed = 1;  // and from then on the generator's state
    double ud_loss = 0, ud_duplicate = 0, ud_reorder = 0, rc_loss = 0, rc_break = 0;
    double fail_reg_mr = 0, fail_create_qp = 0, fail_create_cq = 0, fail_create_srq = 0, fail_create_ah = 0;
};

// settings.cpp
extern ProcessSettings settings;
int adapter_count();
int chosen_node(int adapter = 0);  // brings it into being
void apply_setting(const char* name, const char* value);
void reset_settings();
double random_fraction();
bool strikes(int node, double probability);

// process.cpp
using Clock = std::chrono::steady_clock;
using Timers = std::multimap<Clock::time_point, std::function<void()>>;
extern Ref<Process> self;  // null until a device is opened
void enrol_process();
Timers::iterator start_timer(Clock::time_point when, std::function<void()> action);
void cancel_timer(Timers::iterator timer);

// Holds the fabric's lock, and acts on this process's notices before letting go.
struct Locked {
    Locked();
    ~Locked();
    Locked(const Locked&) = delete;
};

// Runs the body of a verbs call. Returns 0, or the error of a refusal, which is also put in errno.
int call(const char* name, auto body) {
    int error = 0;
    {
        const Locked locked;
        try {
            body();
        } catch (const Refusal& refusal) {
            roll_back();
            if (settings.log) complain("%s refused: %s", name, refusal.why);
            error = refusal.error;
        }
    }
    if (error != 0) errno = error;
    return error;
}

// The same for a call that returns a new object, or null.
auto create(const char* name, auto body) {
    decltype(body().release()) object = nullptr;
    call(name, [&] { object = body().release(); });
    return object;
}

struct Context;

struct Handle {
    Ref<Claim> claim{};
    Context* device = nullptr;
    int node = 0;
    uint32_t users = 0;  // objects that depend on this one
    uint32_t queued_events = 0, unacknowledged_events = 0;

    // Charges the object to the process and the node. Refused past the memlock limit.
    void open(Context& context, Claim charges);
    void close();
};

// Events behind a descriptor that is readable while there are any.
class EventQueue {
public:
    struct Event {
        Handle* source;
        ibv_event_type type;
    };

    EventQueue();
    ~EventQueue();
    EventQueue(const EventQueue&) = delete;

    int descriptor() const { return descriptor_; }
    void push(Event event);
    void forget(Handle& source);
    std::optional<Event> take();  // takes the lock itself, and waits unless the descriptor is non-blocking

private:
    void silence_if_empty();

    int descriptor_;
    std::list<Event> events_;
};

struct Context : verbs_context, Handle {
    EventQueue events;
};

struct ProtectionDomain : ibv_pd, Handle {};

struct MemoryRegion : ibv_mr, Handle {};

struct AddressHandle : ibv_ah, Handle {
    Path path;
};

struct XrcDomain : ibv_xrcd, Handle {
    Ref<Domain> shared;
    void* inode_pin;
};

struct Channel : ibv_comp_channel, Handle {
    EventQueue events;
};

struct CompletionQueue : ibv_cq, Handle {
    Ref<Cq> shared;
    uint64_t unretired_sends;
    std::map<const Rq*, uint32_t> feeders;  // receive queues that complete here, and through how many QPs
};

struct SharedReceiveQueue : ibv_srq, Handle {
    Ref<Rq> shared;
    XrcDomain* domain;
    CompletionQueue* cq;
};

struct Request {
    ibv_send_wr wr;
    uint64_t sequence;
    Path datagram_path;
    Clock::time_point not_before;
};

// A request that could not finish inside ibv_post_send, with copies of what the caller may now reuse.
struct WaitingRequest : Request {
    std::vector<ibv_sge> sges;
    std::vector<char> inline_bytes;
};

struct QueuePair : ibv_qp, Handle {
    Ref<Qp> shared;
    XrcDomain* domain;
    ibv_qp_cap cap;
    bool signal_all, allows_atomics;
    uint64_t posted, retired;
    std::list<WaitingRequest> waiting;
    std::optional<Timers::iterator> timer;
    uint32_t timeouts, rnr_naks;  // of the oldest request
    Ref<Rq> stalled_on;
};

template <class Private>
Private& owned(Private& handle) {
    require(handle.claim && handle.claim->owner == self, EACCES, "the object belongs to the parent process");
    return handle;
}

template <class Private>
Private& as(auto* object) {
    require(object != nullptr, EINVAL, "an object is missing");
    return owned(*static_cast<Private*>(object));
}

inline Context& device_of(ibv_context* context) {
    return owned(*static_cast<Context*>(verbs_get_ctx(context)));
}

inline uint64_t whole_pages(uint64_t bytes) { return (bytes + 4095) & ~uint64_t{4095}; }

// events.cpp
void await_acknowledgements(const Handle& handle);
int req_notify_cq(ibv_cq* cq, int solicited_only);

// queues.cpp
void add_feeder(CompletionQueue& cq, const Rq& rq);
void remove_feeder(CompletionQueue& cq, const Rq& rq);
void require_room(const CompletionQueue& cq);
int poll_cq(ibv_cq* cq, int room, ibv_wc* out);
int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad);
int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad);
ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr);
int get_srq_num(ibv_srq* srq, uint32_t* number);

// resources.cpp
ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr);
int close_xrcd(ibv_xrcd* xrcd);

// qp.cpp
ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr);
ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr);

// requester.cpp
int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad);
void resume_sending(QueuePair& qp);
void retire_sends(QueuePair& qp, uint64_t sequence);
void abandon_sends(QueuePair& qp);
size_t deliver_held_writes();
void forget_held_writes();

}  // namespace model
