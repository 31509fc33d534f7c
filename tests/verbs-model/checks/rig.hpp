// Just enough around the verbs to state a device's behaviour in a few lines. Set-up failures throw.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "verbs-model/control.h"

namespace rig {

inline const verbs_model* const model = verbs_model_find();  // null on a real device

struct Destroy {
    void operator()(ibv_context* object) const { EXPECT_EQ(ibv_close_device(object), 0); }
    void operator()(ibv_pd* object) const { EXPECT_EQ(ibv_dealloc_pd(object), 0); }
    void operator()(ibv_mr* object) const { EXPECT_EQ(ibv_dereg_mr(object), 0); }
    void operator()(ibv_ah* object) const { EXPECT_EQ(ibv_destroy_ah(object), 0); }
    void operator()(ibv_comp_channel* object) const { EXPECT_EQ(ibv_destroy_comp_channel(object), 0); }
    void operator()(ibv_cq* object) const { EXPECT_EQ(ibv_destroy_cq(object), 0); }
    void operator()(ibv_srq* object) const { EXPECT_EQ(ibv_destroy_srq(object), 0); }
    void operator()(ibv_qp* object) const { EXPECT_EQ(ibv_destroy_qp(object), 0); }
    void operator()(ibv_xrcd* object) const { EXPECT_EQ(ibv_close_xrcd(object), 0); }
};

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

void check(bool succeeded, const char* what);

template <class T>
Owned<T> own(T* object) {
    check(object != nullptr, "creating an object");
    return Owned<T>(object);
}

constexpr int remote_access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr int full_access = IBV_ACCESS_LOCAL_WRITE | remote_access;
constexpr uint32_t qkey = 0x1234;

struct Shape {
    ibv_qp_type type = IBV_QPT_RC;  // either XRC type gets an XRC SRQ
    bool srq = false;
    int cq_depth = 63;
    uint32_t queue_depth = 16;
    size_t memory = 16384;
    int node = 0;  // under the model
    int domain_file = -1;
};

struct Link {
    uint32_t send_psn = 100, receive_psn = 100;
    ibv_mtu mtu = IBV_MTU_1024;
    uint8_t timeout = 18, retries = 6, rnr_retries = 7;  // a second, so that a slow guest resends nothing
    uint8_t reads = 4, traffic_class = 0;
    uint16_t pkey_index = 0;
    int access = remote_access;
};

constexpr Link impatient{.timeout = 8, .retries = 2};

// What a peer needs to know.
struct Card {
    uint16_t lid;
    ibv_gid gid;
    uint32_t qp_number, srq_number, rkey;
    uint64_t address;
};

// One QP, with a device context, queues and registered memory of its own.
struct End {
    explicit End(const Shape& shape = {});

    Owned<ibv_qp> make_qp(ibv_qp_type type) const;
    Card card() const;
    ibv_ah_attr route_to(const Card& peer) const;
    void connect(ibv_qp* which, const Card& peer, const Link& link = {}) const;
    void connect(const Card& peer, const Link& link = {}) const { connect(qp.get(), peer, link); }
    void move_to(ibv_qp_state state) const;
    ibv_qp_state state() const;

    ibv_sge bytes(uint32_t length, size_t offset = 0) const;
    int receive(uint64_t id, uint32_t length = 4096, size_t offset = 0) const;
    ibv_send_wr request(ibv_wr_opcode opcode, uint64_t id, uint32_t length,
                        const Card& peer = {});  // signalled
    int post(ibv_send_wr wr) const;
    int send(uint64_t id, uint32_t length = 8) { return post(request(IBV_WR_SEND, id, length)); }
    int send_datagram(ibv_ah* ah, const Card& peer, uint32_t length, uint32_t key = qkey);

    std::optional<ibv_wc> poll() const;
    ibv_wc completion() const;  // waits
    ibv_wc_status outcome(const ibv_send_wr& wr) const;
    std::optional<ibv_event_type> event(int wait_ms = 20'000) const;

    Shape shape;
    int gid_index = -1;  // none: route by LID
    std::vector<uint8_t> memory;
    ibv_sge request_sge{};
    Owned<ibv_context> context;
    Owned<ibv_pd> pd;
    Owned<ibv_mr> mr;
    Owned<ibv_comp_channel> channel;
    Owned<ibv_cq> cq;
    Owned<ibv_xrcd> domain;
    Owned<ibv_srq> srq;
    Owned<ibv_qp> qp;
};

void join(const End& a, const End& b, const Link& link = {});

struct Pair {
    explicit Pair(const Shape& shape = {}, const Link& link = {}) : a(shape), b(shape) { join(a, b, link); }
    End a, b;
};

bool becomes_readable(int descriptor, int wait_ms = 20'000);

// Another process with one End, connected to ours. It posts a queue of receives and then idles or churns.
class Peer {
public:
    enum Habit { idles, churns };  // churning is making verbs calls without pause

    Peer(const End& ours, const Shape& shape, const Link& link = {}, Habit habit = idles);
    ~Peer() { kill(); }
    Peer(const Peer&) = delete;

    void stop() const;
    void await_stillness() const;  // returns once it is stopped
    void resume() const;
    void kill();

    Card card{};

private:
    pid_t pid_ = 0;
};

inline void set(const char* name, const std::string& value) {
    check(model->set(name, value.c_str()) == 0, name);
}
inline verbs_model_counts counts(int scope = VERBS_MODEL_FABRIC) { return model->counts(scope); }

}  // namespace rig
