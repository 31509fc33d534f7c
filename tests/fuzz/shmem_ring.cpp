// Any records in a shared ring, at any place in it: the reader stays inside the ring, the shuttles and the
// lane.
#include <sanitizer/asan_interface.h>

#include <cstring>

#include "shmem/reader.hpp"
#include "support/error.hpp"
#include "tests/fuzz/transcript.hpp"

namespace {

using namespace weir::shmem;

// One record of the input. The harness supplies the serial, without which the reader would see nothing.
struct Record {
    uint8_t kind;
    uint8_t repeats;  // so that a short input goes round the ring
    uint16_t length;
    uint32_t first_word;
};

Segment& guarded_segment() {
    static Segment& segment = *new Segment;
    for (Channel* each : {&segment.to_acceptor, &segment.to_dialler}) {
        ASAN_POISON_MEMORY_REGION(&each->after_ring, sizeof each->after_ring);
        ASAN_POISON_MEMORY_REGION(&each->after_shuttle, sizeof each->after_shuttle);
        ASAN_POISON_MEMORY_REGION(&each->after_lane, sizeof each->after_lane);
    }
    Channel& channel = segment.to_acceptor;
    channel.ring.fill({});
    channel.ring_read = 0;
    channel.baton.tag = BatonLine::Tag{};
    return segment;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    Segment& segment = guarded_segment();
    Channel& channel = segment.to_acceptor;
    Lanes lanes(1);
    Reader reader(segment, false, lanes, transcribing_core);
    weir_owner owner{frame_limit, 5000};
    uint64_t position = 0;
    uint32_t parity = 0;
    try {
        for (size_t at = 0; at + sizeof(Record) <= std::min<size_t>(size, 256); at += sizeof(Record)) {
            Record record;
            std::memcpy(&record, data + at, sizeof record);
            const auto kind = static_cast<Stamp::Kind>(record.kind % 7);
            if (record.kind >= 128 && parity == 0) {
                channel.baton.tag = {Stamp::serial_at(position), 0, true,
                                     static_cast<uint8_t>(record.length)};
                parity = Stamp::parity_bit;
            }
            const uint64_t first_word = record.first_word;
            for (int repeat = 0; repeat <= record.repeats % 40; ++repeat) {
                std::memcpy(channel.ring_at(position) + sizeof(Stamp), &first_word, sizeof first_word);
                channel.stamp_at(position) = Stamp{Stamp::serial_at(position) ^ parity, kind, record.length};
                const bool lies_elsewhere = kind == Stamp::Kind::lane_piece || kind == Stamp::Kind::shuttle;
                position += record_stride(lies_elsewhere ? 0 : record.length);
                require(reader.has_record());
                reader.deliver(&owner);
                require(channel.ring_read <= position && position - channel.ring_read < ring_size / 2);
                owner.transcript.clear();
            }
        }
    } catch (const weir::Error& error) {
        require(error.status() == WEIR_ERR_PROTOCOL);
    }
    return 0;
}
