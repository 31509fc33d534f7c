// MAX_PINNED, and what the registration caches of all contexts share: a lock, an order of use and a watcher.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "lib/memory/guard_pages.hpp"
#include "lib/memory/registration.hpp"

namespace weir {

class MemoryWatcher;

// Process-wide and thread-safe. A forked child gets a new one, and must leave alone the objects it inherited.
class PinBudget {
public:
    // Each context holds one. The first one's limit rules while any is alive.
    static std::shared_ptr<PinBudget> share(size_t limit);

    explicit PinBudget(size_t limit);
    ~PinBudget();

    // Evicts idle registrations for room, least recently used first, and never waits for one in use.
    bool charge(size_t bytes);
    void release(size_t bytes);
    // Deregisters memory that has been freed. Each pin() and charge() does so too.
    void sweep();

    size_t room() const;  // counting what eviction would free
    size_t used() const;
    size_t peak() const;
    size_t limit() const { return limit_; }

private:
    friend class Registrar;

    std::string start_watching(bool for_guard_pages);  // gives the reason why not
    bool watch(Pages pages);

    // These need the mutex. Its holder may allocate and deregister, since the watcher never takes it.
    bool take(size_t bytes, bool lasting);
    void give_back(size_t bytes, bool lasting);
    bool evict(size_t bytes);
    void add_idle(Registration& registration);
    void remove_idle(Registration& registration);
    void apply_changes();
    void invalidate(Pages pages);

    const size_t limit_;
    mutable std::mutex mutex_;
    size_t used_ = 0;
    size_t peak_ = 0;
    size_t lasting_bytes_ = 0;
    size_t idle_bytes_ = 0;
    List<Registration> idle_;  // least recently used first
    List<Registrar> registrars_;
    std::unique_ptr<MemoryWatcher> watcher_;  // set once
    std::optional<PageTable> page_table_;     // likewise
};

}  // namespace weir
