// Owned file descriptors, which a forked child never holds: its copy would hide its parent's death.
#pragma once

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.hpp"
#include "support/fork_lock.hpp"

namespace weir {

// Each shared object has one. Opening and closing happen under its lock, so fork sees an exact set.
class ForkRegistry {
public:
    static ForkRegistry& instance() {
        static ForkRegistry& registry = *new ForkRegistry;  // never destroyed: threads may outlive exit
        return registry;
    }

    template <typename Open>
    int add(Open&& open) {
        const std::lock_guard lock(mutex_);
        const int descriptor = open();
        if (descriptor < 0) return descriptor;
        if (static_cast<size_t>(descriptor) >= held_.size()) held_.resize(2 * descriptor + 64);
        held_[descriptor] = true;
        return descriptor;
    }

    // `close` is false for a descriptor that another library will close.
    void remove(int descriptor, bool close) {
        const std::lock_guard lock(mutex_);
        held_[descriptor] = false;
        if (close) ::close(descriptor);
    }

private:
    ForkRegistry() {
        pthread_atfork([] { instance().mutex_.begin_fork(); }, [] { instance().mutex_.end_fork(); },
                       [] { instance().close_all(); });
    }

    void close_all() {
        for (size_t descriptor = 0; descriptor < held_.size(); ++descriptor) {
            if (held_[descriptor]) ::close(static_cast<int>(descriptor));
            held_[descriptor] = false;
        }
        mutex_.end_fork();
    }

    ForkLock mutex_;
    std::vector<bool> held_;
};

class Descriptor {
public:
    Descriptor() = default;
    Descriptor(Descriptor&& other) noexcept : value_(std::exchange(other.value_, -1)) {}
    Descriptor& operator=(Descriptor other) noexcept {
        std::swap(value_, other.value_);
        return *this;
    }
    ~Descriptor() {
        if (value_ >= 0) ForkRegistry::instance().remove(value_, true);
    }

    // `open` makes one system call that doesn't block. On failure the result is empty, and errno is its.
    template <typename Open>
    static Descriptor attempt(Open&& open) {
        Descriptor result;
        result.value_ = ForkRegistry::instance().add(open);
        return result;
    }

    template <typename Open>
    static Descriptor open(std::string_view doing, Open&& open) {
        Descriptor result = attempt(open);
        if (!result) fail_errno(doing);
        return result;
    }

    int get() const { return value_; }
    explicit operator bool() const { return value_ >= 0; }

private:
    int value_ = -1;
};

// `ulimit -n`.
inline int64_t descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
}

// How many of `limit` are for links, beside `others` of weir's. A fifth is left for the application.
inline int64_t descriptors_for_links(int64_t limit, int64_t others = 0) {
    constexpr int64_t of_any_process = 16;
    constexpr int64_t of_one_worker = 16;
    return std::max<int64_t>(limit - of_any_process - std::max(others, of_one_worker), 0) * 4 / 5;
}

inline Descriptor open_epoll() {
    return Descriptor::open("creating an epoll descriptor", [] { return epoll_create1(EPOLL_CLOEXEC); });
}

}  // namespace weir
