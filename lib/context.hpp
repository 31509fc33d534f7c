// What a process's workers share: transports' domains, the registration cache and the progress thread.
#pragma once

#include "lib/link/drivers.hpp"
#include "lib/progress/progress_thread.hpp"
#include "support/per_process.hpp"

namespace weir {

class Context : public Host, public Origin {
public:
    // A trial ignores faults in the settings, which its caller reports.
    explicit Context(const weir_context_options& options, bool trial = false);

private:
    Host& checked(bool trial);

public:
    std::atomic<size_t> users = 0;  // workers and pins
    Drivers drivers;
    ProgressThread progress_thread;  // last, so that it stops first
};

}  // namespace weir
