#include "verbs/domain.hpp"

namespace weir::verbs {
namespace {

constexpr Time pause_between_tries = 500 * millisecond;

unsigned flags_for(uint32_t access) {
    unsigned flags = 0;
    if (access & WEIR_REGISTER_LOCAL_WRITE) flags |= IBV_ACCESS_LOCAL_WRITE;
    if (access & WEIR_REGISTER_REMOTE_READ) flags |= IBV_ACCESS_REMOTE_READ;
    if (access & WEIR_REGISTER_REMOTE_WRITE) flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
    return flags;
}

}  // namespace

Domain::Domain(const weir_host& host, std::shared_ptr<const Ranking> ranking, uint32_t position)
    : host_(host),
      ranking_(std::move(ranking)),
      position_(position),
      device_(std::make_unique<Device>(host, ranking_, position)) {}

Domain::Use Domain::use() {
    const std::lock_guard lock(mutex_);
    if (!device_ || device_->has_failed()) mend();
    if (!device_ || device_->has_failed()) fail_for_outage();
    ++uses_;
    return {device_.get(), {this}};
}

Domain::Use Domain::use_patiently() {
    {
        const std::lock_guard lock(mutex_);
        if (device_) device_->collect_events();
        if (!device_ || device_->has_failed()) mend();
        if (opening_) opening_->await();
    }
    return use();
}

void Domain::Releaser::operator()(Device* /*device*/) const {
    const std::lock_guard lock(domain->mutex_);
    --domain->uses_;
}

void Domain::fail_for_outage() const {
    fail(WEIR_ERR_SYSTEM, "the adapter of {} has failed, and is not back yet; see dmesg",
         ranking_->rails()[position_].name());
}

// With no use there is no link, so the core is not reading any registration.
void Domain::mend() {
    if (opening_) {
        if (!opening_->has_ended()) return;
        next_try_ = now() + pause_between_tries;
        weir_reason not_yet;
        guarded(&not_yet, [&] { device_ = std::exchange(opening_, std::nullopt)->take(); });
    } else if (uses_ == 0 && now() >= next_try_) {
        while (Registration* registration = registrations_.pop_front()) {
            registration->region.reset();
            registration->revoked = 1;
        }
        Openers::Errand errand(
            [&host = host_, ranking = ranking_, position = position_, failed = std::move(device_)]() mutable {
                failed.reset();
                return std::make_unique<Device>(host, ranking, position);
            });
        openers_.start(errand);
        opening_ = std::move(errand);
    }
}

weir_status Domain::register_memory(void* memory, size_t length, uint32_t access,
                                    weir_registration** made) noexcept {
    weir_reason unused;
    return guarded(&unused, [&] {
        const Use device = use();
        auto registration = std::make_unique<Registration>();
        registration->region.reset(
            created(device->register_memory(memory, length, flags_for(access)), "a registration"));
        registration->remote_key = registration->region->rkey;
        const std::lock_guard lock(mutex_);
        registrations_.push_back(*registration);
        *made = registration.release();
    });
}

void Domain::deregister_memory(Registration* registration) noexcept {
    const std::lock_guard lock(mutex_);
    registration->unlink();
    delete registration;
}

}  // namespace weir::verbs
