#include "lib/memory/pin_budget.hpp"

#include <algorithm>

#include "lib/memory/mappings.hpp"
#include "lib/memory/memory_watcher.hpp"
#include "lib/memory/registrar.hpp"
#include "support/per_process.hpp"

namespace weir {
namespace {

struct ProcessBudget {
    std::mutex mutex;
    std::weak_ptr<PinBudget> budget;
};

}  // namespace

std::shared_ptr<PinBudget> PinBudget::share(size_t limit) {
    auto& shared = per_process<ProcessBudget>();
    const std::lock_guard lock(shared.mutex);
    auto budget = shared.budget.lock();
    if (!budget) shared.budget = budget = std::make_shared<PinBudget>(limit);
    return budget;
}

PinBudget::PinBudget(size_t limit) : limit_(limit) {}
PinBudget::~PinBudget() = default;

bool PinBudget::charge(size_t bytes) {
    const std::lock_guard lock(mutex_);
    return take(bytes, false);
}

void PinBudget::release(size_t bytes) {
    const std::lock_guard lock(mutex_);
    give_back(bytes, false);
}

void PinBudget::sweep() {
    const std::lock_guard lock(mutex_);
    apply_changes();
}

size_t PinBudget::room() const {
    const std::lock_guard lock(mutex_);
    return limit_ - used_ + idle_bytes_;
}

size_t PinBudget::used() const {
    const std::lock_guard lock(mutex_);
    return used_;
}

size_t PinBudget::peak() const {
    const std::lock_guard lock(mutex_);
    return peak_;
}

bool PinBudget::take(size_t bytes, bool lasting) {
    apply_changes();
    if (bytes > limit_ - used_ + idle_bytes_) return false;
    if (lasting && bytes > limit_ / 2 - lasting_bytes_) return false;
    if (bytes > limit_ - used_) evict(bytes - (limit_ - used_));
    used_ += bytes;
    peak_ = std::max(peak_, used_);
    if (lasting) lasting_bytes_ += bytes;
    return true;
}

void PinBudget::give_back(size_t bytes, bool lasting) {
    used_ -= bytes;
    if (lasting) lasting_bytes_ -= bytes;
}

// Frees at least `bytes` if that much is idle, and says whether anything was.
bool PinBudget::evict(size_t bytes) {
    const size_t before = used_;
    while (before - used_ < bytes && !idle_.empty()) {
        Registration& oldest = idle_.front();
        ++oldest.owner.counters_.evicted;
        oldest.owner.forget(oldest);
    }
    return used_ < before;
}

void PinBudget::add_idle(Registration& registration) {
    idle_.push_back(registration);
    idle_bytes_ += registration.pages.size();
}

void PinBudget::remove_idle(Registration& registration) {
    idle_.remove(registration);
    idle_bytes_ -= registration.pages.size();
}

std::string PinBudget::start_watching(bool for_guard_pages) try {
    const std::lock_guard lock(mutex_);
    if (for_guard_pages && !page_table_) page_table_.emplace();
    if (!watcher_) watcher_ = std::make_unique<MemoryWatcher>();
    return {};
} catch (const std::exception& error) {
    return error.what();
}

// Says whether these pages may be looked up and cached. Mappings are watched whole and for good: watching a
// part would split one, after which mremap() refuses it, and each split counts against vm.max_map_count.
bool PinBudget::watch(Pages pages) try {
    using State = MemoryWatcher::State;
    const State state = watcher_->probe(pages);
    if (state != State::unwatched) return state == State::watched;
    bool added = false;
    for (const Pages mapping : anonymous_mappings(pages)) {
        const std::lock_guard lock(mutex_);
        if (watcher_->probe(mapping) != State::unwatched) continue;
        invalidate(mapping);  // what is cached here belongs to a mapping that went without an event
        added |= watcher_->watch(mapping);
    }
    return added && watcher_->probe(pages) == State::watched;
} catch (const std::exception&) {  // out of descriptors, say: registering for this use needs none
    return false;
}

void PinBudget::apply_changes() {
    if (!watcher_) return;
    watcher_->catch_up();
    while (const auto pages = watcher_->next_change()) invalidate(*pages);
}

void PinBudget::invalidate(Pages pages) {
    for (Registrar& registrar : registrars_) {
        while (Registration* stale = registrar.index_.overlapping(pages)) {
            ++registrar.counters_.invalidated;
            registrar.forget(*stale);
        }
    }
}

}  // namespace weir
