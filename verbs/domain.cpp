#include "verbs/domain.hpp"
#include <thread>
#include <vector>

namespace weir::verbs {
namespace {

constexpr Time pause_between_tries = 500 * millisecond;
constexpr Time longest_opening = 2 * second;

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
      device_(std::make_unique<Device>(host, ranking_, position)) {
    device_->announce();
}

Domain::Use Domain::use() {
    Use device = try_use();
    if (!device) fail_for_outage();
    return device;
}

Domain::Use Domain::use_patiently() {
    for (const Time start = now(); now() < start + longest_opening;) {
        if (Use device = try_use(start)) {
            device->collect_events();
            if (!device->has_failed()) return device;
        } else if (const std::lock_guard lock(mutex_); uses_ > 0 || (!opening_ && tried_at_ >= start)) {
            break;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    fail_for_outage();
}

Domain::Use Domain::try_use(Time stale) {
    std::unique_lock lock(mutex_);
    const bool is_back = collect_try();
    if (!device_ || device_->has_failed()) {
        if (!opening_ && uses_ == 0 && (tried_at_ < stale || now() >= tried_at_ + pause_between_tries))
            begin_try();
        return {};
    }
    Use device = hold();
    lock.unlock();
    if (is_back) device->announce();
    return device;
}

Domain::Use Domain::hold() {
    uses_ += device_ != nullptr;
    return {device_.get(), {this}};
}

void Domain::Releaser::operator()(Device* /*device*/) const {
    const std::lock_guard lock(domain->mutex_);
    --domain->uses_;
}

void Domain::fail_for_outage() {
    const std::lock_guard lock(mutex_);
    fail(WEIR_ERR_SYSTEM, "the adapter of {} has failed, and is not back yet: {}",
         ranking_->rails()[position_].name(), obstacle_.text);
}

bool Domain::collect_try() {
    return opening_ && opening_->has_ended() &&
           guarded(&obstacle_, [&] { device_ = std::exchange(opening_, std::nullopt)->take(); }) == WEIR_OK;
}

// With no use there is no link, so the core is not reading any registration.
void Domain::begin_try() {
    struct Remains {
        std::unique_ptr<Device> device;
        std::vector<MrHandle> regions;
    };
    auto remains = std::make_unique<Remains>();
    for (Registration& registration : registrations_) {
        registration.revoked = 1;
        registration.unlink();
        remains->regions.push_back(MrHandle(registration.region.release()));
    }
    remains->device = std::move(device_);
    Openers::Errand errand(
        [&host = host_, ranking = ranking_, position = position_, remains = std::move(remains)]() mutable {
            remains.reset();
            return std::make_unique<Device>(host, ranking, position);
        });
    tried_at_ = now();
    openers_.start(errand);
    opening_ = std::move(errand);
}

weir_status Domain::register_memory(void* memory, size_t length, uint32_t access,
                                    weir_registration** made) noexcept try {
    const Use device = try_use();
    if (!device) return WEIR_AGAIN;
    auto registration = std::make_unique<Registration>();
    registration->region.reset(device->register_memory(memory, length, flags_for(access)));
    if (!registration->region)
        return errno == ENOMEM ? WEIR_ERR_LIMIT : errno == EIO ? WEIR_AGAIN : WEIR_ERR_SYSTEM;
    registration->remote_key = registration->region->rkey;
    const std::lock_guard lock(mutex_);
    registrations_.push_back(*registration);
    *made = registration.release();
    return WEIR_OK;
} catch (const std::exception&) {
    return WEIR_ERR_NO_MEMORY;
}

// That can be slow, so it holds the device and not the lock.
void Domain::deregister_memory(Registration* registration) noexcept {
    std::unique_lock lock(mutex_);
    registration->unlink();
    const Use device = hold();
    lock.unlock();
    delete registration;
}

}  // namespace weir::verbs
