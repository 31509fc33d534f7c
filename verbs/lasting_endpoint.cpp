#include "verbs/lasting_endpoint.hpp"

namespace weir::verbs {
namespace {

constexpr Time look_at_links = 10 * millisecond;
constexpr Time look_for_adapter = 250 * millisecond;

}  // namespace

LastingEndpoint::LastingEndpoint(Domain& domain, const weir_core& core, Share share)
    : domain_(domain),
      core_(core),
      device_(domain.use_patiently()),
      sizes_(Sizes::fit(device_->settings(), device_->limits(), device_->xrcd() != nullptr, share)) {
    open();
}

Endpoint& LastingEndpoint::get() {
    if (!endpoint_) domain_.fail_for_outage();
    return *endpoint_;
}

void LastingEndpoint::close() {
    endpoint_.reset();
    device_.reset();
}

// The core asks every few seconds, so an idle worker also lets go of an adapter that has failed.
weir_rail LastingEndpoint::rail() {
    if (!endpoint_) return last_rail_;
    last_rail_ = endpoint_->rail();
    if (device_->has_failed()) core_.wake_at(&core_, 0);
    return last_rail_;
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
