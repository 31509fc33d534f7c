// Lets other processes of this host ask the kernel about a worker, with no network between them. The worker
// maps a page that bears its name: that takes no descriptor, and goes with a kill or an exec before any
// socket does.
#pragma once

#include <cstdint>
#include <string_view>

namespace weir {

class Presence {
public:
    // Where the kernel refuses, the worker stays out of sight.
    explicit Presence(uint64_t incarnation);
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence();

    // `host` and `pid` are as the worker gave them, and only say where to look. An empty host may be this
    // one. A worker on another host, in another pid namespace or of another user is out of sight.
    static bool is_here(uint64_t incarnation, std::string_view host, uint32_t pid);
    static bool is_stopped_here(uint64_t incarnation, std::string_view host, uint32_t pid);

private:
    void* page_;
};

}  // namespace weir
