// What completion queues and counters share: the endpoints that feed them, and sleeping until those stir.
#pragma once

#include <rdma/fi_eq.h>

#include <condition_variable>
#include <functional>
#include <vector>

#include "domain.hpp"
#include "support/descriptor.hpp"

namespace weir::ofi {

class Waitable : public Hook<> {
public:
    static bool offers(fi_wait_obj kind) {
        return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD || kind == FI_WAIT_YIELD;
    }

    int attach(Endpoint& endpoint);
    void detach(Endpoint& endpoint);

    // While watched: wakes the sleeper if there is news, and otherwise sees that its workers are armed.
    void tend();

protected:
    Waitable(Domain& domain, fi_wait_obj kind);
    ~Waitable() { unlink(); }

    bool can_wait() const { return kind_ != FI_WAIT_NONE; }
    bool attached() const { return !endpoints_.empty(); }
    int describe_wait_object(int command, void* value) const;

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
    bool has_leader_ = false;
    std::condition_variable_any followers_;
};

}  // namespace weir::ofi
