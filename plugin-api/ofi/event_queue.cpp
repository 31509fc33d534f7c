// Programs open an event queue as a matter of course. Every control operation here is synchronous, so the
// queue stays empty.
#include <poll.h>

#include "waitable.hpp"

namespace weir::ofi {
namespace {

fi_ops_eq event_operations = {
    .size = sizeof event_operations,
    .read = [](fid_eq*, uint32_t*, void*, size_t, uint64_t) -> ssize_t { return -FI_EAGAIN; },
    .readerr = [](fid_eq*, fi_eq_err_entry*, uint64_t) -> ssize_t { return -FI_EAGAIN; },
    .write = unsupported<"fi_eq_write">,
    .sread = [](fid_eq*, uint32_t*, void*, size_t, int timeout_ms, uint64_t) -> ssize_t {
        poll(nullptr, 0, timeout_ms);
        return -FI_EAGAIN;
    },
    .strerror = [](fid_eq*, int status, const void*, char*,
                   size_t) { return weir_status_name(static_cast<weir_status>(status)); },
};

class EventQueue : public Object<EventQueue, fid_eq> {
public:
    EventQueue(Fabric& fabric, fi_wait_obj kind, void* context)
        : Object(FI_CLASS_EQ, context),
          fabric_(fabric),
          never_ready_(kind == FI_WAIT_NONE ? Descriptor() : open_epoll()) {
        ops = &event_operations;
    }
    static auto guard() { return lock_process(); }
    int control(int command, void* value) const { return describe_wait_object(never_ready_, command, value); }

private:
    Fabric::Use fabric_;
    Descriptor never_ready_;
};

}  // namespace

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** queue, void* context) {
    if (attributes->flags & ~FI_AFFINITY) return refuse(FI_ENOSYS, "an event queue cannot be written to");
    if (const int error = check_wait_object(attributes->wait_obj)) return error;
    const auto lock = lock_process();
    return attempt([&] {
        *queue = new EventQueue(Fabric::of(fabric), attributes->wait_obj, context);
        return 0;
    });
}

}  // namespace weir::ofi
