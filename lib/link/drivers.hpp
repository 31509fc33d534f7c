// The transports of one context.
#pragma once

#include "lib/link/driver.hpp"
#include "lib/link/host.hpp"
#include "support/error.hpp"

namespace weir {

class Drivers {
public:
    explicit Drivers(Host& host);

    // Those that carry data, best first.
    const std::vector<std::unique_ptr<Driver>>& chosen() const { return chosen_; }
    Driver& loopback() { return loopback_; }
    // The one that resolves names, loaded for meetings and keep-alives alone if need be.
    Driver& for_names();
    // Of the one transport that may use RDMA: one for each of its domains.
    const std::vector<Registrar*>& registrars() const { return registrars_; }
    Registrar* registrar() const { return registrars_.empty() ? nullptr : registrars_.front(); }

    // Logs why a transport is left out, and gives the same as a clause.
    std::string pass_over(const std::string& transport, const Error& error);

private:
    void add_siblings();

    Host& host_;
    std::vector<std::unique_ptr<Driver>> chosen_;
    Driver loopback_;
    std::mutex mutex_;  // of the next
    std::unique_ptr<Driver> for_names_;
    std::vector<Registrar*> registrars_;
};

}  // namespace weir
