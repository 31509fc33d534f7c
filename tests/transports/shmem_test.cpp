// What is particular to shmem: memory that a peer can spoil, users, and lanes.
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <cstring>
#include <random>

#include "shmem/shuttles.hpp"
#include "support/stream/greeting.hpp"
#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

using namespace shmem;
using Kind = Stamp::Kind;

struct Shmem : testing::Test {
    Node a{"shmem"};
    Node b{"shmem"};
};

// The test's own view of a new link's outgoing channel, found from where its first record would lie.
// The first frame went by the baton.
Channel& channel_of(const End& dialler) {
    auto* body = static_cast<std::byte*>(dialler.transport->reserve(dialler.link, line_size));
    return *reinterpret_cast<Channel*>(body - sizeof(Stamp) - offsetof(Channel, ring));
}

size_t resident_bytes(Channel& channel) {
    std::vector<unsigned char> pages(sizeof channel / getpagesize());
    EXPECT_EQ(mincore(&channel, sizeof channel, pages.data()), 0);
    return getpagesize() *
           std::count_if(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; });
}

TEST_F(Shmem, ALyingRecordBreaksOnlyItsLink) {
    struct Record {
        Kind kind;
        uint16_t length;
        uint64_t total = 0;
    };
    const std::vector<std::vector<Record>> lies = {
        {{Kind{}, 8}},
        {{Kind{99}, 8}},
        {{Kind::frame, 0}},
        {{Kind::frame, frame_limit + 1}},
        {{Kind::piece, 8}},
        {{Kind::lane_piece, 8}},
        {{Kind::bulk, 4, 100}},
        {{Kind::bulk, 9 + WEIR_MAX_HEADER, 100}},
        {{Kind::bulk, 8, 0}},
        {{Kind::bulk, 8, bulk_limit + 1}},
        {{Kind::bulk, 8, 100}, {Kind::piece, 101}},
        {{Kind::bulk, 8, 100}, {Kind::frame, 8}},
        {{Kind::bulk, 8, 100}, {Kind::bulk, 8, 100}},
        {{Kind::bulk, 8, 100'000}, {Kind::piece, UINT16_MAX}},
        {{Kind::bulk, 8, 100'000}, {Kind::lane_piece, lane_piece + 1}},
        {{Kind::shuttle, 0}},
        {{Kind::shuttle, frame_limit + 1}},
        {{Kind::shuttle, 8, 1}},
        {{Kind::shuttle, 8}, {Kind::shuttle, 8}},
        {{Kind::bulk, 8, 100}, {Kind::shuttle, 8}},
    };
    const Ends honest = join(a, b);
    for (const auto& records : lies) {
        const Ends link = join(a, b);
        Channel& channel = channel_of(link.near);
        uint64_t position = 0;
        for (const Record& record : records) {
            std::memcpy(channel.ring_at(position) + sizeof(Stamp), &record.total, sizeof record.total);
            channel.stamp_at(position) =
                Stamp{Stamp::serial_at(position) ^ Stamp::parity_bit, record.kind, record.length};
            position += line_size;
        }
        b.transport->probe(link.far.link);
        drive({&b}, [&] { return link.far.broken.has_value(); });
        EXPECT_EQ(link.far.broken, WEIR_ERR_PROTOCOL) << &records - lies.data();
    }
    honest.near.send("fine");
    drive({&a, &b}, [&] { return !honest.far.frames.empty(); });
}

TEST_F(Shmem, ALyingBatonBreaksItsLink) {
    for (const size_t length : {size_t{0}, sizeof(BatonLine::body) + 1}) {
        const Ends link = join(a, b);
        link.far.send("back");
        drive({&a}, [&] { return !link.near.frames.empty(); });
        channel_of(link.near).baton.tag = {Stamp::serial_at(0), 0, true, static_cast<uint8_t>(length)};
        b.transport->probe(link.far.link);
        drive({&b}, [&] { return link.far.broken.has_value(); });
        EXPECT_EQ(link.far.broken, WEIR_ERR_PROTOCOL) << length;
    }
}

TEST_F(Shmem, AnExpectedLinkGoesFirstAndStarvesNoOther) {
    const Ends other = join(a, b), expected = join(a, b);
    const auto polls_until_other_is_heard = [&](bool is_expected_busy) {
        other.far.frames.clear();
        other.near.send("other");
        size_t polls = 0;
        for (; polls < 100 && other.far.frames.empty(); ++polls) {
            if (is_expected_busy) expected.near.send("expected");
            if (is_expected_busy || polls == 0) b.transport->expect(b.endpoint, expected.far.link);
            b.transport->poll(b.endpoint);
        }
        return polls;
    };
    EXPECT_EQ(polls_until_other_is_heard(false), 3U);
    const size_t polls = polls_until_other_is_heard(true);
    EXPECT_GT(polls, 1U);
    EXPECT_LE(polls, 32U);
    EXPECT_GE(expected.far.frames.size(), polls - 1);
}

TEST_F(Shmem, FramesKeepTheirOrderBetweenTheRingAndTheBaton) {
    const Ends link = join(a, b);
    link.far.frames.clear();
    std::mt19937 random(1);
    std::deque<std::string> to_far, to_near;
    for (unsigned turn = 0; turn < 20'000; ++turn) {
        const bool is_near = random() % 2;
        if (random() % 2) {
            (is_near ? a : b).step();
            continue;
        }
        const std::string frame = pattern(1 + random() % (2 * line_size), turn);
        if ((is_near ? link.near : link.far).try_send(frame)) (is_near ? to_far : to_near).push_back(frame);
    }
    drive({&a, &b}, [&] {
        return link.far.frames.size() >= to_far.size() && link.near.frames.size() >= to_near.size();
    });
    EXPECT_TRUE(link.far.frames == to_far && link.near.frames == to_near);
}

// Gives where the payload lies, or null.
const void* send_kept(const End& end, const std::string& payload) {
    return end.transport->send_kept(end.link, 0, 0, 0, payload.data(), payload.size());
}

TEST_F(Shmem, ALongFrameKeepsItsTurnAndItsPlaceUntilItIsTaken) {
    const Ends link = join(a, b);
    std::mt19937 random(1);
    struct Sent {
        const void* place;
        std::string payload;
    };
    std::deque<Sent> to_far, to_near;
    for (unsigned turn = 0; turn < 10'000; ++turn) {
        const bool is_near = random() % 2;
        End& end = is_near ? link.near : link.far;
        auto &outgoing = is_near ? to_far : to_near, &incoming = is_near ? to_near : to_far;
        if (random() % 2) {
            const size_t longest =
                random() % 2 ? 2 * Shuttles::least_bytes : frame_limit - ShortFrame::header;
            const std::string payload = pattern(longest - random() % (longest - 63), turn);
            if (const void* place = send_kept(end, payload)) outgoing.push_back({place, payload});
            continue;
        }
        for (const auto& [place, payload] : incoming)
            ASSERT_EQ(std::memcmp(place, payload.data(), payload.size()), 0) << turn;
        (is_near ? a : b).step();
        for (; !end.frames.empty(); end.frames.pop_front(), incoming.pop_front()) {
            ASSERT_FALSE(incoming.empty());
            ASSERT_TRUE(end.frames.front().substr(ShortFrame::header) == incoming.front().payload) << turn;
        }
    }
    drive({&a, &b}, [&] {
        return link.far.frames.size() == to_far.size() && link.near.frames.size() == to_near.size();
    });
}

TEST_F(Shmem, ALongAnswerGoesBackWhereItsQuestionLayUnlessThatWasIgnored) {
    for (const bool is_muted : {false, true}) {
        const Ends link = join(a, b);
        if (is_muted) link.far.transport->mute(link.far.link);
        const std::string question = pattern(4096, 1), answer = pattern(4096, 2);
        const void* place = send_kept(link.near, question);
        drive({&b}, [&] { return !link.far.frames.empty(); });
        ASSERT_TRUE(send_kept(link.far, answer));
        EXPECT_TRUE(std::string(static_cast<const char*>(place), 4096) == (is_muted ? question : answer));
    }
}

TEST_F(Shmem, ALyingCursorBreaksTheWriter) {
    for (const auto cursor : {&Channel::ring_read, &Channel::lane_read}) {
        const Ends link = join(a, b);
        channel_of(link.near).*cursor = 1 << 30;
        size_t sent = 0;
        while (link.near.try_send("x")) ASSERT_LE(++sent, ring_size / line_size);
        drive({&a}, [&] { return link.near.broken.has_value(); });
        EXPECT_EQ(link.near.broken, WEIR_ERR_PROTOCOL);
    }
}

TEST_F(Shmem, WhatAMutedEndIsGivenStaysWithItsSenderEvenPastABreak) {
    const Ends link = join(a, b);
    link.far.transport->mute(link.far.link);
    std::vector<std::pair<const void*, std::string>> kept;
    for (int tries = 0; tries < 200; ++tries) {
        const std::string payload(1000, static_cast<char>(tries));
        if (const void* place = send_kept(link.near, payload)) kept.emplace_back(place, payload);
        a.step(), b.step();
    }
    EXPECT_FALSE(link.far.frames.empty());
    link.far.close(false);
    drive({&a, &b}, [&] { return link.near.broken.has_value(); });
    for (const auto& [place, payload] : kept)
        EXPECT_EQ(std::memcmp(place, payload.data(), payload.size()), 0);
}

// In the second case it outlasts a lap, in the gap behind a shorter record.
TEST_F(Shmem, AnOldPayloadNeverPassesForAStamp) {
    constexpr size_t lines = 100;
    for (const size_t lap : {1, 2}) {
        const Ends link = join(a, b);
        // Each line of this frame begins with the stamp that the given lap will put there.
        std::string forgery(lines * line_size - sizeof(Stamp), '\0');
        for (size_t line = 1; line < lines; ++line) {
            const uint32_t serial = Stamp::serial_at(lap * ring_size + line * line_size);
            const Stamp stamp{serial ^ Stamp::parity_bit, Kind::frame, 1};
            std::memcpy(&forgery[line * line_size - sizeof stamp], &stamp, sizeof stamp);
        }
        for (size_t sent = 1, position = 0; position < (lap + 1) * ring_size; ++sent) {
            std::string frame = position == 0 ? forgery : "x";
            if (lap == 2 && position == ring_size) frame.resize(4096);
            link.near.send(frame);
            position += record_stride(frame.size());
            drive({&b}, [&] { return link.far.frames.size() >= sent; });
            ASSERT_EQ(link.far.frames.size(), sent);
        }
    }
}

TEST_F(Shmem, UnsealedOrShortMemoryIsRefused) {
    for (const bool sealed : {false, true}) {
        const Descriptor dialler = call(b);
        say_hello(dialler);
        drive({&b}, [&] { return !b.requests.empty(); });
        ASSERT_EQ(b.accept(), WEIR_OK);

        const Descriptor memory = Descriptor::attempt([] { return memfd_create("test", MFD_ALLOW_SEALING); });
        const int doorbell = memory.get();
        ASSERT_EQ(ftruncate(doorbell, sealed ? 0 : sizeof(Doorbell)), 0);
        if (sealed) fcntl(doorbell, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
        stream::send_enclosing(dialler.get(), "", 1, {&doorbell, 1});
        drive({&b}, [&] { return b.ends.back().broken.has_value(); });
        EXPECT_EQ(b.ends.back().broken, WEIR_ERR_PROTOCOL);
    }
}

TEST_F(Shmem, AnotherUserIsRefusedAtBothEnds) {
    if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
    in_child([&] {
        ASSERT_EQ(setuid(12345), 0);
        Node other("shmem");
        const End& end = other.dial(b);
        EXPECT_EQ(end.broken, WEIR_ERR_UNREACHABLE);
        EXPECT_NE(end.text.find("user 0"), std::string::npos) << end.text;

        say_hello(call(b));
    });
    drive({&b}, [&] { return b.counter("strangers.dropped") == 2 || !b.requests.empty(); });
    EXPECT_TRUE(b.requests.empty());
}

TEST_F(Shmem, TooManyDescriptorsInTransitOnlyDelayALink) {
    in_child([] {
        ASSERT_TRUE(geteuid() != 0 || setuid(12346) == 0);  // root is exempt
        Node dialler("shmem");
        Node acceptor("shmem");
        const End& end = dialler.dial(acceptor);
        drive({&acceptor}, [&] { return !acceptor.requests.empty(); });

        const rlimit tight{64, 64};
        setrlimit(RLIMIT_NOFILE, &tight);
        int hoard[2];
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, hoard), 0);
        const int any = STDERR_FILENO;
        while (stream::send_enclosing(hoard[0], "", 1, {&any, 1}) == 1) continue;
        ASSERT_EQ(errno, ETOOMANYREFS);
        EXPECT_EQ(acceptor.accept(), WEIR_AGAIN);

        close(hoard[1]);
        drive({}, [&] { return acceptor.accept() == WEIR_OK; });
        drive({&dialler}, [&] { return end.connected; });
    });
}

TEST_F(Shmem, AnotherHostIsNotDialled) {
    weir_part elsewhere = b.info.part;
    elsewhere.bytes[0] ^= 1;
    EXPECT_EQ(a.dial(b.incarnation, elsewhere).broken, WEIR_ERR_UNSUPPORTED);
}

TEST_F(Shmem, APartMayBeCutToTwoBytes) {
    b.info.part = {2, {b.info.part.bytes[0], b.info.part.bytes[1]}};
    join(a, b);
    b.info.part.length = 1;
    EXPECT_EQ(a.dial(b).broken, WEIR_ERR_UNSUPPORTED);
    b.info.part.length = 2;
    b.info.part.bytes[1] ^= 1;
    EXPECT_EQ(a.dial(b).broken, WEIR_ERR_UNSUPPORTED);
}

TEST_F(Shmem, AForkedChildHoldsNothing) {
    const Ends link = join(a, b);
    Channel& channel = channel_of(link.near);
    const size_t held = open_descriptors();
    in_child([&] {
        EXPECT_EQ(msync(&channel, 1, MS_ASYNC), -1);
        EXPECT_EQ(open_descriptors(), held - 2 * (a.plan(1)["descriptors"] + 1));
    });
}

TEST_F(Shmem, AFilteredMemfdIsExplained) {
    in_child([] {
        refuse_system_call({BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1)},
                           EPERM);
        try {
            const Node node("shmem");
            ADD_FAILURE() << "it opened";
        } catch (const Error& error) {
            EXPECT_TRUE(std::string_view(error.what()).starts_with("memfd_create was refused"))
                << error.what();
        }
    });
}

TEST_F(Shmem, LanesStayWithinThePlanAndFollowTheTraffic) {
    const std::string payload = pattern(4 << 20);
    std::vector<Channel*> channels;
    for (int i = 0; i < 6; ++i) {
        const Ends link = join(a, b);
        channels.push_back(&channel_of(link.near));
        ASSERT_TRUE(send_kept(link.near, payload.substr(0, 16 << 10)));
        drive({&b}, [&] { return !link.far.frames.empty(); });
        link.far.frames.clear();
        for (int round = 0; round < 10; ++round) {
            ASSERT_TRUE(link.near.try_send_bulk("", payload));
            drive({&a, &b}, [&] { return !link.far.frames.empty() && link.far.landing_left == 0; });
            ASSERT_TRUE(link.far.frames.front() == payload);
            link.far.frames.clear();
        }
        EXPECT_GT(resident_bytes(*channels.back()), lane_size) << "link " << i;
    }
    size_t resident = 0;
    for (Channel* channel : channels) resident += resident_bytes(*channel);
    const uint64_t unused_inbox = channels.size() * Inbox::blocks_per_link * Inbox::block_size;
    const uint64_t each_way = (a.plan(6)["memory_bytes"] - unused_inbox) / 2;
    EXPECT_LE(resident, each_way);
    EXPECT_GE(resident, each_way * 9 / 10);
}

}  // namespace
}  // namespace weir::test
