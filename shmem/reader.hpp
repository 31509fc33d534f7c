// The receiving end of a channel.
#pragma once

#include <weir/transport.h>

#include "shmem/baton.hpp"
#include "shmem/copy.hpp"
#include "shmem/intake.hpp"
#include "shmem/lanes.hpp"
#include "shmem/shuttles.hpp"

namespace weir::shmem {

class Reader final : public Lanes::User {
public:
    Reader(Segment& segment, bool is_dialler, Lanes& lanes, const weir_core& core)
        : channel_(is_dialler ? segment.to_dialler : segment.to_acceptor),
          baton_(segment.to_acceptor.baton, is_dialler),
          core_(core),
          intake_(core, WEIR_ERR_PROTOCOL),
          shuttles_(segment, is_dialler),
          lanes_(lanes) {}

    Channel& channel() { return channel_; }
    Baton& baton() { return baton_; }
    Shuttles& shuttles() { return shuttles_; }
    uint64_t position() const { return read_; }

    bool has_record() const {
        Baton::Tag tag;
        return channel_.stamp_at(read_).load(std::memory_order_relaxed).serial == next_serial() ||
               baton_.has_come(read_, tag);
    }
    void prefetch_next() const { prefetch_line(channel_.ring_at(read_)); }
    void prefetch_second() const { prefetch_line(channel_.ring_at(read_ + line_size)); }

    // Delivers records up to a bound, and gives room back. True if some was due. Throws on a malformed
    // one.
    bool deliver(weir_owner* owner);
    // The same after a lull, when looking for a second record would keep the first waiting for another core's
    // line.
    bool deliver_one(weir_owner* owner);
    // Likewise, but only a frame of one line, and with no room given. False if the next is not such a one.
    bool deliver_short(weir_owner* owner);
    bool give_room_if_due();
    // What comes from now on is ignored, so its writer must be able to send it again.
    void withhold_room() { withholds_room_ = true; }

private:
    enum class Amount { one, share };
    enum class Step { go_on, give_room, stop };

    // One way of taking pieces out of the lane, and the search for a better.
    struct Unloader {
        // Unlike the writer's, so that their trials do not always fall together.
        static constexpr uint16_t longest_rest = 301;

        explicit Unloader(std::span<const Stores> ways) : policy(ways, longest_rest) {}

        StorePolicy policy;
        LapTimer timer{lane_size};
    };
    static constexpr Stores ways[] = {Stores::vector, Stores::strands, Stores::streaming_strands};

    template <Amount amount>
    Step take_record(weir_owner* owner);
    size_t take_short_run(weir_owner* owner, size_t most);
    uint32_t next_serial() const { return Stamp::serial_at(read_) ^ parity_; }
    bool take_baton(weir_owner* owner);  // false if it has not come
    void count(size_t payload);
    bool leave_lane() override;
    void give_room();
    // True if the writer should hear of it at once.
    bool take_bulk(Stamp stamp, const std::byte* body, weir_owner* owner);
    void take_shuttle(Stamp stamp, const std::byte* body, weir_owner* owner);
    void take_long_frame(const std::byte* body, size_t length, weir_owner* owner);
    template <typename Copy>
    void time_ring(size_t length, Copy&& copy);
    void take_lane_piece(size_t length, weir_owner* owner);

    Channel& channel_;
    Baton baton_;
    const weir_core& core_;
    uint64_t read_ = 0;
    uint32_t parity_ = 0;
    bool withholds_room_ = false;
    uint64_t returned_ = 0;  // what the writer has been told of read_
    Intake intake_;
    Shuttles shuttles_;
    std::array<RingTimer, size_classes> ring_timers_;

    Lanes& lanes_;
    uint64_t lane_read_ = 0;
    uint64_t lane_returned_ = 0;
    Unloader into_cache_{std::span(ways).first(2)};
    Unloader past_cache_{ways};
};

}  // namespace weir::shmem
