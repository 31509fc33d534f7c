#include "tools/library.hpp"

#include <atomic>
#include <csignal>

namespace weir::tool {
namespace {

std::atomic<bool> interrupted = false;

std::string_view name_of(std::string_view setting) { return setting.substr(0, setting.find('=')); }

}  // namespace

void fail_call(weir_status status) { throw Error(status, weir_last_error()); }

void catch_interrupts() {
    struct sigaction action = {};
    action.sa_handler = [](int) { interrupted = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;  // a second signal ends the process at once
    for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void stop_if_interrupted() {
    if (interrupted) fail(WEIR_ERR_CANCELED, "interrupted");
}

ContextOptions::ContextOptions(const Settings& settings) {
    for (const std::string& setting : settings) {
        std::erase_if(settings_, [&](const auto& earlier) { return name_of(earlier) == name_of(setting); });
        settings_.push_back(setting);
    }
    for (const std::string& setting : settings_) pointers_.push_back(setting.c_str());
    pointers_.push_back(nullptr);
    options_.settings = pointers_.data();
}

Settings on_loopback(Settings settings) {
    if (!std::getenv("WEIR_TCP_INTERFACE")) settings.insert(settings.begin(), "TCP_INTERFACE=127.0.0.1");
    return settings;
}

Endpoint::Endpoint(const Settings& settings, const std::string& listen) {
    weir_context* context = nullptr;
    check(weir_context_open(ContextOptions(settings).get(), &context));
    context_.reset(context);
    // One that listens only trades greetings, and the others expose only buffers that were made for a test.
    const weir_worker_options options{.size = sizeof options,
                                      .flags = WEIR_WORKER_PUBLIC,
                                      .listen = listen.empty() ? nullptr : listen.c_str()};
    weir_worker* worker = nullptr;
    check(weir_worker_open(context, &options, &worker));
    worker_.reset(worker);
}

weir_address Endpoint::address() const {
    weir_address address;
    check(weir_worker_address(worker(), &address));
    return address;
}

uint16_t Endpoint::port() const {
    uint16_t port = 0;
    check(weir_worker_port(worker(), &port));
    return port;
}

weir_peer Endpoint::add(const weir_address& address) {
    weir_peer peer = 0;
    check(weir_peer_add(worker(), &address, &peer));
    return peer;
}

std::string Endpoint::transport_to(weir_peer peer) const {
    weir_peer_info info{.size = sizeof info};
    check(weir_peer_query(worker(), peer, &info));
    return info.transport;
}

void Endpoint::cancel_all(void* user) noexcept {
    for (bool busy = true; busy;) {
        busy = weir_cancel(worker(), user) == WEIR_OK;
        weir_completion dropped[16];
        size_t count = 0;
        if (weir_poll(worker(), dropped, std::size(dropped), &count) != WEIR_OK) return;
        busy |= count > 0;
    }
}

}  // namespace weir::tool
