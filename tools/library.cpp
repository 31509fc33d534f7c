#include "tools/library.hpp"

#include <atomic>
#include <csignal>
#include <thread>

namespace weir::tool {
namespace {

std::atomic<bool> interrupted = false;

std::string_view name_of(std::string_view setting) { return setting.substr(0, setting.find('=')); }

Settings over_tcp(Settings settings) {
    settings.emplace_back("TRANSPORTS=tcp");
    settings.emplace_back("STATS=0");
    return settings;
}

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
    const weir_worker_options options{.size = sizeof options,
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

MeetingPoint::MeetingPoint(const Settings& settings, const std::string& listen)
    : endpoint_(over_tcp(settings), listen) {}

weir_peer MeetingPoint::call(const std::string& name, const void* message, size_t length,
                             double patience_seconds) {
    weir_peer peer = 0;
    check(weir_peer_add_by_name(endpoint_.worker(), name.c_str(), &peer));
    const Time deadline = after(patience_seconds);
    while (true) {
        try {
            // However short the patience, one attempt gets time enough to succeed.
            send(peer, greeting_tag, message, length, std::max(deadline, after(2)));
            return peer;
        } catch (const Error& error) {
            const bool absent = error.status() == WEIR_ERR_UNREACHABLE || error.status() == WEIR_ERR_TIMEOUT;
            if (!absent) throw;
            if (now() >= deadline) fail(error.status(), "nobody answers at {}: {}", name, error.what());
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

void MeetingPoint::send(weir_peer peer, uint64_t tag, const void* message, size_t length, Time deadline) {
    const weir_options options{.size = sizeof options, .flags = tag == greeting_tag ? WEIR_DELIVERED : 0};
    check(weir_send(endpoint_.worker(), peer, tag, message, length, this, &options));
    await(deadline);
}

weir_peer MeetingPoint::receive(weir_peer peer, uint64_t tag, void* message, size_t length, Time deadline) {
    check(weir_receive(endpoint_.worker(), peer, tag, message, length, this, nullptr));
    const weir_completion completion = await(deadline);
    if (completion.full_length != length) {
        fail(WEIR_ERR_PROTOCOL, "the other end is not the same subcommand of the same version of weir");
    }
    return completion.peer;
}

weir_completion MeetingPoint::await(Time deadline) try {
    constexpr int interrupt_delay_ms = 100;
    weir_completion completion;
    for (size_t count = 0; count == 0;) {
        stop_if_interrupted();
        const weir_status status = weir_wait(endpoint_.worker(), &completion, 1, &count, interrupt_delay_ms);
        if (status != WEIR_ERR_TIMEOUT) check(status);
        if (count == 0 && now() >= deadline) fail(WEIR_ERR_TIMEOUT, "no answer came in time");
    }
    if (completion.status != WEIR_OK && completion.status != WEIR_ERR_TRUNCATED) {
        throw Error(completion.status, completion.error);
    }
    return completion;
} catch (const Error&) {
    endpoint_.cancel_all(this);  // the buffer is about to go
    throw;
}

}  // namespace weir::tool
