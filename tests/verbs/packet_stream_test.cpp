// The two ends of a cold link's stream, with nothing between them but a seeded and unreliable network.
#include "verbs/packet_stream.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "support/error.hpp"
#include "tests/harness/harness.hpp"
#include "verbs/allowance.hpp"

namespace weir::test {
namespace {

using namespace verbs;

constexpr size_t max_frame = 3000;

struct Datagram {
    Packet header;
    std::vector<std::byte> bytes;
};

struct Streams {
    explicit Streams(uint64_t seed) : dice(seed) { outflow.set_payload(256 + dice() % 200 * 8); }

    bool one_in(uint64_t odds) { return dice() % odds == 0; }
    static Bytes frame(size_t number) {
        return pattern(1 + number * 397 % (number % 3 ? 60 : max_frame), number);
    }

    void write_frame() {
        const Bytes bytes = frame(written);
        if (std::byte* room = outflow.reserve(bytes.size())) {
            std::memcpy(room, bytes.data(), bytes.size());
            outflow.commit(bytes.size());
            ++written;
        }
    }
    void send() {
        Packet header{.sent_at = ++clock};
        const std::span<const std::byte> bytes = outflow.describe(header);
        forth.push_back({header, {bytes.begin(), bytes.end()}});
        outflow.note_sent(header, bytes.size());
    }
    void receive(const Datagram& datagram) {
        inflow.hear(datagram.header, datagram.bytes, max_frame, [&](std::span<const std::byte> bytes) {
            const Bytes expected = frame(read++);
            ASSERT_TRUE(std::ranges::equal(bytes, std::as_bytes(std::span(expected))));
        });
        inflow.grant(dice() % 12);
        Packet answer{.answers = 1, .echo = datagram.header.sent_at};
        inflow.describe(answer);
        back.push_back({answer, {}});
    }
    // Any of those under way may be next, and may be lost, or stay to come again.
    std::optional<Datagram> take(std::vector<Datagram>& network) {
        if (network.empty()) return std::nullopt;
        const auto next = network.begin() + (one_in(4) ? dice() % network.size() : 0);
        const Datagram datagram = *next;  // NOLINT(performance-unnecessary-copy-initialization): it is erased
        if (!one_in(8)) network.erase(next);
        return one_in(8) ? std::nullopt : std::optional(datagram);
    }

    std::mt19937_64 dice;
    StreamMemory memory;
    Outflow outflow{memory};
    Inflow inflow{memory};
    std::vector<Datagram> forth, back;
    size_t written = 0, read = 0;
    uint32_t clock = UINT32_MAX - 500;
};

TEST(PacketStream, DeliversEveryFrameOnceAndInOrder) {
    constexpr size_t frames = 300;
    for (uint64_t seed = 0; seed < 200; ++seed) {
        Streams streams(seed);
        for (int step = 0; (streams.read < frames || !streams.outflow.empty()) && !HasFailure(); ++step) {
            ASSERT_LT(step, 100'000) << "seed " << seed;
            if (streams.written < frames && streams.one_in(1 + seed % 5)) streams.write_frame();
            while (streams.outflow.has_packet() && !streams.one_in(4)) streams.send();
            if (const auto datagram = streams.take(streams.forth)) streams.receive(*datagram);
            Outflow::News news;
            if (const auto answer = streams.take(streams.back)) {
                ASSERT_TRUE(streams.outflow.hear(answer->header, news));
            }
            if (!streams.forth.empty() || !streams.back.empty() || !streams.outflow.awaits_peer()) continue;
            streams.outflow.on_timeout();
            streams.send();
        }
        streams.outflow.release();
        streams.inflow.release();
        EXPECT_EQ(streams.memory.used + streams.memory.early, 0U) << "seed " << seed;
    }
}

TEST(PacketStream, SendsOnlyOnePacketUngranted) {
    Streams streams(1);
    for (int frame = 0; frame < 20; ++frame) streams.write_frame();
    while (streams.outflow.has_packet()) streams.send();
    ASSERT_EQ(streams.forth.size(), 1U);
    Outflow::News news;
    ASSERT_TRUE(streams.outflow.hear({.received = 1}, news));
    EXPECT_FALSE(streams.outflow.has_packet());
    ASSERT_TRUE(streams.outflow.hear({.window = 2, .received = 1}, news));
    while (streams.outflow.has_packet()) streams.send();
    EXPECT_EQ(streams.forth.size(), 3U);
}

TEST(PacketStream, KeepsAnEarlyPacketHoweverMuchOtherStreamsHold) {
    Streams streams(1);
    streams.memory.used += 16 * StreamMemory::ample;
    streams.inflow.hear({.waiting = 3}, {}, max_frame, [](auto) {});
    ASSERT_EQ(streams.inflow.grant(3), 3U);
    const uint64_t words[2] = {};
    streams.inflow.hear({.sequence = 1}, std::as_bytes(std::span(words)), max_frame, [](auto) {});
    Packet answer{};
    streams.inflow.describe(answer);
    EXPECT_EQ(uint32_t{answer.beyond}, 1U);
}

TEST(Allowance, WhatWasWrittenOffDoesNotCountWhenItReturns) {
    Allowance allowance(8);
    Allowance::Share late, prompt;
    allowance.take(late, 8);
    allowance.begin_period();
    EXPECT_EQ(allowance.left(), 0U);
    allowance.give_back(late, 2);
    EXPECT_EQ(allowance.left(), 2U);
    allowance.begin_period();
    EXPECT_EQ(allowance.left(), 8U);
    allowance.take(prompt, 8);
    allowance.give_back(late, 6);
    EXPECT_EQ(allowance.left(), 0U);
    allowance.give_back(prompt, 9);
    EXPECT_EQ(allowance.left(), 8U);
}

TEST(PacketStream, StaysWithinItsBoundsWhateverAPeerSends) {
    size_t refusals = 0;
    for (uint64_t seed = 0; seed < 300; ++seed) {
        Streams streams(seed);
        const auto small = [&] { return static_cast<uint32_t>(streams.dice() % 40); };
        try {
            for (uint32_t step = 0; step < 200; ++step) {
                streams.write_frame();
                while (streams.outflow.has_packet()) streams.send();
                const Packet lie{.window = static_cast<uint8_t>(small()),
                                 .waiting = static_cast<uint8_t>(streams.dice()),
                                 .answers = 1,
                                 .sequence = small() % (1 + step),
                                 .received = small() % (1 + step),
                                 .beyond = static_cast<uint32_t>(streams.dice()),
                                 .echo = static_cast<uint32_t>(streams.dice())};
                Outflow::News news;
                refusals += !streams.outflow.hear(lie, news);
                std::vector<uint64_t> words(small());
                for (uint64_t& word : words) word = streams.dice() % (max_frame + 100);
                streams.inflow.hear(
                    lie, std::as_bytes(std::span(words)), max_frame,
                    [&](std::span<const std::byte> frame) { EXPECT_LE(frame.size(), max_frame); });
                streams.inflow.grant(small());
                ASSERT_LT(streams.memory.used + streams.memory.early, 512 * KiB);
            }
        } catch (const Error& error) {
            EXPECT_EQ(error.status(), WEIR_ERR_PROTOCOL);
            ++refusals;
        }
    }
    EXPECT_GT(refusals, 300U);
}

}  // namespace
}  // namespace weir::test
