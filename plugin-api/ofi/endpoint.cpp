#include "endpoint.hpp"

#include <rdma/fi_cm.h>

#include "host.hpp"
#include "info.hpp"
#include "names.hpp"
#include "unused.hpp"

namespace weir::ofi {
namespace {

ssize_t cancel(fid_t endpoint, void* context) {
    if (!context) return refuse(FI_EINVAL, "fi_cancel needs the operation's context");
    return Endpoint::enter(&Endpoint::of(endpoint), [&](Endpoint& self) { return self.cancel(context); });
}

bool is_our_option(int level, int name) { return level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV; }

// Asking is the only way to learn whether a provider has an option, so this is only logged.
int decline_option(int level, int name) {
    return attempt([&] {
        log(FI_LOG_INFO, fmt::format("an endpoint has no option {} at level {}", name, level));
        return -FI_ENOPROTOOPT;
    });
}

int refuse_stranger() {
    return refuse(FI_EDOMAIN, "an endpoint can be bound only to objects of its own domain");
}

int refuse_second(const char* what) { return refuse(FI_EINVAL, "the endpoint is bound to {} already", what); }

int get_option(fid_t endpoint, int level, int name, void* value, size_t* length) {
    if (!is_our_option(level, name)) return decline_option(level, name);
    if (std::exchange(*length, sizeof(size_t)) < sizeof(size_t)) return -FI_ETOOSMALL;
    const auto guard = Endpoint::of(endpoint).guard();
    *static_cast<size_t*>(value) = Endpoint::of(endpoint).min_multi_receive;
    return 0;
}

int set_option(fid_t endpoint, int level, int name, const void* value, size_t length) {
    if (!is_our_option(level, name)) return decline_option(level, name);
    if (length != sizeof(size_t)) return refuse(FI_EINVAL, "FI_OPT_MIN_MULTI_RECV takes a size_t");
    const auto guard = Endpoint::of(endpoint).guard();
    Endpoint::of(endpoint).min_multi_receive = *static_cast<const size_t*>(value);
    return 0;
}

int get_name(fid_t endpoint, void* buffer, size_t* length) {
    const auto guard = Endpoint::of(endpoint).guard();
    weir_address address;
    if (const int error = checked(weir_worker_address(Endpoint::of(endpoint).worker(), &address)))
        return error;
    return copy_address(address, buffer, *length) ? 0 : -FI_ETOOSMALL;
}

fi_ops_ep endpoint_operations = {
    .size = sizeof endpoint_operations,
    .cancel = cancel,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = unsupported<"fi_tx_context">,
    .rx_ctx = unsupported<"fi_rx_context">,
    .rx_size_left = unsupported<"fi_rx_size_left">,
    .tx_size_left = unsupported<"fi_tx_size_left">,
};

fi_ops_cm naming_operations = {
    .size = sizeof naming_operations,
    .setname = unsupported<"fi_setname">,
    .getname = get_name,
    .getpeer = unsupported<"fi_getpeer">,
    .connect = unsupported<"fi_connect">,
    .listen = unsupported<"fi_listen">,
    .accept = unsupported<"fi_accept">,
    .reject = unsupported<"fi_reject">,
    .shutdown = unsupported<"fi_shutdown">,
    .join = unsupported<"fi_join">,
};

uint64_t worker_flags(bool under_mpi, bool is_service) {
    // libfabric has a close discard what is outstanding. But MPI lets a program free a send's request, and
    // finalize.
    if (under_mpi) return WEIR_WORKER_LOSSES | WEIR_WORKER_STRICT;
    // A service must insert a client's address to answer it.
    return WEIR_WORKER_LOSSES | WEIR_WORKER_WITHDRAWS |
           (is_service ? WEIR_WORKER_KEEPS_CLIENTS : WEIR_WORKER_STRICT);
}

}  // namespace

// ---- Life ----

int Endpoint::open(Domain& domain, const fi_info& info, fid_ep*& endpoint, void* context) {
    if (const char* field = find_misfit(info))
        return refuse(FI_EINVAL, "an endpoint cannot have the requested {}", field);
    std::unique_ptr<Endpoint> opened(new Endpoint(domain, info, context));
    const weir_worker_options options = {.size = sizeof options,
                                         .flags = worker_flags(opened->under_mpi_, opened->is_service_),
                                         .listen = place_to_listen(info)};
    if (const int error = checked(weir_worker_open(domain.context(), &options, &opened->worker_)))
        return error;
    endpoint = opened.release();
    return 0;
}

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : Member(domain, FI_CLASS_EP, context),
      capabilities_(complete_capabilities(info.caps)),
      one_sided_room_(queue_size(info.tx_attr ? info.tx_attr->size : 0)),
      under_mpi_(is_mpi_process()),
      is_service_(!under_mpi_ && place_to_listen(info)) {
    ops = &endpoint_operations;
    cm = &naming_operations;
    msg = &untagged_operations;
    tagged = &tagged_operations;
    rma = &rma_operations;
    atomic = &atomic_operations;
    if (info.tx_attr) transmit_.flags = info.tx_attr->op_flags;
    if (info.rx_attr) receive_.flags = info.rx_attr->op_flags;
    domain.endpoints.push_back(*this);
}

Endpoint::~Endpoint() { unlink(); }

// MPI_Finalize may be the first call after a loss, and another rank may be waiting for what was lost.
int Endpoint::close() {
    // Unlike a poll, a wait notices that a signal has interrupted another call.
    weir_completion first;
    size_t count = 0;
    if (weir_wait(worker_, &first, 1, &count, 0) == WEIR_ERR_INVALID)
        return refuse(FI_EBUSY, "{}", weir_last_error());
    for (Side* side : {&transmit_, &receive_}) {
        if (side->queue) std::exchange(side->queue, nullptr)->detach(*this);
    }
    for (Counter* counter : counters_) {
        if (counter) counter->detach(*this);
    }
    counted_ = 0;
    attempt([&] {
        if (count != 0) complete(first);
        while (collect() == batch_size) continue;
        say_if_idle(worker_);
        return 0;
    });
    const weir_status status = weir_worker_close(worker_, linger_ms());
    if (status != WEIR_OK && (under_mpi_ || status != WEIR_ERR_CANCELED)) complain(status);
    const bool ends_job = under_mpi_ && (aborted_ || (status != WEIR_OK && status != WEIR_ERR_PEER_CLOSED));
    delete this;
    return ends_job ? -FI_ECONNABORTED : 0;
}

int Endpoint::bind(fid_t other, uint64_t flags) {
    if (enabled_) return refuse(FI_EOPBADSTATE, "fi_ep_bind must come before fi_enable");
    switch (other ? other->fclass : size_t{FI_CLASS_UNSPEC}) {
        case FI_CLASS_CQ: return bind_queue(CompletionQueue::of(other), flags);
        case FI_CLASS_CNTR: return bind_counter(Counter::of(other), flags);
        case FI_CLASS_EQ: return 0;
        case FI_CLASS_AV:
            if (&AddressVector::of(other).domain() != &domain()) return refuse_stranger();
            if (addresses_) return refuse_second("an address vector");
            addresses_.emplace(AddressVector::of(other));
            return 0;
        default:
            return refuse(FI_EINVAL, "an endpoint is bound only to queues, counters and an address vector");
    }
}

int Endpoint::bind_queue(CompletionQueue& queue, uint64_t flags) {
    if (&queue.domain() != &domain()) return refuse_stranger();
    if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) || !(flags & (FI_TRANSMIT | FI_RECV))) {
        return refuse_flags(flags, "binding a completion queue");
    }
    if (((flags & FI_TRANSMIT) && transmit_.queue) || ((flags & FI_RECV) && receive_.queue))
        return refuse_second("a completion queue for that direction");
    if (const int error = queue.attach(*this)) return error;
    const uint64_t implied = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
    if (flags & FI_TRANSMIT) transmit_ = {&queue, implied, transmit_.flags};
    if (flags & FI_RECV) receive_ = {&queue, implied, receive_.flags};
    return 0;
}

