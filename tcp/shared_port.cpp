#include "tcp/shared_port.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "support/per_process.hpp"

namespace weir::tcp {
namespace {

// Each holds a descriptor. The rest are hung up on, and dial again.
constexpr size_t most_waiting_callers = 32;

}  // namespace

struct PortShare::Port {
    std::string address;
    Listeners listeners;
    std::vector<PortShare*> shares;
    size_t turns = 0;
};

struct PortShare::Ports {
    std::mutex mutex;
    std::list<Port> all;
};

PortShare::PortShare(uint64_t incarnation, const std::vector<Address>& addresses,
                     const std::function<Listeners()>& open)
    : incarnation_(incarnation),
      bell_(Descriptor::open("creating an eventfd", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
    callers_.reserve(most_waiting_callers);
    auto& ports = per_process<Ports>();
    const std::lock_guard lock(ports.mutex);
    for (Port& port : ports.all) {
        if (std::ranges::none_of(addresses, [&](const Address& each) { return each.text() == port.address; }))
            continue;
        port.shares.push_back(this);
        port_ = &port;
        return;
    }
    Listeners listeners = open();
    std::string address = Address::bound_to(listeners.front().get()).text();
    port_ = &ports.all.emplace_back(Port{std::move(address), std::move(listeners), {this}});
}

PortShare::~PortShare() {
    auto& ports = per_process<Ports>();
    const std::lock_guard lock(ports.mutex);
    std::erase(port_->shares, this);
    ports.all.remove_if([](const Port& port) { return port.shares.empty(); });
}

PortShare::Listeners PortShare::copy_listeners() const {
    Listeners copies;
    for (const Descriptor& listener : port_->listeners)
        copies.push_back(
            Descriptor::open("sharing a port", [&] { return fcntl(listener.get(), F_DUPFD_CLOEXEC, 0); }));
    return copies;
}

bool PortShare::pass_on(uint64_t sought, Descriptor& socket, const stream::Greeting& hello) {
    const std::lock_guard lock(per_process<Ports>().mutex);
    std::vector<PortShare*>& shares = port_->shares;
    const auto found = sought ? std::ranges::find(shares, sought, &PortShare::incarnation_)
                              : shares.begin() + static_cast<ptrdiff_t>(port_->turns++ % shares.size());
    if (found == shares.end() || *found == this) return false;
    PortShare& other = **found;
    if (other.callers_.size() < most_waiting_callers) other.callers_.push_back({std::move(socket), hello});
    eventfd_write(other.bell(), 1);
    return true;
}

std::vector<PortShare::Caller> PortShare::take_callers() {
    std::vector<Caller> taken;
    taken.reserve(most_waiting_callers);  // so that pass_on() needs no memory
    const std::lock_guard lock(per_process<Ports>().mutex);
    eventfd_t rings = 0;
    eventfd_read(bell(), &rings);
    taken.swap(callers_);
    return taken;
}

}  // namespace weir::tcp
