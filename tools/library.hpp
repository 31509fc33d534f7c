// weir.h for this program: owning handles, and failures as exceptions.
#pragma once

#include <weir/weir.h>

#include <memory>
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

// For two ends on one host, which need not listen on its network.
Settings on_loopback(Settings settings);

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

inline Time to_time(double seconds) { return static_cast<Time>(seconds * second); }
inline Time after(double seconds) { return now() + to_time(seconds); }

}  // namespace weir::tool