int Endpoint::bind_counter(Counter& counter, uint64_t flags) {
    if (&counter.domain() != &domain()) return refuse_stranger();
    if (flags == 0 || (flags & ~uint64_t{directions})) return refuse_flags(flags, "binding a counter");
    if (flags & counted_) return refuse_second("a counter for that direction");
    if (const int error = counter.attach(*this)) return error;
    counted_ |= flags;
    for (; flags != 0; flags &= flags - 1) counters_[direction_index(flags)] = &counter;
    return 0;
}

int Endpoint::control(int command, void* value) {
    if (command == FI_ENABLE) return enable();
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return refuse_command(command);
    uint64_t& flags = *static_cast<uint64_t*>(value);
    const uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
    if (direction != FI_TRANSMIT && direction != FI_RECV)
        return refuse(FI_EINVAL, "default flags need either FI_TRANSMIT or FI_RECV");
    Side& side = direction == FI_TRANSMIT ? transmit_ : receive_;
    if (command == FI_GETOPSFLAG) {
        flags = side.flags;
        return 0;
    }
    if (const uint64_t odd =
            flags & ~(direction | (direction == FI_TRANSMIT ? transmit_flags : receive_flags)))
        return refuse_flags(odd, "FI_SETOPSFLAG");
    side.flags = flags & ~direction;
    return 0;
}

