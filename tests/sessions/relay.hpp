// A middlebox that resets connections.
#pragma once

#include <atomic>

#include "tests/harness/harness.hpp"
#include "tests/sessions/shared.hpp"

namespace weir::test {

// Carries every TCP connection of this network namespace, and resets each after so many bytes.
// Needs enter_sandbox().
class Relay {
public:
    enum class Reset {
        both_ends,
        client_only  // what the server sends is then acknowledged and dropped
    };

    explicit Relay(const std::function<size_t()>& next_lifetime, Reset reset = Reset::both_ends);

    uint64_t resets() const { return state_->resets; }
    void stop_resetting() { state_->calm = true; }

    struct State {
        std::atomic<uint64_t> resets;
        std::atomic<bool> calm;
        Reset reset;
    };

private:
    Shared<State> state_;
    Child process_;
};

}  // namespace weir::test
