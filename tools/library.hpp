// weir.h for this program: owning handles, failures as exceptions, and blocking messages for coordination.
#pragma once

#include <weir/weir.h>

#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/clock.hpp"
#include "support/error.hpp"
#include "tools/commands.hpp"

namespace weir::tool {

[[noreturn]] void fail_call(weir_status status);

inline void check(weir_status status) {
    if (status != WEIR_OK) [[unlikely]]
        fail_call(status);
}

// From now on SIGINT and SIGTERM make stop_if_interrupted() throw, so that results so far are reported.
void catch_interrupts();
void stop_if_interrupted();

class ContextOptions {
public:
    explicit ContextOptions(const Settings& settings);
    ContextOptions(const ContextOptions&) = delete;
    const weir_context_options* get() const { return &options_; }

private:
    Settings settings_;
    std::vector<const char*> pointers_;
    weir_context_options options_{.size = sizeof options_};
};

// Runs one of the weir_report_*() calls, given where to put its text.
template <typename Call>
std::string report_text(Call&& call) {
    char* text = nullptr;
    check(call(&text));
    return std::unique_ptr<char, void (*)(void*)>(text, std::free).get();
}

// For two ends on one host, which need not listen on its network.
Settings on_loopback(Settings settings);

// Text of a fixed size, for a struct that travels. What doesn't fit is cut.
template <size_t Size>
class FixedText {
public:
    FixedText() = default;
    explicit FixedText(std::string_view text) { text.copy(bytes_, Size); }
    std::string str() const { return {bytes_, strnlen(bytes_, Size)}; }

private:
    char bytes_[Size] = {};
};

// A worker with a context of its own.
class Endpoint {
public:
    explicit Endpoint(const Settings& settings, const std::string& listen = "");

    weir_worker* worker() const { return worker_.get(); }
    weir_address address() const;
    uint16_t port() const;
    weir_peer add(const weir_address& address);
    std::string transport_to(weir_peer peer) const;

    // Ends every operation that has this `user`, and drops all completions.
    void cancel_all(void* user) noexcept;

private:
    static constexpr int close_timeout_ms = 2000;
    struct Close {
        void operator()(weir_context* context) const { weir_context_close(context); }
        void operator()(weir_worker* worker) const { weir_worker_close(worker, close_timeout_ms); }
    };

    std::unique_ptr<weir_context, Close> context_;
    std::unique_ptr<weir_worker, Close> worker_;
};

// Where processes find each other by name and exchange plain structs, over TCP and apart from the path that
// they measure. Each call sleeps until it is done.
class MeetingPoint {
public:
    explicit MeetingPoint(const Settings& settings, const std::string& listen = "");

    uint16_t port() const { return endpoint_.port(); }

    // Delivers the first message to whoever listens at `name`, who may not have started yet.
    template <typename T>
    weir_peer call(const std::string& name, const T& message, double patience_seconds) {
        return call(name, &message, sizeof message, patience_seconds);
    }

    // Takes a first message, and keeps its sender as a peer.
    template <typename T>
    weir_peer answer(T& message, Time deadline = never) {
        const weir_peer guest = receive(WEIR_ANY_PEER, greeting_tag, &message, sizeof message, deadline);
        check(weir_peer_retain(endpoint_.worker(), guest));
        return guest;
    }

    template <typename T>
    void send(weir_peer peer, const T& message) {
        send_all(peer, std::span(&message, 1));
    }

    template <typename T>
    void send_all(weir_peer peer, std::span<T> items) {
        send(peer, later_tag, items.data(), items.size_bytes(), never);
    }

    template <typename T>
    T receive(weir_peer peer, Time deadline = never) {
        T message;
        receive_all(peer, std::span(&message, 1), deadline);
        return message;
    }

    template <typename T>
    void receive_all(weir_peer peer, std::span<T> items, Time deadline = never) {
        receive(peer, later_tag, items.data(), items.size_bytes(), deadline);
    }

private:
    enum : uint64_t { greeting_tag, later_tag };

    weir_peer call(const std::string& name, const void* message, size_t length, double patience_seconds);
    void send(weir_peer peer, uint64_t tag, const void* message, size_t length, Time deadline);
    weir_peer receive(weir_peer peer, uint64_t tag, void* message, size_t length, Time deadline);
    weir_completion await(Time deadline);

    Endpoint endpoint_;
};

inline Time after(double seconds) { return now() + static_cast<Time>(seconds * second); }

}  // namespace weir::tool
