// Sends a payload without copying it, by passing its pages through a pipe. An endpoint has one pipe, which
// serves one socket at a time; the others copy meanwhile.
#pragma once

#include <sys/types.h>

#include "support/descriptor.hpp"

namespace weir::tcp {

class Lender {
public:
    static constexpr size_t worthwhile = 256 * 1024;

    bool usable() const { return !refused_; }
    // Puts the first pages of the payload into the pipe, unless they are there. False: copy them instead.
    bool load(int socket, const std::byte* payload, size_t length);
    // Like send(), of what was loaded.
    ssize_t send();
    // Takes back any pages that were loaded for this socket.
    void forget(int socket);

    uint64_t bytes_lent() const { return bytes_lent_; }

private:
    bool open_pipe();

    Descriptor outlet_;
    Descriptor inlet_;
    int socket_ = -1;
    size_t loaded_ = 0;
    bool refused_ = false;
    uint64_t bytes_lent_ = 0;
};

}  // namespace weir::tcp
