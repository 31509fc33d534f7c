#include "lib/memory/memory_watcher.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <future>

#include "lib/memory/mappings.hpp"
#include "support/thread.hpp"

namespace weir {
namespace {

[[noreturn]] void fail_for_old_kernel() {
    fail(WEIR_ERR_UNSUPPORTED,
         "this kernel's userfaultfd can't watch memory in write-protect mode; use Linux 5.15 or later (6.10 "
         "on aarch64)");
}

Descriptor open_userfaultfd() {
    auto events = Descriptor::attempt([] {
        return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));
    });
    if (!events && errno == EINVAL) fail_for_old_kernel();
    if (!events && (errno == EPERM || errno == EACCES || errno == ENOSYS)) {
        fail(WEIR_ERR_UNSUPPORTED,
             "userfaultfd is refused ({}); allow that system call in the container's seccomp profile",
             describe_errno(errno));
    }
    if (!events) fail_errno("opening a userfaultfd");
    uffdio_api api{
        .api = UFFD_API,
        .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
    if (ioctl(events.get(), UFFDIO_API, &api) != 0) fail_for_old_kernel();
    return events;
}

}  // namespace

MemoryWatcher::MemoryWatcher()
    : events_(open_userfaultfd()),
      stop_(Descriptor::open("creating an eventfd", [] { return eventfd(0, EFD_CLOEXEC); })) {
    check_probe();
    const SignalsBlocked blocked;  // a handler that ran on the reader could wait for it
    std::promise<void> started;
    std::future<void> start = started.get_future();
    reader_ = std::thread([this, started = std::move(started)]() mutable {
        started.set_value();
        read_events();
    });
    start.wait();  // a thread's start-up may map memory, and must not do so while an unmap waits for it
    pthread_setname_np(reader_.native_handle(), "weir-memory");
}

MemoryWatcher::~MemoryWatcher() {
    unwatch_all();
    eventfd_write(stop_.get(), 1);
    reader_.join();
}

// UFFDIO_CONTINUE applies to no anonymous memory, so it does nothing, and its three refusals tell the states
// apart without a walk of the page tables.
MemoryWatcher::State MemoryWatcher::probe(Pages pages) const {
    uffdio_continue request{.range = {pages.begin, pages.size()}, .mode = UFFDIO_CONTINUE_MODE_DONTWAKE};
    const int refusal = ioctl(events_.get(), UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
    if (refusal == EINVAL) return State::watched;
    if (refusal == EAGAIN) return State::unknown;
    if (refusal != ENOENT || pages.size() == page_size()) return State::unwatched;
    // Not one watched mapping, but perhaps several side by side.
    const uintptr_t middle = pages.begin + pages.size() / page_size() / 2 * page_size();
    const State lower = probe({pages.begin, middle});
    return lower == State::watched ? probe({middle, pages.end}) : lower;
}

bool MemoryWatcher::watch(Pages pages) const {
    uffdio_register request{.range = {pages.begin, pages.size()}, .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

// The cache trusts probe() only after seeing it answer rightly about a sentinel page.
void MemoryWatcher::check_probe() const {
    void* page = mmap(nullptr, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) fail_errno("mapping a page");
    const Pages sentinel = Pages::holding(page, page_size());
    const bool right =
        probe(sentinel) == State::unwatched && watch(sentinel) && probe(sentinel) == State::watched;
    uffdio_range range{sentinel.begin, sentinel.size()};
    ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
    munmap(page, page_size());
    if (!right) fail_for_old_kernel();
    anonymous_mappings(sentinel);  // throws now, with its cause, where /proc is missing
}

// Closing would do this too, unless a child made without fork()'s handlers still has the descriptor.
void MemoryWatcher::unwatch_all() const try {
    for (const Pages mapping : anonymous_mappings(Pages::all())) {
        // watch() spares the mappings of another userfaultfd, which older kernels would let this one remove.
        if (probe({mapping.begin, mapping.begin + page_size()}) == State::unwatched || !watch(mapping))
            continue;
        uffdio_range range{mapping.begin, mapping.size()};
        ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
    }
} catch (const std::exception&) {  // out of memory or descriptors: closing must do
}

void MemoryWatcher::read_events() {
    std::array<pollfd, 2> sources{{{events_.get(), POLLIN}, {stop_.get(), POLLIN}}};
    std::array<uffd_msg, 16> events{};
    while (poll(sources.data(), sources.size(), -1) < 0 || sources[0].revents == POLLIN) {
        ++reads_;  // first, because the read itself lets the changing thread go on
        const ssize_t length = read(events_.get(), events.data(), sizeof events);
        for (ssize_t index = 0; index < length / static_cast<ssize_t>(sizeof(uffd_msg)); ++index) {
            const auto& change = events[index].arg;
            if (events[index].event == UFFD_EVENT_REMAP) {
                record({change.remap.from, change.remap.from + change.remap.len});
                record({change.remap.to, change.remap.to + change.remap.len});
            } else {
                record({change.remove.start, change.remove.end});
            }
        }
        ++reads_;
        reads_.notify_all();
    }
}

void MemoryWatcher::record(Pages pages) {
    if (recorded_ - taken_ == ring_.size()) {
        overflowed_ = true;
        return;
    }
    ring_[recorded_ % ring_.size()] = pages;
    ++recorded_;
}

void MemoryWatcher::catch_up() const {
    if (const uint32_t reads = reads_; reads % 2 == 1) reads_.wait(reads);
}

std::optional<Pages> MemoryWatcher::next_change() {
    if (overflowed_ && overflowed_.exchange(false)) return Pages::all();
    if (taken_ == recorded_) return std::nullopt;
    const Pages pages = ring_[taken_ % ring_.size()];
    ++taken_;
    return pages;
}

}  // namespace weir
