#include "domain.hpp"

#include "address_vector.hpp"
#include "completion_queue.hpp"
#include "counter.hpp"
#include "endpoint.hpp"
#include "info.hpp"
#include "region.hpp"

namespace weir::ofi {
namespace {

// Under the process's lock. The context is open while there is a domain.
List<Domain> domains;
weir_context* shared_context = nullptr;

void close_context() { weir_context_close(std::exchange(shared_context, nullptr)); }

template <auto open, typename Attributes, typename Handle>
int open_member(fid_domain* handle, Attributes* attributes, Handle** member, void* context) {
    if (!attributes || !member) return -FI_EINVAL;
    Domain& domain = Domain::of(handle);
    const Domain::Guard guard(domain);
    return attempt([&] { return open(domain, *attributes, *member, context); });
}

fi_ops_domain domain_operations = {
    .size = sizeof domain_operations,
    .av_open = open_member<AddressVector::open>,
    .cq_open = open_member<CompletionQueue::open>,
    .endpoint = open_member<Endpoint::open>,
    .scalable_ep = unsupported,
    .cntr_open = open_member<Counter::open>,
    .poll_open = unsupported,
    .stx_ctx = unsupported,
    .srx_ctx = unsupported,
    .query_atomic = query_atomic,
    .query_collective = unsupported,
};

}  // namespace

int Domain::open(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
    if (!info || !info->domain_attr || !is_our_name(info->domain_attr->name)) return -FI_EINVAL;
    const auto lock = lock_process();
    if (!shared_context) {
        if (const weir_status status = weir_context_open(nullptr, &shared_context)) return complain(status);
    }
    return attempt([&] {
        *domain = new Domain(Fabric::of(fabric), *info->domain_attr, context);
        return 0;
    });
}

Domain::Domain(Fabric& fabric, const fi_domain_attr& attributes, void* context)
    : Object(FI_CLASS_DOMAIN, context),
      address_type(attributes.av_type),
      fabric_(fabric),
      shared_(attributes.threading != FI_THREAD_DOMAIN),
      mode_(attributes.mr_mode) {
    ops = &domain_operations;
    mr = &registration_operations;
    domains.push_back(*this);
}

Domain::~Domain() {
    unlink();
    if (domains.empty()) close_context();
}

// The queue gets no event, so registration cannot be made asynchronous.
int Domain::bind(fid_t queue, uint64_t flags) {
    if (!queue || queue->fclass != FI_CLASS_EQ) return -FI_EINVAL;
    return flags == 0 ? 0 : -FI_EBADFLAGS;
}

int Domain::control(int command, void* value) {
    if (command == FI_MAP_RAW_MR) return map_raw_key(*static_cast<struct fi_mr_map_raw*>(value));
    return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
}

void Domain::abandon_all() {
    const auto lock = lock_process();
    for (Domain& domain : domains) {
        const std::lock_guard held(domain);
        for (Endpoint& endpoint : domain.endpoints) endpoint.close_worker(0);
    }
    close_context();
}

void Domain::tend_sleepers() {
    for (Waitable& waitable : watched) waitable.tend();
}

weir_context* Domain::context() { return shared_context; }

}  // namespace weir::ofi
