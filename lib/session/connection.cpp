#include "lib/session/connection.hpp"

namespace weir {

[[gnu::noinline]] bool Connection::find_room(size_t length, bool essential) noexcept {
    fruitful_ |= peers_count_ != retention_.confirmed();
    if (!peer_closing_) retention_.trim(peers_count_);
    return retention_.grow(length, essential);
}

[[gnu::noinline]] bool Connection::post_kept(uint32_t head, uint64_t second, uint64_t third,
                                             const void* payload, size_t length) {
    const void* place = send_kept(head | uint64_t{taken_} << 32, second, third, payload, length);
    if (!place) return false;
    told_ = taken_;
    retention_.append_unfilled(head, {second, third, place}, length);
    make_room_for_copy(3 * sizeof second + length);
    return true;
}

}  // namespace weir
