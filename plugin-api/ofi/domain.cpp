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
weir_status share_context(std::shared_ptr<weir_context>& context) {
    auto& shared = per_process<std::weak_ptr<weir_context>>();
    context = shared.lock();
    if (context) return WEIR_OK;
    weir_context* opened = nullptr;
    const weir_status status = weir_context_open(nullptr, &opened);
    if (status == WEIR_OK) shared = context = {opened, weir_context_close};
    return status;
}

template <auto open, typename Attributes, typename Handle>
int open_member(fid_domain* handle, Attributes* attributes, Handle** member, void* context) {
    if (!attributes || !member)
        return refuse(FI_EINVAL, "opening an object takes attributes, and a place for it");
    Domain& domain = Domain::of(handle);
    if (domain.is_inherited()) return refuse_inherited_domain();
    const Domain::Guard guard(domain);
    return attempt([&] { return open(domain, *attributes, *member, context); });
}

fi_ops_domain domain_operations = {
    .size = sizeof domain_operations,
    .av_open = open_member<AddressVector::open>,
    .cq_open = open_member<CompletionQueue::open>,
    .endpoint = open_member<Endpoint::open>,
    .scalable_ep = unsupported<"fi_scalable_ep">,
    .cntr_open = open_member<Counter::open>,
    .poll_open = unsupported<"fi_poll_open">,
    .stx_ctx = unsupported<"fi_stx_context">,
    .srx_ctx = unsupported<"fi_srx_context">,
    .query_atomic = query_atomic,
    .query_collective = unsupported<"fi_query_collective">,
};

}  // namespace

int Domain::open(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
    if (!info || !info->domain_attr || !is_our_name(info->domain_attr->name))
        return refuse(FI_EINVAL, "fi_domain needs an answer that this provider gave to fi_getinfo");
    const auto lock = lock_process();
    return attempt([&] {
        std::shared_ptr<weir_context> shared;
        if (const int error = checked(share_context(shared))) return error;
        *domain = new Domain(Fabric::of(fabric), *info->domain_attr, std::move(shared), context);
        return 0;
    });
}

Domain::Domain(Fabric& fabric, const fi_domain_attr& attributes, std::shared_ptr<weir_context> shared,
               void* context)
    : Object(FI_CLASS_DOMAIN, context),
      address_type(attributes.av_type),
      progresses_alone(attributes.data_progress == FI_PROGRESS_AUTO),
      fabric_(fabric),
      shared_(attributes.threading != FI_THREAD_DOMAIN),
      mode_(attributes.mr_mode),
      context_(std::move(shared)) {
    ops = &domain_operations;
    mr = &registration_operations;
}

// The queue gets no event, so registration cannot be made asynchronous.
int Domain::bind(fid_t queue, uint64_t flags) {
    if (!queue || queue->fclass != FI_CLASS_EQ)
        return refuse(FI_EINVAL, "only an event queue can be bound to a domain");
    return flags == 0 ? 0 : refuse_flags(flags, "fi_domain_bind");
}

int Domain::control(int command, void* value) {
    if (command == FI_MAP_RAW_MR) return map_raw_key(*static_cast<struct fi_mr_map_raw*>(value));
    return command == FI_UNMAP_KEY ? 0 : refuse_command(command);
}

void Domain::tend_sleepers() {
    for (Waitable& waitable : watched) waitable.tend();
}

int refuse_inherited_domain() {
    return refuse(FI_EINVAL, "the domain belongs to the parent process; open another");
}

}  // namespace weir::ofi
