#include "lib/link/watches.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

namespace weir {

Bell::Bell()
    : descriptor_(
          Descriptor::open("creating an eventfd", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {}

void Bell::ring() const { eventfd_write(descriptor(), 1); }

void Bell::silence() const {
    eventfd_t rings = 0;
    eventfd_read(descriptor(), &rings);
}

Alarm::Alarm()
    : descriptor_(Descriptor::open("creating a timerfd",
                                   [] { return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); })) {}

void Alarm::set(Time delay) const {
    const itimerspec setting{
        .it_value = {static_cast<time_t>(delay / second), static_cast<long>(delay % second)}};
    timerfd_settime(descriptor(), 0, &setting, nullptr);
}

void Watches::set(int descriptor, uint32_t events, weir_watcher* watcher) {
    if (events == 0) {
        if (watches_.erase(descriptor)) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
        return;
    }
    const auto [watch, added] = watches_.insert_or_assign(descriptor, Watch{watcher, ++serials_});
    epoll_event event{events, {.u64 = uint64_t{serials_} << 32 | static_cast<uint32_t>(descriptor)}};
    if (epoll_ctl(epoll_.get(), added ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, &event) == 0) return;
    const int error = errno;
    if (added) watches_.erase(watch);
    fail_errno("watching a descriptor", error);
}

bool Watches::dispatch() {
    epoll_event events[64];
    const int count = epoll_wait(epoll_.get(), events, std::size(events), 0);
    for (int at = 0; at < count; ++at) {
        const uint64_t name = events[at].data.u64;
        const auto watch = watches_.find(static_cast<int>(static_cast<uint32_t>(name)));
        if (watch == watches_.end() || watch->second.serial != name >> 32) continue;
        watch->second.watcher->ready(watch->second.watcher, events[at].events);
    }
    return count > 0;
}

bool Watches::wait(Time until, const Bell* bell) const {
    const Time span = until - std::min(now(), until);
    const timespec timeout{static_cast<time_t>(span / second), static_cast<long>(span % second)};
    pollfd descriptors[] = {{epoll_.get(), POLLIN}, {bell ? bell->descriptor() : -1, POLLIN}};
    return ppoll(descriptors, std::size(descriptors), &timeout, nullptr) > 0 && descriptors[1].revents;
}

}  // namespace weir
