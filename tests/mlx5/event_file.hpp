// A descriptor from which libibverbs reads events. It owns the reading end; this is the kernel's side.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <system_error>
#include <vector>

namespace mlx5_rig {

// Each kind of event begins with libibverbs' own name for its object.
template <typename Event>
class EventFile {
public:
    EventFile() {
        if (pipe2(ends_, O_CLOEXEC | O_NONBLOCK) != 0)
            throw std::system_error(errno, std::generic_category());
    }
    EventFile(const EventFile&) = delete;
    ~EventFile() { close(ends_[1]); }

    int reader() const { return ends_[0]; }
    bool post(const Event& event) const { return write(ends_[1], &event, sizeof event) > 0; }

    // Takes back the unread events of an object that is being destroyed, and says how many there were.
    uint32_t withdraw(uint64_t object) const {
        std::vector<Event> others;
        uint32_t withdrawn = 0;
        for (Event event; read(reader(), &event, sizeof event) > 0;) {
            if (std::memcmp(&event, &object, sizeof object) == 0) {
                ++withdrawn;
            } else {
                others.push_back(event);
            }
        }
        for (const Event& event : others) post(event);
        return withdrawn;
    }

private:
    int ends_[2];
};

}  // namespace mlx5_rig
