// What a process's workers share: transports' domains, the registration cache and the progress thread.
#pragma once

#include "lib/link/drivers.hpp"
#include "lib/progress/progress_thread.hpp"

namespace weir {

class Context : public Host {
public:
    // A trial ignores faults in the settings, which its caller reports.
    explicit Context(const weir_context_options& options, bool trial = false);

    // True in a child that has this context from its parent.
    bool is_inherited() const;

private:
    Host& checked(bool trial);

    const unsigned forks_at_open_;

public:
    std::atomic<size_t> users = 0;  // workers and pins
    Drivers drivers;
    ProgressThread progress_thread;  // last, so that it stops first
};

}  // namespace weir
