#include "provider.hpp"

#include "completion_queue.hpp"
#include "counter.hpp"
#include "domain.hpp"
#include "info.hpp"

namespace weir::ofi {
namespace {

constexpr int default_linger_ms = 30'000;

int try_wait(fid_t object) {
    switch (object->fclass) {
        case FI_CLASS_CQ: return CompletionQueue::of(object).try_wait();
        case FI_CLASS_CNTR: return Counter::of(object).try_wait();
        case FI_CLASS_EQ: return 0;
        default: return -FI_EINVAL;
    }
}

fi_ops_fabric fabric_operations = {
    .size = sizeof fabric_operations,
    .domain = Domain::open,
    .passive_ep = unsupported,
    .eq_open = open_event_queue,
    .wait_open = unsupported,
    .trywait =
        [](fid_fabric*, fid_t* objects, int count) {
            int result = 0;
            for (int i = 0; i < count && result == 0; ++i) result = try_wait(objects[i]);
            return result;
        },
};

int open_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
    if (!is_our_name(attributes->name)) return -FI_ENODATA;
    return attempt([&] {
        *fabric = new Fabric(context);
        return 0;
    });
}

}  // namespace

fi_provider provider = {
    .version = FI_VERSION(WEIR_VERSION_MAJOR, WEIR_VERSION_MINOR),
    .name = our_name,
    .getinfo = get_info,
    .fabric = open_fabric,
    .cleanup = Domain::abandon_all,
};

int linger_ms() {
    int value = default_linger_ms;
    fi_param_get_int(&provider, "linger", &value);
    return value;
}

std::unique_lock<std::mutex> lock_process() {
    static std::mutex mutex;
    return std::unique_lock(mutex);
}

Fabric::Fabric(void* context) : Object(FI_CLASS_FABRIC, context) { ops = &fabric_operations; }

}  // namespace weir::ofi

extern "C" FI_EXT_INI {
    using namespace weir::ofi;
    // libfabric skips a provider that is older than the version asked for. Every structure that has grown
    // since these headers is libfabric's to allocate, so this one serves whichever library loaded it.
    provider.fi_version = fi_version();
    fi_param_define(&provider, "linger", FI_PARAM_INT,
                    "Milliseconds for which closing an endpoint waits to deliver what it has accepted; "
                    "negative: for ever (default: %d)",
                    default_linger_ms);
    return &provider;
}
