// One listening port for several of a process's endpoints.
//
// Each takes callers from the same listeners, since the kernel cannot know whom a caller seeks. One that
// hears a hello for another hands the socket over.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "support/stream/greeting.hpp"
#include "tcp/address.hpp"

namespace weir::tcp {

// One endpoint's part in such a port.
class PortShare {
public:
    using Listeners = std::vector<Descriptor>;
    struct Caller {
        Descriptor socket;
        stream::Greeting hello;
    };

    // Joins the port at one of the addresses, or else has open() make it.
    PortShare(uint64_t incarnation, const std::vector<Address>& addresses,
              const std::function<Listeners()>& open);
    PortShare(const PortShare&) = delete;
    ~PortShare();

    Listeners copy_listeners() const;

    // `sought` is an incarnation, or 0 for whichever has its turn. False if this endpoint is to answer.
    bool pass_on(uint64_t sought, Descriptor& socket, const stream::Greeting& hello);

    // Readable while callers wait here.
    int bell() const { return bell_.get(); }
    std::vector<Caller> take_callers();

private:
    struct Port;
    struct Ports;

    const uint64_t incarnation_;
    Descriptor bell_;
    Port* port_ = nullptr;
    std::vector<Caller> callers_;  // under the mutex of the process's ports
};

}  // namespace weir::tcp
