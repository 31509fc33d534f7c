// What completion queues and counters share: the endpoints that feed them, and sleeping until those stir.
#pragma once

#include <rdma/fi_eq.h>

#include <condition_variable>
#include <functional>
#include <vector>

#include "domain.hpp"
#include "support/descriptor.hpp"

namespace weir::ofi {

// What queues and counters of every kind give to sleep on: a descriptor, or nothing.
int check_wait_object(fi_wait_obj kind);
// For fi_control. `descriptor` is empty under FI_WAIT_NONE.
int describe_wait_object(const Descriptor& descriptor, int command, void* value);

class Waitable : public Hook<> {
public:
    int attach(Endpoint& endpoint);
    void detach(Endpoint& endpoint);

    // While watched: wakes the sleeper if there is news, and otherwise sees that its workers are armed.
    void tend();

protected:
    Waitable(Domain& domain, fi_wait_obj kind);
    ~Waitable() { unlink(); }

    bool can_wait() const { return kind_ != FI_WAIT_NONE; }
    int check_waiting() const;  // 0 if a call may wait
    bool is_attached_or_awaited() const { return !endpoints_.empty() || waiters_ != 0; }
    const Descriptor& wait_object() const { return events_; }

    // Makes the descriptor readable. Needs no lock.
    void ring() const;

    // These two take the domain's lock, and ask under it.
    bool wait_until(int timeout_ms, const std::function<bool()>& done);  // false if the time passed
    bool prepare_sleep(const std::function<bool()>& has_news);           // false if the caller must not sleep

    std::vector<Endpoint*> endpoints_;
    bool stirred_ = false;  // since the last sleep began

private:
    bool arm();
    void silence();
    void watch();

    Domain& home_;
    const fi_wait_obj kind_;
    Descriptor bell_;
    Descriptor events_;  // an epoll of the bell and the workers

    // One thread sleeps on the descriptor and the others behind it, so none silences the bell for another.
    size_t waiters_ = 0;
    bool has_leader_ = false;
    std::condition_variable_any followers_;
};

}  // namespace weir::ofi
