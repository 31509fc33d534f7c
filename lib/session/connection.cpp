#include "lib/session/connection.hpp"

namespace weir {

[[gnu::noinline]] bool Connection::find_room(size_t length, bool essential) noexcept {
    fruitful_ |= peers_count_ != retention_.confirmed();
    if (!peer_closing_) retention_.trim(peers_count_);
    return retention_.grow(length, essential);
}

}  // namespace weir
