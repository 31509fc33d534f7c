#include "lib/session/connection.hpp"

namespace weir {

Flow Connection::post(Bytes frame) {
    if (!make_room(frame.size(), true)) return Flow::blocked;
    std::byte* room = reserve(frame.size());
    if (!room) return Flow::blocked;
    auto head = wire::peek<wire::AnyHead>(frame);
    head.taken = taken_;
    if (retention_.is_on_slip()) head.flags |= wire::wants_ack;
    std::memcpy(room, frame.data(), frame.size());
    std::memcpy(room, &head, sizeof head);
    commit(frame.size());
    retention_.append(frame, false);
    note_told(head.kind);
    return Flow::moved;
}

[[gnu::noinline]] bool Connection::make_room(size_t length, bool essential) noexcept {
    if (retention_.has_room(length)) return true;
    fruitful_ |= peers_count_ != retention_.confirmed();
    if (!peer_closing_) retention_.trim(peers_count_);
    return retention_.grow(length, essential);
}

}  // namespace weir
