#include "tests/arp/neighbour_table.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

namespace weir::test {
namespace {

struct Host {
    bool is_known = false;
    bool is_held = false;
    bool misses_answer = false;
    int arps_to_lose = 0;
    int mac = 0;
    NeighbourTable::Counts counts;
};

struct FrozenMac {
    int node;
    int mac;
};

std::mutex mutex;
std::condition_variable released;
std::map<int, Host> hosts;
std::map<const ibv_ah*, FrozenMac> frozen_macs;
decltype(ibv_context_ops::post_send) model_post_send;

int node_of(const ibv_ah_attr& vector) { return vector.grh.dgid.raw[15] - 1; }

bool on_helper_thread() {
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    return std::string_view(name) == "weir-helper";
}

// Gives 0 or ETIMEDOUT. A caller's thread is counted and not held, so that the test fails and does not hang.
int look_up(int node) {
    std::unique_lock lock(mutex);
    if (hosts[node].is_known) return 0;
    ++hosts[node].counts.arps;
    hosts[node].is_known = std::exchange(hosts[node].misses_answer, false);
    if (on_helper_thread()) {
        released.wait(lock, [&] { return !hosts[node].is_held; });
    } else {
        ++hosts[node].counts.waits_in_a_caller;
    }
    Host& host = hosts[node];
    if (host.arps_to_lose > 0) return --host.arps_to_lose, ETIMEDOUT;
    host.is_known = true;
    return 0;
}

bool has_old_mac(const ibv_ah* handle) {
    const std::lock_guard lock(mutex);
    const auto found = frozen_macs.find(handle);
    return found != frozen_macs.end() && found->second.mac != hosts[found->second.node].mac;
}

// A datagram with the wrong key is sent, and dropped without a word.
int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    if (qp->qp_type == IBV_QPT_UD && has_old_mac(request->wr.ud.ah)) ++request->wr.ud.remote_qkey;
    return model_post_send(qp, request, refused);
}

template <typename Change>
void change(int node, Change&& how) {
    const std::lock_guard lock(mutex);
    how(hosts[node]);
    released.notify_all();
}

template <typename Function>
Function* next_definition(Function* /*type*/, const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

NeighbourTable::NeighbourTable() {
    const std::lock_guard lock(mutex);
    hosts.clear();
    frozen_macs.clear();
}

NeighbourTable::~NeighbourTable() {
    const std::lock_guard lock(mutex);
    for (auto& [node, host] : hosts) host.is_held = false;
    released.notify_all();
}

void NeighbourTable::hold(int node) {
    change(node, [](Host& host) { host.is_held = true; });
}

void NeighbourTable::release(int node) {
    change(node, [](Host& host) { host.is_held = false; });
}

void NeighbourTable::miss_answer(int node) {
    change(node, [](Host& host) { host.is_held = host.misses_answer = true; });
}

void NeighbourTable::lose(int node, int arps) {
    change(node, [&](Host& host) { host.arps_to_lose = arps; });
}

void NeighbourTable::expire(int node) {
    change(node, [](Host& host) { host.is_known = false; });
}

void NeighbourTable::change_mac(int node) {
    change(node, [](Host& host) { ++host.mac; });
}

NeighbourTable::Counts NeighbourTable::counts(int node) const {
    const std::lock_guard lock(mutex);
    return hosts[node].counts;
}

}  // namespace weir::test

using namespace weir::test;

ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* context = next_definition(ibv_open_device, "ibv_open_device")(device);
    if (context) model_post_send = std::exchange(context->ops.post_send, post_send);
    return context;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* vector) {
    const auto create = next_definition(ibv_create_ah, "ibv_create_ah");
    if (!vector->is_global) return create(pd, vector);
    const int node = node_of(*vector);
    if (const int error = look_up(node)) return errno = error, nullptr;
    ibv_ah* handle = create(pd, vector);
    change(node, [&](Host& host) { frozen_macs[handle] = {node, host.mac}; });
    return handle;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    if ((mask & IBV_QP_AV) && attributes->ah_attr.is_global) {
        if (const int error = look_up(node_of(attributes->ah_attr))) return error;
    }
    return next_definition(ibv_modify_qp, "ibv_modify_qp")(qp, attributes, mask);
}
