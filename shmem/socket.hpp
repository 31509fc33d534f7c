// How workers of one host find each other: by abstract Unix sockets, which leave no file behind.
#pragma once

#include <sys/socket.h>

#include "support/descriptor.hpp"

namespace weir::shmem {

// The same for all that run on one kernel. It only saves futile dials, so a collision is harmless.
weir_part this_host();
// The core may have cut a part short.
bool is_same_host(const weir_part& ours, const weir_part& theirs);

Descriptor bind_socket(uint64_t incarnation);
// Fails unless the listener is this user's.
Descriptor connect_socket(uint64_t incarnation);
// The pid is 0 for a process that this one cannot see.
ucred peer_of(int socket);

// How the ends of cold links, which share no socket, wake each other and find each other gone.
class Knocker {
public:
    enum class Answer { heard, gone, unknown };

    explicit Knocker(uint64_t incarnation);

    // Readable once someone has knocked, until silence().
    int descriptor() const { return socket_.get(); }
    void silence() const;
    Answer knock(uint64_t incarnation) const;

private:
    Descriptor socket_;
};

}  // namespace weir::shmem
