// The transports still lay their own handshakes and records out as stored.
#include <gtest/gtest.h>

#include "shmem/layout.hpp"
#include "support/stream/greeting.hpp"
#include "tcp/record.hpp"
#include "tests/compat/stored.hpp"

#if WEIRTEST_VERBS
#include "verbs/datagram.hpp"
#endif

namespace weir::test {
namespace {

class Transports1 : public testing::Test {
protected:
    Stored stored_{COMPAT_FOLDER "/transports-1.hex"};
};

TEST_F(Transports1, Greetings) {
    using enum stream::Greeting::Kind;
    EXPECT_EQ(bytes_of(stream::Greeting::make(hello, "\1\2\3", 3)), stored_.fill("hello"));
    EXPECT_EQ(bytes_of(stream::Greeting::make(accepted, "\1\2\3", 3)), stored_.fill("accepted"));
    EXPECT_EQ(bytes_of(stream::Greeting::make(refused, "\1\2\3", 3)), stored_.fill("refused"));
}

TEST_F(Transports1, TcpRecords) {
    using enum tcp::Prefix::Kind;
    EXPECT_EQ(bytes_of(tcp::Prefix{frame, 24}), stored_.fill("tcp_frame"));
    EXPECT_EQ(bytes_of(tcp::Prefix{bulk, 24, 65536}), stored_.fill("tcp_bulk"));
    EXPECT_EQ(bytes_of(tcp::Prefix{lent_bulk, 24, 65536}), stored_.fill("tcp_lent_bulk"));
    EXPECT_EQ(bytes_of(tcp::Prefix{receipt}), stored_.fill("tcp_receipt"));
}

TEST_F(Transports1, SharedMemory) {
    using namespace shmem;
    using shmem::Channel;
    using enum Stamp::Kind;
    const auto stamp = [](Stamp::Kind kind) { return bytes_of(Stamp{Stamp::serial_at(128), kind, 24}); };
    EXPECT_EQ(stamp(frame), stored_.fill("shmem_frame"));
    EXPECT_EQ(stamp(bulk), stored_.fill("shmem_bulk"));
    EXPECT_EQ(stamp(piece), stored_.fill("shmem_piece"));
    EXPECT_EQ(stamp(lane_piece), stored_.fill("shmem_lane_piece"));

    const uint32_t channel[] = {offsetof(Channel, polled),     offsetof(Channel, button),
                                offsetof(Channel, lane_open),  offsetof(Channel, ring_read),
                                offsetof(Channel, lane_read),  offsetof(Channel, lap_cost),
                                offsetof(Channel, wants_room), offsetof(Channel, ring),
                                offsetof(Channel, lane),       sizeof(Channel)};
    const uint32_t doorbell[] = {offsetof(Doorbell, any), offsetof(Doorbell, buttons),
                                 offsetof(Doorbell, nap), sizeof(Doorbell)};
    EXPECT_EQ(bytes_of(channel), stored_.fill("shmem_channel"));
    EXPECT_EQ(bytes_of(doorbell), stored_.fill("shmem_doorbell"));
    const uint32_t baton[] = {offsetof(Channel, baton), Stamp::parity_bit};
    EXPECT_EQ(bytes_of(baton), stored_.fill("shmem_baton"));
    EXPECT_EQ(bytes_of(BatonLine::Tag{1, 2, 3, 4}), stored_.fill("shmem_baton_tag"));
    EXPECT_EQ(bytes_of(uint32_t{offsetof(Channel, ring_costs)}), stored_.fill("shmem_ring_cost"));
    EXPECT_EQ(stamp(shuttle), stored_.fill("shmem_shuttle"));
    const uint32_t shuttle_frame = offsetof(Channel, shuttle) + offsetof(Shuttle, frame);
    EXPECT_EQ(bytes_of(shuttle_frame), stored_.fill("shmem_shuttle_frame"));
    const uint32_t strides[] = {record_stride(1016), record_stride(1017), record_stride(4120),
                                record_stride(16440)};
    EXPECT_EQ(bytes_of(strides), stored_.fill("shmem_strides"));
}

TEST_F(Transports1, Inboxes) {
    using shmem::Inbox;
    const uint32_t inbox[] = {offsetof(Inbox, filled),  offsetof(Inbox, pulse),  offsetof(Inbox, sleepers),
                              offsetof(Inbox, leavers), offsetof(Inbox, labels), offsetof(Inbox, seats),
                              offsetof(Inbox, cells),   offsetof(Inbox, blocks), sizeof(Inbox)};
    EXPECT_EQ(bytes_of(inbox), stored_.fill("shmem_inbox"));
    EXPECT_EQ(bytes_of(Inbox::Contents{1, 2, 3, 4}), stored_.fill("shmem_contents"));
    EXPECT_EQ(bytes_of(shmem::Introduction{5, 6}), stored_.fill("shmem_introduction"));
}

#if WEIRTEST_VERBS
TEST_F(Transports1, VerbsPackets) {
    const verbs::Packet packet{.window = 2,
                               .waiting = 3,
                               .crowd = 4,
                               .asks = 1,
                               .answers = 1,
                               .epoch = 8,
                               .sequence = 0x11,
                               .received = 0x12,
                               .beyond = 0x13,
                               .sent_at = 0x14,
                               .echo = 0x15};
    EXPECT_EQ(bytes_of(packet), stored_.fill("packet"));
}

TEST_F(Transports1, VerbsDatagrams) {
    using namespace verbs;
    using enum Message;
    Datagram datagram{
        .greeting_length = 3,
        .from = {.gid = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1},
                 .lid = 7,
                 .pkey = 0xffff,
                 .mailbox = 0x123456,
                 .mtu = IBV_MTU_4096,
                 .network = Network::roce_v2_ipv4,
                 .needs_grh = 1,
                 .xrc_domain = 0xabcdef},
        .epoch = 8,
        .terms = {.index = 1,
                  .max_frame = 2,
                  .max_transfer = 3,
                  .number = 4,
                  .psn = 5,
                  .probe_key = 6,
                  .probe_address = 7,
                  .reads_served = 8,
                  .carrier = Carrier::xrc},
        .binding =
            {.generation = 0x11, .initiator = 0x12, .psn = 0x13, .target = 0x14, .unused = 0x15, .insist = 1},
        .greeting = {1, 2, 3}};
    uint8_t number = 0;
    for (const Message message :
         {request, wait, accept, refuse, closed, bind, bound, evicted, closing, finished, retire, retired}) {
        datagram.message = message;
        stored_.values["message"] = {number++};
        Bytes sent = bytes_of(datagram);
        sent.resize(datagram.length());
        EXPECT_EQ(sent, stored_.fill("datagram"));
    }
}
#endif

}  // namespace
}  // namespace weir::test
