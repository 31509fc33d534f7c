// An owned watch on a descriptor. Declare it after the descriptor, so that it ends first.
#pragma once

#include <weir/transport.h>

#include "support/error.hpp"

namespace weir::stream {

// Calls `Owner::ready(events)`.
template <typename Owner>
class Watch : weir_watcher {
public:
    Watch(const weir_core& core, Owner& owner) : weir_watcher{&forward}, core_(core), owner_(owner) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { clear(); }

    void set(int descriptor, uint32_t events) {
        if (events == events_) return;
        if (const weir_status status = core_.watch(&core_, descriptor, events, this); status != WEIR_OK) {
            fail(status, "the kernel will watch no more sockets; raise fs.epoll.max_user_watches");
        }
        descriptor_ = descriptor;
        events_ = events;
    }

    void clear() {
        if (events_ != 0) core_.watch(&core_, descriptor_, 0, this);
        events_ = 0;
    }

private:
    static void forward(weir_watcher* watcher, uint32_t events) {
        static_cast<Watch*>(watcher)->owner_.ready(events);
    }

    const weir_core& core_;
    Owner& owner_;
    int descriptor_ = -1;
    uint32_t events_ = 0;
};

}  // namespace weir::stream
