// A link with an RC queue pair of its own.
#pragma once

#include <optional>

#include "verbs/connection.hpp"
#include "verbs/slots.hpp"

namespace weir::verbs {

class RcLink final : public Connection {
public:
    using Connection::Connection;

private:
    void acquire(bool dialling) override;
    void state_terms(Terms& terms) const override;
    void join() override;
    bool is_joining() const override { return own_queue_.connecting(); }
    void tend(Time now) override;
    void end_dial() override { slot_->end_dial(); }
    void send_probe() override;
    void halt() override { own_queue_.halt(); }
    bool halted(Time now) override;

    std::optional<Slot> slot_;
    SendQueue own_queue_{endpoint_, *this, *this};
};

}  // namespace weir::verbs
