#include "verbs/lasting_endpoint.hpp"

#include <sys/epoll.h>

namespace weir::verbs {
namespace {

constexpr Time look_at_links = 10 * millisecond;
constexpr Time look_for_adapter = 250 * millisecond;

}  // namespace

LastingEndpoint::LastingEndpoint(Domain& domain, const weir_core& core, Share share)
    : weir_watcher{on_failure},
      domain_(domain),
      core_(core),
      device_(domain.use_patiently()),
      sizes_(Sizes::fit(device_->settings(), device_->limits(), device_->xrcd() != nullptr, share)) {
    open();
}

Endpoint& LastingEndpoint::get() {
    if (!endpoint_) domain_.fail_for_outage();
    return *endpoint_;
}

void LastingEndpoint::open() {
    last_rail_ = endpoint_.emplace(*device_, core_, sizes_).rail();
    if (const weir_status status = watch_for_failure(true); status != WEIR_OK)
        fail(status, "the adapter can't be watched; raise fs.epoll.max_user_watches");
}

void LastingEndpoint::close() {
    watch_for_failure(false);
    endpoint_.reset();
    device_.reset();
}

weir_status LastingEndpoint::watch_for_failure(bool wanted) {
    return device_ ? core_.watch(&core_, device_->failure_notice(), wanted ? +EPOLLIN : 0, this) : WEIR_OK;
}

// Whichever worker learns of the failure, all must let go.
void LastingEndpoint::on_failure(weir_watcher* watcher, uint32_t /*events*/) {
    auto& self = static_cast<LastingEndpoint&>(*watcher);
    self.watch_for_failure(false);
    self.tick(now());
}

void LastingEndpoint::tick(Time now) {
    if (endpoint_) {
        const bool has_failed = device_->has_failed();
        if (has_failed) endpoint_->break_links();
        endpoint_->tick(now);
        if (!has_failed) return;
        if (endpoint_->has_links()) return core_.wake_at(&core_, now + look_at_links);
        last_counters_ = endpoint_->counters();
        close();
    }
    reopen(now);
}

// The adapter's own failure has been logged, but what keeps a worker from one that is back has not.
void LastingEndpoint::reopen(Time now) {
    weir_reason reason;
    if (guarded(&reason, [&] { device_ = domain_.use(), open(); }) == WEIR_OK) return void(obstacle_ = {});
    if (device_) device_->collect_events();  // it may have failed again
    const weir_log_level level = device_ && !device_->has_failed() ? WEIR_LOG_WARNING : WEIR_LOG_INFO;
    if (std::string_view(reason.text) != obstacle_.text)
        domain_.host().log(&domain_.host(), level, reason.text);
    obstacle_ = reason;
    close();
    core_.wake_at(&core_, now + look_for_adapter);
}

void LastingEndpoint::report(weir_sink& sink) const {
    for (const auto& [name, value] : endpoint_ ? endpoint_->counters() : last_counters_)
        sink.number(&sink, name, value);
}

}  // namespace weir::verbs
