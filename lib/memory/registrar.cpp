#include "lib/memory/registrar.hpp"

#include <new>

#include "lib/memory/guard_pages.hpp"
#include "lib/memory/memory_watcher.hpp"

namespace weir {

void Pin::GiveBack::operator()(Registration::Claim* claim) const noexcept {
    claim->registration.owner.drop(*claim);
}

Registrar::Registrar(const weir_transport& transport, weir_domain* domain, std::shared_ptr<PinBudget> budget,
                     Caching caching)
    : transport_(transport),
      domain_(domain),
      budget_(std::move(budget)),
      checks_for_guard_pages_(caching == Caching::checked && kernel_has_guard_pages()),
      why_uncached_(caching == Caching::off ? "WEIR_REGISTRATION_CACHE is off; set it to yes"
                                            : budget_->start_watching(checks_for_guard_pages_)) {
    const std::lock_guard lock(budget_->mutex_);
    budget_->registrars_.push_back(*this);
}

Registrar::~Registrar() {
    const std::lock_guard lock(budget_->mutex_);
    while (Registration* registration = index_.overlapping(Pages::all())) forget(*registration);
    unlink();
}

Pin Registrar::pin(void* memory, size_t length, uint32_t access) noexcept try {
    const Pages pages = Pages::holding(memory, length);
    if (pages.empty()) return {};
    const bool watched = why_uncached_.empty() && budget_->watch(pages);
    std::unique_lock lock(budget_->mutex_);
    if (Registration* found = find(pages, access, watched)) {
        ++counters_.hits;
        if (found->users++ == 0) budget_->remove_idle(*found);
        return Pin(found->user);
    }
    if (watched) forget_served_by(pages, access);  // first, so that they make the room
    lock.unlock();

    Registration* made = make(pages.address(), pages.size(), access, false);
    if (!made) return {};
    Pin pin(made->user);
    // The probe can't tell whose userfaultfd has the pages; asking for them again can.
    const bool is_safe = watched && budget_->watcher_->watch(pages);
    const std::lock_guard again(budget_->mutex_);
    if (is_safe || is_kept(pages)) remember(*made);
    return pin;
} catch (const std::bad_alloc&) {
    return {};
}

Pin Registrar::expose(void* memory, size_t length, uint32_t access) noexcept {
    Registration* made = make(memory, length, access, true);
    return made ? Pin(made->user) : Pin();
}

bool Registrar::could_expose(size_t length) const {
    const std::lock_guard lock(budget_->mutex_);
    return length <= budget_->limit_ / 2 - budget_->lasting_bytes_;
}

std::optional<Pin> Registrar::keep(void* memory, size_t length) noexcept {
    const Pages pages = Pages::holding(memory, length);
    bool is_out = false;
    Registration* made = make(pages.address(), pages.size(),
                              WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE, true, &is_out);
    if (is_out) return Pin();
    if (!made) made = make(pages.address(), pages.size(), 0, true);  // read-only memory can still be sent
    if (!made) return std::nullopt;
    const std::lock_guard lock(budget_->mutex_);
    forget_everywhere(pages);  // they may be stale in a way that only a probe shows
    kept_.push_back(*made);
    return Pin(made->keeper);
}

Registrar::Counters Registrar::counters() const {
    const std::lock_guard lock(budget_->mutex_);
    budget_->apply_changes();
    return counters_;
}

// Registering is slow, so other threads may use the cache meanwhile.
Registration* Registrar::make(void* memory, size_t length, uint32_t access, bool lasting,
                              bool* is_out) noexcept {
    const Pages pages = Pages::holding(memory, length);
    std::unique_ptr<Registration> made(new (std::nothrow) Registration{{}, *this, pages, access, lasting});
    std::unique_lock lock(budget_->mutex_);
    if (!made || pages.empty() || !budget_->take(pages.size(), lasting)) return nullptr;
    weir_status status = WEIR_OK;
    do {
        lock.unlock();
        status = transport_.register_memory(domain_, memory, length, access, &made->handle);
        lock.lock();
    } while (status == WEIR_ERR_LIMIT && budget_->evict(pages.size()));
    if (is_out) *is_out = status == WEIR_AGAIN;
    if (status != WEIR_OK) {
        budget_->give_back(pages.size(), lasting);
        return nullptr;
    }
    ++counters_.made;
    return made.release();
}

void Registrar::drop(Registration::Claim& claim) noexcept {
    Registration& registration = claim.registration;
    std::unique_lock lock(budget_->mutex_);
    if (&claim == &registration.keeper) kept_.remove(registration), forget_everywhere(registration.pages);
    if (--registration.users > 0) return;
    if (registration.cached) return budget_->add_idle(registration);
    lock.unlock();
    const std::unique_ptr<Registration> last(&registration);
    transport_.deregister_memory(domain_, last->handle);
    lock.lock();
    budget_->give_back(last->pages.size(), last->lasting);
}

Registration* Registrar::find(Pages pages, uint32_t access, bool watched) {
    for (Registration& kept : kept_) {
        if (kept.pages.contains(pages) && kept.allows(access) && !kept.handle->revoked) return &kept;
    }
    const bool pages_stay = is_kept(pages);
    if (!watched && !pages_stay) return nullptr;
    budget_->apply_changes();
    const bool must_check = checks_for_guard_pages_ && !pages_stay;
    while (Registration* cached = index_.serving(pages, access)) {
        if (!cached->handle->revoked &&
            (!must_check || budget_->page_table_->is_unchanged_since(cached->faults, pages)))
            return cached;
        ++counters_.invalidated;
        forget(*cached);
    }
    return nullptr;
}

// The keeper's word that the pages stay holds for every device. The others cache them, so they take no
// lasting room; and so does the keeper's own, after a reset.
bool Registrar::is_kept(Pages pages) {
    for (Registrar& registrar : budget_->registrars_) {
        for (const Registration& kept : registrar.kept_) {
            if (kept.pages.contains(pages)) return true;
        }
    }
    return false;
}

void Registrar::forget_everywhere(Pages pages) {
    for (Registrar& registrar : budget_->registrars_) {
        while (Registration* cached = registrar.index_.overlapping(pages)) registrar.forget(*cached);
    }
}

void Registrar::remember(Registration& registration) {
    if (index_.serving(registration.pages, registration.access)) return;  // another thread was quicker
    forget_served_by(registration.pages, registration.access);
    index_.insert(registration);
    registration.cached = true;
    if (checks_for_guard_pages_) registration.faults = page_faults();
}

// One that is in use stays registered, and charged, until its last user drops it.
void Registrar::forget(Registration& registration) {
    index_.erase(registration);
    registration.cached = false;
    if (registration.users > 0) return;
    const std::unique_ptr<Registration> idle(&registration);
    budget_->remove_idle(*idle);
    transport_.deregister_memory(domain_, idle->handle);
    budget_->give_back(idle->pages.size(), false);
}

void Registrar::forget_served_by(Pages pages, uint32_t access) {
    while (Registration* lesser = index_.served_by(pages, access)) forget(*lesser);
}

}  // namespace weir