int Endpoint::enable() {
    if (enabled_) return 0;
    if (!addresses_) return refuse(FI_ENOAV, "bind an address vector before fi_enable");
    if ((capabilities_ & (FI_SEND | FI_READ | FI_WRITE)) && !transmit_.queue)
        return refuse(FI_ENOCQ, "bind a completion queue for FI_TRANSMIT before fi_enable");
    if ((capabilities_ & FI_RECV) && !receive_.queue)
        return refuse(FI_ENOCQ, "bind a completion queue for FI_RECV before fi_enable");
    enabled_ = true;
    awake_ = capabilities_ & (FI_SEND | FI_RECV);
    int error = 0;
    for (fi_addr_t index = 0; learns_at_once() && index < (*addresses_)->size() && !error; ++index) {
        if ((*addresses_)->find(index)) error = learn(index);
    }
    for (const auto& [key, region] : domain().regions) {
        if (!error) error = expose(*region);
    }
    enabled_ = error == 0;
    if (enabled_ && (capabilities_ & FI_REMOTE_WRITE)) {
        await_notice();
        awake_ |= receive_.queue && receive_.queue->shows_data();
    }
    return error;
}

// ---- Addresses ----

int Endpoint::add_peer(fi_addr_t index, weir_peer& peer) {
    if (!enabled_) return refuse(FI_EOPBADSTATE, "an endpoint moves no data before fi_enable");
    const weir_address* address = (*addresses_)->find(index);
    if (!address) return refuse_index(index);
    return attempt([&] {
        if (index >= peers_.size()) peers_.resize(index + 1);
        const char* name = name_in(*address);
        if (const int error = checked(name ? weir_peer_add_by_name(worker_, name, &peer)
                                           : weir_peer_add(worker_, address, &peer)))
            return error;
        peers_[index] = peer;
        awake_ = true;
        if (capabilities_ & FI_SOURCE) indices_.emplace(peer, index);
        return 0;
    });
}

int Endpoint::learn(fi_addr_t index) {
    weir_peer peer = 0;
    return enabled_ && learns_at_once() ? find_destination(index, peer) : 0;
}

void Endpoint::forget(fi_addr_t index) {
    if (index >= peers_.size() || peers_[index] == 0) return;
    const weir_peer peer = std::exchange(peers_[index], 0);
    const auto [first, last] = indices_.equal_range(peer);
    const auto entry = std::find_if(first, last, [&](const auto& pair) { return pair.second == index; });
    if (entry != last) indices_.erase(entry);
    watches_due_.erase(peer);
    weir_peer_release(worker_, peer);
}

// ---- Posting ----

// Hosts try again only after FI_EAGAIN. If room never comes, the one line says what they wait for. An MPI
// library would try for ever, so there it becomes an error.
int Endpoint::on_refusal(weir_status status) noexcept {
    if (status != WEIR_AGAIN && status != WEIR_ERR_LIMIT) return complain(status);
    if (status == WEIR_ERR_LIMIT) {
        constexpr Time longest_at_limit = 10 * second;
        if (at_limit_since_ == 0) at_limit_since_ = now();
        if (under_mpi_ && now() - at_limit_since_ > longest_at_limit) return complain(status);
        if (!std::exchange(has_told_of_limit_, true)) complain(status);
    }
    // Room comes as completions are taken, which such a program need not do before it tries again.
    if (domain().progresses_alone) attempt([&] { return collect(), 0; });
    return -FI_EAGAIN;
}

// ---- Regions ----

int Endpoint::expose(const Region& region) {
    const uint64_t allowed = region.access & capabilities_;
    if (!enabled_ || allowed == 0 || regions_.contains(&region)) return 0;
    const uint32_t access = (allowed & FI_REMOTE_READ ? WEIR_ACCESS_READ : 0) |
                            (allowed & FI_REMOTE_WRITE ? WEIR_ACCESS_WRITE : 0);
    const weir_region_options options = {
        .size = sizeof options,
        .flags = WEIR_REGION_OWN_KEY,
        .key = region.key,
        .base = domain().uses_virtual_addresses() ? reinterpret_cast<uintptr_t>(region.memory.iov_base) : 0,
    };
    weir_region*& opened = regions_[&region];
    const auto open = [&](uint32_t rights) {
        return weir_region_open(worker_, region.memory.iov_base, region.memory.iov_len, rights, &options,
                                &opened);
    };
    weir_status status = open(access);
    // MPI asks for every right, even for a window of constants.
    if (status == WEIR_ERR_ACCESS && under_mpi_) status = open(access & WEIR_ACCESS_READ);
    if (status != WEIR_OK) regions_.erase(&region);
    awake_ = true;
    return checked(status);
}

void Endpoint::withdraw(const Region& region) {
    if (const auto entry = regions_.extract(&region)) weir_region_close(entry.mapped());
}

}  // namespace weir::ofi
