// What a process's workers share: transports' domains, the registration cache and the progress thread.
#pragma once

#include "lib/link/driver.hpp"
#include "lib/link/host.hpp"
#include "lib/progress/progress_thread.hpp"

namespace weir {

class Context : public Host {
public:
    // A trial ignores faults in the settings, which its caller reports.
    explicit Context(const weir_context_options& options, bool trial = false);

    // Those that carry data, best first.
    const std::vector<std::unique_ptr<Driver>>& drivers() const { return drivers_; }
    Driver& loopback() { return loopback_; }
    // The one that resolves names, loaded for that alone if need be.
    Driver& door();
    // Of the one transport that may use RDMA, or null.
    Registrar* registrar() { return registrar_; }

    // Logs why a transport is left out, and gives the same as a clause.
    std::string pass_over(const std::string& transport, const Error& error);

    // The most that one transfer pins, so that several fit the budget.
    size_t pin_chunk() const { return std::min<size_t>(budget->limit() / 4, 64 << 20); }
    // True in a child that has this context from its parent.
    bool is_inherited() const;

    std::atomic<size_t> users = 0;  // workers and pins

private:
    const unsigned forks_at_open_;
    std::vector<std::unique_ptr<Driver>> drivers_;
    Driver loopback_;
    std::mutex door_mutex_;
    std::unique_ptr<Driver> door_;
    Registrar* registrar_ = nullptr;

public:
    ProgressThread progress_thread;  // last, so that it stops first
};

}  // namespace weir
