// Bad input gets a status and a sentence that names the cause.
#include <cstdlib>
#include <set>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

testing::AssertionResult refused(weir_status status, const std::string& word = "",
                                 weir_status expected = WEIR_ERR_INVALID) {
    const std::string why = weir_last_error();
    if (status == expected && !why.empty()) return mentions(why, word);
    return testing::AssertionFailure() << weir_status_name(status) << ": " << why;
}

// Opens and closes a context and a worker, and keeps the sentence of any refusal.
testing::AssertionResult open_refused(const Settings& settings, const std::vector<std::string>& words,
                                      weir_status expected = WEIR_ERR_INVALID) {
    try {
        const Job job(1, settings);
    } catch (const std::exception& error) {
        for (const std::string& word : words) {
            if (auto result = mentions(error.what(), word); !result) return result;
        }
        return mentions(error.what(), weir_status_name(expected));
    }
    return testing::AssertionFailure() << settings.back() << " was accepted";
}

struct Arguments : Pair {
    const weir_peer peer = a.peer(b);
    char buffer[WEIR_INJECT_SIZE + 1]{};
    const iovec segment{buffer, 8};
    const weir_atomic_args add =
        sized<weir_atomic_args>({.op = WEIR_ATOMIC_ADD, .type = WEIR_INT32, .operand = buffer});

    // Nothing refused may complete, and the workers must be none the worse.
    void TearDown() override { round_trip(a, b); }

