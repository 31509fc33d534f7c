#include "provider.hpp"

#include <charconv>

#include "completion_queue.hpp"
#include "counter.hpp"
#include "domain.hpp"
#include "host.hpp"
#include "info.hpp"
#include "unused.hpp"

namespace weir::ofi {
namespace {

constexpr int default_linger_ms = 30'000;

int try_wait(fid_t object) {
    switch (object->fclass) {
        case FI_CLASS_CQ: return CompletionQueue::of(object).try_wait();
        case FI_CLASS_CNTR: return Counter::of(object).try_wait();
        case FI_CLASS_EQ: return 0;
        default: return refuse(FI_EINVAL, "fi_trywait takes only queues and counters");
    }
}

fi_ops_fabric fabric_operations = {
    .size = sizeof fabric_operations,
    .domain = Domain::open,
    .passive_ep = unsupported<"fi_passive_ep">,
    .eq_open = open_event_queue,
    .wait_open = unsupported<"fi_wait_open">,
    .trywait =
        [](fid_fabric*, fid_t* objects, int count) {
            int result = 0;
            for (int i = 0; i < count && result == 0; ++i) result = try_wait(objects[i]);
            return result;
        },
};

int open_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
    if (!is_our_name(attributes->name))
        return refuse(FI_ENODATA, "there is no fabric '{}'", attributes->name);
    return attempt([&] {
        *fabric = new Fabric(context);
        return 0;
    });
}

}  // namespace

// libfabric skips a provider that is older than the version asked for. This one reads nothing that a version
// may lack, and refuses what it doesn't know, so it serves all.
//
// It has no clean-up. That would run at exit, while other threads are inside a call or exit handlers have yet
// to make one; and it needs none, since it is never unloaded.
fi_provider provider = {
    .version = FI_VERSION(WEIR_VERSION_MAJOR, WEIR_VERSION_MINOR),
    .fi_version = FI_VERSION(99, 0),
    .name = our_name,
    .getinfo = get_info,
    .fabric = open_fabric,
};

int linger_ms() {
    int value = default_linger_ms;
    if (const char* text = std::getenv("FI_WEIR_LINGER"))
        std::from_chars(text, text + std::strlen(text), value);
    return value;
}

std::unique_lock<Lock> lock_process() { return std::unique_lock(per_process<Lock>()); }

Fabric::Fabric(void* context) : Object(FI_CLASS_FABRIC, context) { ops = &fabric_operations; }

}  // namespace weir::ofi

extern "C" FI_EXT_INI {
    using namespace weir::ofi;
    meet_libfabric(__builtin_return_address(0));
    attempt([] {
        list_setting("linger",
                     fmt::format("Milliseconds for which closing an endpoint waits to deliver what it "
                                 "has accepted; negative: for ever (default: {})",
                                 default_linger_ms));
        say_if_filtered_out();
        return 0;
    });
    return &provider;
}
