// Programs open an event queue as a matter of course. Every control operation here is synchronous, so the
// queue stays empty.
#include <poll.h>

#include "provider.hpp"

namespace weir::ofi {
namespace {

fi_ops_eq event_operations = {
    .size = sizeof event_operations,
    .read = [](fid_eq*, uint32_t*, void*, size_t, uint64_t) -> ssize_t { return -FI_EAGAIN; },
    .readerr = [](fid_eq*, fi_eq_err_entry*, uint64_t) -> ssize_t { return -FI_EAGAIN; },
    .write = unsupported,
    .sread = [](fid_eq*, uint32_t*, void*, size_t, int timeout_ms, uint64_t) -> ssize_t {
        poll(nullptr, 0, timeout_ms);
        return -FI_EAGAIN;
    },
    .strerror = [](fid_eq*, int code, const void*, char*, size_t) { return fi_strerror(code); },
};

class EventQueue : public Object<EventQueue, fid_eq> {
public:
    EventQueue(Fabric& fabric, void* context) : Object(FI_CLASS_EQ, context), fabric_(fabric) {
        ops = &event_operations;
    }
    static auto guard() { return lock_process(); }

private:
    Fabric::Use fabric_;
};

}  // namespace

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** queue, void* context) {
    if (attributes->flags & ~FI_AFFINITY) return -FI_ENOSYS;
    if (attributes->wait_obj != FI_WAIT_NONE && attributes->wait_obj != FI_WAIT_UNSPEC) return -FI_ENOSYS;
    const auto lock = lock_process();
    return attempt([&] {
        *queue = new EventQueue(Fabric::of(fabric), context);
        return 0;
    });
}

}  // namespace weir::ofi
