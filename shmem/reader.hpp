// The receiving end of a channel.
#pragma once

#include <weir/transport.h>

#include "shmem/copy.hpp"
#include "shmem/lanes.hpp"

namespace weir::shmem {

class Reader final : public Lanes::User {
public:
    Reader(Channel& channel, Lanes& lanes, const weir_core& core)
        : channel_(channel), core_(core), lanes_(lanes) {}

    Channel& channel() { return channel_; }

    bool has_record() const {
        return channel_.stamp_at(read_).load(std::memory_order_relaxed).serial == Stamp::serial_at(read_);
    }

    // Delivers records up to a bound, and gives room back. True if it did give some. Throws on a malformed
    // one.
    bool deliver(weir_owner* owner);
    void note_lull() { lull_ = true; }
    bool had_lull() const { return lull_; }

private:
    bool leave_lane() override;
    void give_room();
    void take_bulk(Stamp stamp, const std::byte* body, weir_owner* owner);
    void take_lane_piece(size_t length, weir_owner* owner);
    void place_piece(std::byte* place, const std::byte* piece, size_t length);
    void land(const std::byte* piece, size_t length, weir_owner* owner);

    Channel& channel_;
    const weir_core& core_;
    bool lull_ = false;
    uint64_t read_ = 0;
    uint64_t returned_ = 0;  // what the writer has been told of read_
    size_t payload_left_ = 0;
    const std::byte* run_start_ = nullptr;  // of the bytes that have landed one behind another
    const std::byte* run_end_ = nullptr;

    Lanes& lanes_;
    uint64_t lane_read_ = 0;
    uint64_t lane_returned_ = 0;
    LapTimer timer_;
};

}  // namespace weir::shmem
