#include "waitable.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>

#include "endpoint.hpp"

namespace weir::ofi {
namespace {

void include(const Descriptor& events, int descriptor) {
    epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(events.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) fail_errno("building a wait object");
}

}  // namespace

int check_wait_object(fi_wait_obj kind) {
    if (kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD || kind == FI_WAIT_YIELD)
        return 0;
    return refuse(FI_ENOSYS, "the only wait object is FI_WAIT_FD");
}

int describe_wait_object(const Descriptor& descriptor, int command, void* value) {
    if (command == FI_GETWAITOBJ) {
        *static_cast<fi_wait_obj*>(value) = descriptor ? FI_WAIT_FD : FI_WAIT_NONE;
        return 0;
    }
    if (command != FI_GETWAIT) return refuse_command(command);
    if (!descriptor) return refuse(FI_ENODATA, "a queue or counter that has FI_WAIT_NONE has no descriptor");
    *static_cast<int*>(value) = descriptor.get();
    return 0;
}

Waitable::Waitable(Domain& domain, fi_wait_obj kind) : home_(domain), kind_(kind) {
    if (!can_wait()) return;
    bell_ = Descriptor::open("opening a wait object", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
    events_ = open_epoll();
    include(events_, bell_.get());
}

int Waitable::attach(Endpoint& endpoint) {
    if (std::count(endpoints_.begin(), endpoints_.end(), &endpoint) != 0) return 0;
    if (can_wait()) {
        int descriptor = -1;
        if (const int error = checked(weir_worker_descriptor(endpoint.worker(), &descriptor))) return error;
        include(events_, descriptor);
    }
    endpoints_.push_back(&endpoint);
    return 0;
}

// The worker's descriptor leaves the epoll as it is closed.
void Waitable::detach(Endpoint& endpoint) { std::erase(endpoints_, &endpoint); }

int Waitable::check_waiting() const {
    if (home_.is_inherited()) return refuse_inherited_domain();
    return can_wait() ? 0 : refuse(FI_EINVAL, "a queue or counter that has FI_WAIT_NONE cannot be waited on");
}

void Waitable::ring() const { eventfd_write(bell_.get(), 1); }

// Comes before the look for news, or a ring in between would be lost.
void Waitable::silence() {
    eventfd_t rings = 0;
    eventfd_read(bell_.get(), &rings);
}

bool Waitable::arm() {
    return std::all_of(endpoints_.begin(), endpoints_.end(),
                       [](const Endpoint* endpoint) { return endpoint->arm(); });
}

void Waitable::watch() {
    stirred_ = false;
    home_.watched.include(*this);
}

void Waitable::tend() {
    if (!stirred_ && arm()) return;
    ring();
    unlink();
}

bool Waitable::prepare_sleep(const std::function<bool()>& has_news) {
    const std::lock_guard lock(home_);
    silence();
    if (has_news() || !arm()) return false;
    watch();
    return true;
}

bool Waitable::wait_until(int timeout_ms, const std::function<bool()>& done) {
    using namespace std::chrono;
    const auto deadline = steady_clock::now() + milliseconds(timeout_ms);
    const Domain::Guard guard(home_);
    ++waiters_;
    const std::unique_ptr<size_t, void (*)(size_t*)> waiter(&waiters_, [](size_t* count) { --*count; });
    for (bool silenced = false;;) {
        if (done()) return true;
        const int left = timeout_ms < 0 ? -1 : ceil<milliseconds>(deadline - steady_clock::now()).count();
        if (timeout_ms >= 0 && left <= 0) return false;
        home_.tend_sleepers();
        if (has_leader_) {
            timeout_ms < 0 ? followers_.wait(home_) : void(followers_.wait_until(home_, deadline));
        } else if (!std::exchange(silenced, !silenced)) {
            silence();
        } else if (arm()) {
            watch();
            has_leader_ = true;
            home_.unlock();
            pollfd events = {.fd = events_.get(), .events = POLLIN};
            poll(&events, 1, left);
            home_.lock();
            has_leader_ = false;
            unlink();
            followers_.notify_all();
        }
    }
}

}  // namespace weir::ofi
