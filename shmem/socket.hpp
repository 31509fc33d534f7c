// How workers of one host find each other: by abstract Unix sockets, which leave no file behind.
#pragma once

#include "support/descriptor.hpp"

namespace weir::shmem {

// The same for all that run on one kernel. It only saves futile dials, so a collision is harmless.
weir_part this_host();
// The core may have cut a part short.
bool is_same_host(const weir_part& ours, const weir_part& theirs);

Descriptor bind_socket(uint64_t incarnation);
// Fails unless the listener is this user's.
Descriptor connect_socket(uint64_t incarnation);
uid_t peer_user(int socket);

}  // namespace weir::shmem