    // Every call that starts an operation with a peer.
    void expect_all(weir_worker* worker, weir_peer to, const weir_options* options,
                    const std::function<bool(weir_status)>& as_expected) {
        EXPECT_TRUE(as_expected(weir_send(worker, to, 1, buffer, 8, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_sendv(worker, to, 1, &segment, 1, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_receive(worker, to, 1, buffer, 8, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_receivev(worker, to, 1, &segment, 1, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_put(worker, to, 1, 0, buffer, 8, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_putv(worker, to, 1, 0, &segment, 1, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_get(worker, to, 1, 0, buffer, 8, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_getv(worker, to, 1, 0, &segment, 1, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_atomic(worker, to, 1, 0, &add, nullptr, options)));
        EXPECT_TRUE(as_expected(weir_flush(worker, to, nullptr, options)));
    }

    static bool invalid(weir_status status) { return refused(status); }
};

TEST_F(Arguments, NullHandles) {
    expect_all(nullptr, peer, nullptr, invalid);
    weir_worker* worker;
    weir_region* region;
    weir_pin* pin;
    weir_address address;
    weir_completion completion;
    auto message = sized<weir_message>();
    auto info = sized<weir_peer_info>();
    uint64_t number;
    size_t count;
    uint16_t port;
    int descriptor;
    EXPECT_TRUE(refused(weir_worker_open(nullptr, nullptr, &worker), "context"));
    EXPECT_TRUE(refused(weir_pin_open(nullptr, buffer, 8, nullptr, &pin), "context"));
    EXPECT_TRUE(refused(weir_region_key(nullptr, &number), "region"));
    for (const weir_status status :
         {weir_worker_port(nullptr, &port), weir_worker_address(nullptr, &address),
          weir_peer_add(nullptr, &b.address(), &number),
          weir_peer_add_by_name(nullptr, "localhost:1", &number), weir_peer_retain(nullptr, peer),
          weir_peer_release(nullptr, peer), weir_peer_disconnect(nullptr, peer),
          weir_peer_query(nullptr, peer, &info), weir_probe(nullptr, peer, 1, &message, nullptr),
          weir_receive_claimed(nullptr, 1, nullptr, 0, nullptr, nullptr), weir_cancel(nullptr, buffer),
          weir_region_open(nullptr, buffer, 8, read_write, nullptr, &region),
          weir_poll(nullptr, &completion, 1, &count), weir_wait(nullptr, &completion, 1, &count, 0),
          weir_wake(nullptr), weir_worker_descriptor(nullptr, &descriptor), weir_arm(nullptr),
          weir_worker_counter(nullptr, "peers.known", &number)}) {
        EXPECT_EQ(status, WEIR_ERR_INVALID);
    }
    for (const weir_status status : {weir_context_close(nullptr), weir_worker_close(nullptr, 0),
                                     weir_region_close(nullptr), weir_pin_close(nullptr)}) {
        EXPECT_EQ(status, WEIR_OK);
    }
}

TEST_F(Arguments, NullResultsAndBuffers) {
    weir_completion completion;
    weir_address address;
    weir_region* region;
    uint64_t number;
    size_t count;
    char* json;
    const iovec hollow{nullptr, 8};
    EXPECT_TRUE(refused(weir_context_open(nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_worker_open(job.context, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_worker_address(a, nullptr)));
    EXPECT_TRUE(refused(weir_worker_descriptor(a, nullptr)));
    EXPECT_TRUE(refused(weir_worker_counter(a, nullptr, &number)));
    EXPECT_TRUE(refused(weir_worker_counter(a, "peers.known", nullptr)));
    EXPECT_TRUE(refused(weir_address_to_text(nullptr, buffer, sizeof buffer)));
    EXPECT_TRUE(refused(weir_address_to_text(&a.address(), nullptr, sizeof buffer)));
    EXPECT_TRUE(refused(weir_address_from_text(nullptr, &address)));
    EXPECT_TRUE(refused(weir_peer_add(a, nullptr, &number)));
    EXPECT_TRUE(refused(weir_peer_add(a, &b.address(), nullptr)));
    EXPECT_TRUE(refused(weir_peer_add_by_name(a, nullptr, &number)));
    EXPECT_TRUE(refused(weir_peer_query(a, peer, nullptr)));
    EXPECT_TRUE(refused(weir_send(a, peer, 1, nullptr, 8, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_sendv(a, peer, 1, nullptr, 1, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_sendv(a, peer, 1, &hollow, 1, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_receive(a, peer, 1, nullptr, 8, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_probe(a, peer, 1, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_put(a, peer, 1, 0, nullptr, 8, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_get(a, peer, 1, 0, nullptr, 8, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_atomic(a, peer, 1, 0, nullptr, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_region_open(a, nullptr, 8, read_write, nullptr, &region)));
    EXPECT_TRUE(refused(weir_region_open(a, buffer, 8, read_write, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_poll(a, nullptr, 1, &count)));
    EXPECT_TRUE(refused(weir_poll(a, &completion, 1, nullptr)));
    EXPECT_TRUE(refused(weir_report_host(nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_report_plan(nullptr, nullptr, &json)));
}

TEST_F(Arguments, HandlesThatWereNeverGiven) {
    for (const weir_peer invented : {weir_peer{0}, peer + 1000, WEIR_ANY_PEER - 1}) {
        SCOPED_TRACE(invented);
        expect_all(a, invented, nullptr, [](weir_status status) {
            return invalid(status) || refused(status, "", WEIR_ERR_PEER_LOST);
        });
    }
    EXPECT_TRUE(refused(weir_send(a, WEIR_ANY_PEER, 1, buffer, 8, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_get(a, WEIR_ANY_PEER, 1, 0, buffer, 8, nullptr, nullptr)));
    EXPECT_TRUE(refused(weir_receive_claimed(a, 12345, nullptr, 0, nullptr, nullptr), "claim"));
    uint64_t value = 7;
    EXPECT_TRUE(refused(weir_worker_counter(a, "no.such", &value), "no.such", WEIR_ERR_NOT_FOUND));
    EXPECT_EQ(value, 7U);
}

TEST_F(Arguments, FlagsAndSizesPastTheirLimits) {
    const auto unknown = sized<weir_options>({.flags = 0x8000'0000});
    expect_all(a, peer, &unknown, invalid);
    const auto inject = sized<weir_options>({.flags = WEIR_INJECT});
    EXPECT_TRUE(refused(weir_send(a, peer, 1, buffer, sizeof buffer, nullptr, &inject), "WEIR_INJECT"));
    EXPECT_TRUE(refused(weir_put(a, peer, 1, 0, buffer, sizeof buffer, nullptr, &inject), "WEIR_INJECT"));
    const auto quiet = sized<weir_options>({.flags = WEIR_QUIET});
    EXPECT_TRUE(refused(weir_receive(a, peer, 1, buffer, 8, nullptr, &quiet)));

    const std::vector<iovec> too_many(WEIR_MAX_SEGMENTS + 1, segment);
    EXPECT_TRUE(
        refused(weir_sendv(a, peer, 1, too_many.data(), too_many.size(), nullptr, nullptr), "segments"));
    const iovec wrapping[]{{buffer, SIZE_MAX / 2 + 1}, {buffer, SIZE_MAX / 2 + 9}};
    EXPECT_TRUE(refused(weir_sendv(a, peer, 1, wrapping, 2, nullptr, nullptr)));

    weir_region* region;
    EXPECT_TRUE(refused(weir_region_open(a, buffer, 8, 0x80, nullptr, &region)));
    EXPECT_TRUE(refused(weir_region_open(a, buffer, SIZE_MAX, read_write, nullptr, &region)));
    EXPECT_ANY_THROW(Worker(job.context, 0x8000));
}

TEST_F(Arguments, AtomicsThatMakeNoSense) {
    const weir_atomic_args nonsense[]{{sizeof add, WEIR_ATOMIC_XOR, WEIR_DOUBLE, buffer},
                                      {sizeof add, WEIR_ATOMIC_ADD, WEIR_INT32, nullptr},
                                      {sizeof add, WEIR_ATOMIC_COMPARE_SWAP, WEIR_INT32, buffer, nullptr},
                                      {sizeof add, static_cast<weir_atomic_op>(15), WEIR_INT32, buffer},
                                      {sizeof add, WEIR_ATOMIC_ADD, static_cast<weir_type>(7), buffer}};
    for (const weir_atomic_args& args : nonsense)
        EXPECT_TRUE(refused(weir_atomic(a, peer, 1, 0, &args, nullptr, nullptr)));

    // Only the target knows where its region lies, and so what is aligned.
    const Region region(b, Bytes(16));
    buffer[0] = 1;
    const Completion askew = a.atomic(b, region.key, 1, add).wait();
    EXPECT_NE(askew.status, WEIR_OK);
    EXPECT_TRUE(mentions(askew.why, "align"));
    EXPECT_EQ(region.bytes, Bytes(16));
}

TEST_F(Arguments, AStructShorterThanAnyVersionHadIsRefused) {
    for (const size_t size : {size_t{0}, offsetof(weir_options, timeout_ms)}) {
        const weir_options options{.size = size};
        expect_all(a, peer, &options, [](weir_status status) { return bool(refused(status, "size")); });
    }
    weir_peer_info info{.size = offsetof(weir_peer_info, incarnation), .incarnation = 77};
    EXPECT_TRUE(refused(weir_peer_query(a, peer, &info), "size"));
    EXPECT_EQ(info.incarnation, 77U);
}

TEST_F(Arguments, ANewerLongerStructWorksUnlessItAsksForMore) {
    struct {
        weir_options known;
        uint64_t future;
    } options{{.size = sizeof options, .label = 5}, 0};
    const auto send = [&](void* user) { return weir_send(a, peer, 1, buffer, 8, user, &options.known); };
    EXPECT_EQ(a.post(send).succeed().label, 5U);
    options.future = 1;
    EXPECT_TRUE(refused(send(nullptr), "upgrade", WEIR_ERR_UNSUPPORTED));
}

using Addresses = Pair;

TEST_F(Addresses, AnyFlippedBitIsNoticed) {
    weir_peer peer;
    for (size_t bit = 0; bit < 8 * WEIR_ADDRESS_SIZE; ++bit) {
        weir_address damaged = b.address();
        damaged.bytes[bit / 8] ^= 1 << bit % 8;
        ASSERT_TRUE(refused(weir_peer_add(a, &damaged, &peer), "address")) << "bit " << bit;
    }
    const weir_address blank{};
    EXPECT_TRUE(refused(weir_peer_add(a, &blank, &peer), "address"));
}

TEST_F(Addresses, TextMayHaveSpaceAroundItButNoDamage) {
    char word[WEIR_ADDRESS_TEXT_SIZE];
    EXPECT_TRUE(refused(weir_address_to_text(&b.address(), word, 8)));
    check(weir_address_to_text(&b.address(), word, sizeof word));
    const std::string text = word;
    weir_address address{};
    for (const std::string& damaged : {std::string(), text.substr(0, text.size() / 2), text + "!",
                                       text + text, std::string("localhost:7000"), std::string(MiB, 'A')}) {
        EXPECT_TRUE(refused(weir_address_from_text(damaged.c_str(), &address), "address"))
            << damaged.substr(0, 200);
    }
    check(weir_address_from_text((" " + text + "\r\n").c_str(), &address));
    EXPECT_EQ(a.add(address), a.peer(b));
}

TEST(Statuses, EachHasItsOwnName) {
    EXPECT_STREQ(weir_status_name(WEIR_OK), "WEIR_OK");
    EXPECT_STREQ(weir_status_name(WEIR_ERR_TIMEOUT), "WEIR_ERR_TIMEOUT");
    std::set<std::string> names;
    for (int status = WEIR_ERR_NOT_FOUND - 1; status <= WEIR_OK; ++status) {
        EXPECT_TRUE(names.insert(weir_status_name(static_cast<weir_status>(status))).second) << status;
    }
}

TEST(Setting, SizesAreReadAsPeopleTypeThem) {
    for (const std::string typed : {"3M", "3MiB", "3 mb", " 3m\r\n", "3072 KiB", "3145728", "0x300000"}) {
        EXPECT_EQ(Job(1, {"MAX_UNEXPECTED=" + typed})[0].counter("unexpected.limit"), 3 * MiB) << typed;
    }
    EXPECT_EQ(Job(1, {"weir_max_unexpected = 1.5M"})[0].counter("unexpected.limit"), 1536 * KiB);
}

TEST(Setting, WordsAndListsAreReadAsPeopleTypeThem) {
    Job job(2, {"TRANSPORTS= TCP , shmem ", "STATS=Yes", "LOG=Warning", "CONNECT_TIMEOUT=1 min"});
    round_trip(job[0], job[1]);
    EXPECT_EQ(job[0].transport_to(job[1]), "shmem");
    EXPECT_EQ(job[0].counter("tcp.messages_sent"), 0U);
    EXPECT_EQ(job[0].close(), WEIR_OK);
    ASSERT_EQ(job.context.log().size(), 1U);
    EXPECT_TRUE(mentions(job.context.log()[0], " shmem.messages_sent=1"));
}

TEST(Setting, NonsenseIsRefusedByName) {
    for (const std::string typed :
         {"lots", "8 furlongs", "-1", "1e400", "nan", "8M8", "99999999999999999999"}) {
        EXPECT_TRUE(open_refused({"MAX_UNEXPECTED=" + typed}, {"WEIR_MAX_UNEXPECTED", typed}));
    }
    EXPECT_TRUE(open_refused({"STATS=maybe"}, {"WEIR_STATS", "yes or no"}));
    EXPECT_TRUE(open_refused({"DSCP=180"}, {"WEIR_DSCP", "63"}));
    EXPECT_TRUE(open_refused({"CONNECT_TIMEOUT=5"}, {"WEIR_CONNECT_TIMEOUT", "unit"}));
    EXPECT_TRUE(open_refused({"MAX_CONNECTIONS"}, {"NAME=value"}));
    EXPECT_TRUE(open_refused({"MAX_CONECTIONS=4"}, {"WEIR_MAX_CONNECTIONS"}));
}

TEST(Setting, ABudgetTooSmallIsRefusedWithItsMinimum) {
    EXPECT_TRUE(open_refused({"MAX_COLD_PEERS=1"}, {"WEIR_MAX_COLD_PEERS", "minimum is 2"}));
    EXPECT_TRUE(open_refused({"MAX_CQ_ENTRIES=63"}, {"WEIR_MAX_CQ_ENTRIES", "minimum is 64"}));
    EXPECT_TRUE(open_refused({"MAX_PINNED=4K"}, {"WEIR_MAX_PINNED", "minimum is 64 KiB"}));
    EXPECT_TRUE(open_refused({"MAX_ENVELOPES=1023"}, {"WEIR_MAX_ENVELOPES", "minimum is 1024"}));
    EXPECT_TRUE(open_refused({"MAX_OPERATIONS=0"}, {"WEIR_MAX_OPERATIONS", "minimum is 1024"}));
}

TEST(Setting, AMissingTransportIsNamed) {
    EXPECT_TRUE(open_refused({"TRANSPORTS=shmem,pigeon"}, {"pigeon"}, WEIR_ERR_UNSUPPORTED));
    EXPECT_TRUE(open_refused({"TRANSPORTS=../tcp"}, {"../tcp"}));
    EXPECT_TRUE(open_refused({"TRANSPORTS=,"}, {"WEIR_TRANSPORTS"}));
}

TEST(Setting, TheApplicationOverridesTheEnvironment) {
    setenv("WEIR_MAX_GUESTS", "5", 1);
    EXPECT_EQ(Job(1)[0].counter("guests.limit"), 5U);
    EXPECT_EQ(Job(1, {"MAX_GUESTS=6"})[0].counter("guests.limit"), 6U);
    unsetenv("WEIR_MAX_GUESTS");
}

TEST(Setting, AnUnknownVariableDrawsOneWarningWithTheNearestName) {
    setenv("WEIR_MAX_CONECTIONS", "4", 1);
    const Job job(2);
    unsetenv("WEIR_MAX_CONECTIONS");
    ASSERT_EQ(job.context.log().size(), 1U);
    EXPECT_TRUE(mentions(job.context.log()[0], "WEIR_MAX_CONECTIONS"));
    EXPECT_TRUE(mentions(job.context.log()[0], "WEIR_MAX_CONNECTIONS"));
}

}  // namespace
}  // namespace weir::test
