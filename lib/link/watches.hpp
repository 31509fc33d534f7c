// The descriptors that a worker's transports watch, behind one epoll descriptor.
#pragma once

#include <weir/transport.h>

#include <unordered_map>

#include "support/clock.hpp"
#include "support/descriptor.hpp"

namespace weir {

// An eventfd.
class Bell {
public:
    Bell();
    void ring() const;
    void silence() const;
    int descriptor() const { return descriptor_.get(); }

private:
    Descriptor descriptor_;
};

// A descriptor that is readable once a delay has passed.
class Alarm {
public:
    Alarm();
    // In place of the last. The delay is above 0.
    void set(Time delay) const;
    int descriptor() const { return descriptor_.get(); }

private:
    Descriptor descriptor_;
};

class Watches {
public:
    void set(int descriptor, uint32_t events, weir_watcher* watcher);
    // Calls the watchers that are ready. False if none was.
    bool dispatch();
    // Sleeps until one is ready, the bell rings (then true) or the time comes.
    bool wait(Time until, const Bell* bell = nullptr) const;
    int descriptor() const { return epoll_.get(); }

private:
    struct Watch {
        weir_watcher* watcher;
        uint32_t serial;  // tells it from an earlier watch on the same number
    };

    Descriptor epoll_ = open_epoll();
    std::unordered_map<int, Watch> watches_;
    uint32_t serials_ = 0;
};

}  // namespace weir
