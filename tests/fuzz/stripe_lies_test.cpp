// What comes by a stripe is believed only as far as it could be true.
#include <gmock/gmock.h>

#include <random>

#include "lib/protocol/coverage.hpp"
#include "tests/fuzz/victim.hpp"

namespace weir::test {
namespace {

using namespace wire;
using testing::HasSubstr;

// A peer with a stripe, which has been cleared to send a message of 3,000 bytes.
struct Striped : Victim {
    static constexpr uint64_t identity = 1;
    static constexpr size_t length = 3000;

    Striped() {
        stripe.send(encode(Join{}));
        link.send(encode(RequestToSend{.tag = 1, .length = length, .send = 7}));
        id = hear<ClearToSend>(link).receive;
    }

    Wire dial_stripe(uint32_t session) {
        Hello hello = script::hello_from(identity, worker.address());
        hello.purpose = Purpose::stripe, hello.session = session;
        return Wire::dial(incarnation, encode(hello), {.bulk = true});
    }
    void slice(uint64_t at, size_t count, uint8_t byte = 'S') {
        stripe.send(encode(Slice{.target = id, .at = at}), Bytes(count, byte));
        hear<Landed>(stripe);
    }
    void expect_lie(const char* words) {
        EXPECT_EQ(receive.wait().status, WEIR_ERR_PROTOCOL);
        EXPECT_THAT(receive.wait().why, HasSubstr(words));
        await_close(stripe);
        expect_service(connect(identity + 1));
    }

    Wire link = connect(identity);
    Wire stripe = dial_stripe(script::session);
    Operation receive = worker.receive(worker.add(script::address_for(identity)), 1, length);
    uint64_t id = 0;
};

TEST(Slices, FillABufferInAnyOrder) {
    Striped scene;
    scene.slice(2000, 1000, 'C');
    scene.slice(0, 1000, 'A');
    scene.slice(1000, 1000, 'B');
    scene.link.send(encode(Written{.receive = scene.id, .length = Striped::length}));
    const Bytes& bytes = scene.receive.succeed().bytes;
    for (size_t at = 0; at < bytes.size(); ++at) ASSERT_EQ(bytes[at], 'A' + at / 1000);
}

TEST(Slices, ThatRepeatDoNotStandForTheRest) {
    Striped scene;
    for (int time = 0; time < 3; ++time) scene.slice(0, 1000);
    scene.link.send(encode(Written{.receive = scene.id, .length = Striped::length}));
    scene.expect_lie("word of a write");
}

TEST(Slices, StayWithinWhatWasCleared) {
    for (const uint64_t at : {uint64_t{2001}, uint64_t{3001}, UINT64_MAX - 10}) {
        Striped scene;
        scene.stripe.send(encode(Slice{.target = scene.id, .at = at}), Bytes(1000));
        scene.expect_lie("not asked for");
    }
}

TEST(Slices, OfAPutStayWithinIt) {
    Striped scene;
    const Region region(scene.worker, Bytes(4000));
    scene.stripe.send(encode(Slice{{.flags = Slice::of_put}, region.key, 0, 1000, 500}), Bytes(1000, 'S'));
    scene.expect_lie("outside its put");
    EXPECT_EQ(region.bytes, Bytes(4000));
}

TEST(Slices, WhoseAnswersAreNotTakenAreBounded) {
    Striped scene;
    scene.stripe.clog();
    for (int count = 0; count < 20; ++count) scene.stripe.send(encode(Slice{{.flags = Slice::written}}));
    scene.expect_lie("out of turn");
}

TEST(AStripe, CarriesNoOtherFrames) {
    for (const Bytes& frame :
         {encode(Message{.tag = 1}, 8), encode(Landed{}), encode(Ack{}), encode(Join{})}) {
        Striped scene;
        scene.stripe.send(frame);
        scene.expect_lie("it sent");
    }
}

TEST(AStripe, OfAnotherSessionOrWithoutItsJoinIsRefusedAndHarmsNone) {
    Striped scene;
    EXPECT_EQ(scene.refusal(scene.dial_stripe(script::session + 1)), Verdict::unable);
    for (const Bytes& first : {encode(Join{.response = {1}}), encode(Slice{.target = scene.id})}) {
        const Wire stranger = scene.dial_stripe(script::session);
        stranger.send(first);
        scene.await_close(stranger);
    }
    scene.slice(0, Striped::length);
    scene.link.send(encode(Written{.receive = scene.id, .length = Striped::length}));
    EXPECT_EQ(scene.receive.succeed().bytes, Bytes(Striped::length, 'S'));
}

TEST(Coverage, AgreesWithABitForEachByte) {
    for (uint64_t seed = 0; seed < 500; ++seed) {
        std::mt19937_64 dice(seed);
        Coverage coverage;
        std::vector<bool> filled(100);
        for (size_t done = 0, step = 0; done < 80 && step < 200; ++step) {
            const size_t begin = done + dice() % (90 - done), end = begin + 1 + dice() % 9;
            coverage.add(begin, end);
            std::fill(filled.begin() + begin, filled.begin() + end, true);
            const size_t wanted = done + 1 + dice() % 15;
            const bool is_whole = std::count(filled.begin() + done, filled.begin() + wanted, false) == 0;
            ASSERT_EQ(coverage.take(done, wanted), is_whole) << "seed " << seed;
            if (is_whole) done = wanted;
        }
    }
}

}  // namespace
}  // namespace weir::test
