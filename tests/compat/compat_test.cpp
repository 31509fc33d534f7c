// Today's worker still reads, acts on and writes the stored bytes. Nothing here comes from lib/base/wire.hpp.
#include <gtest/gtest.h>
#include <sodium.h>

#include <cstring>
#include <future>

#include "tests/compat/stored.hpp"
#include "tests/fuzz/script.hpp"

namespace weir::test {
namespace {

using script::Wire;

const Bytes payload = {'w', 'e', 'i', 'r', '-', 'o', 'n', 'e'};
constexpr uint64_t tag = 7, data = 42, key = 9, offset = 16;
constexpr size_t large = 32 * KiB;
constexpr weir_options offered = {.flags = WEIR_WITH_DATA | WEIR_MATCHED, .data = data};

weir_address address_in(const Bytes& bytes) {
    weir_address address;
    std::memcpy(&address, bytes.data(), sizeof address);
    return address;
}

// The test plays a peer of version 1, whose address is the stored one.
class Version1 : public testing::Test {
protected:
    explicit Version1(const std::string& secret = "")
        : context_({"TRANSPORTS=script", "TRANSPORT_PATH=" SCRIPT_FOLDER, "KEY=" + secret}) {}

    weir_peer_info query(weir_peer peer) {
        auto info = sized<weir_peer_info>();
        check(weir_peer_query(worker_, peer, &info));
        return info;
    }

    void until(const std::function<bool()>& condition) {
        eventually([&] { return worker_.poll(), condition(); });
    }
    void expect(const std::string& name, const Bytes& bytes) {
        EXPECT_EQ(bytes, stored_.learn(name, bytes)) << name;
    }
    void say(const std::string& name) { wire_->send(stored_.fill(name)); }
    void hear(const std::string& name) {
        std::optional<Bytes> frame;
        until([&] { return (frame = wire_->receive()).has_value(); });
        expect(name, *frame);
    }

    void introduce_self() {
        values_["address"] = stored_.fill("address");
        values_["sought"].assign(worker_.address().bytes + 1, worker_.address().bytes + 9);
    }
    void dial(const Bytes& hello, const std::string& reply, script::Abilities abilities = {}) {
        wire_ = Wire::dial(incarnation_, hello, abilities);
        until([&] { return !wire_->greeting().empty(); });
        expect(reply, wire_->greeting());
    }
    void pick_up(const std::string& hello) {
        until([&] { return (wire_ = Wire::pick_up(incarnation_)).has_value(); });
        expect(hello, wire_->greeting());
    }
    void say_open(uint8_t messages = 100) {
        values_["session"] = values_["proposal"] = {1};
        values_["messages"] = {messages};
        say("open");
    }
    void connect(script::Abilities abilities = {}, uint8_t messages = 100) {
        introduce_self();
        dial(stored_.fill("hello"), "welcome", abilities);
        say_open(messages);
        hear("open");
    }

    Stored stored_{COMPAT_FOLDER "/wire-1.hex"};
    std::map<std::string, Bytes>& values_ = stored_.values;
    Context context_;
    Worker worker_{context_, WEIR_WORKER_EVENTS, "worker:1"};
    Region region_{worker_, Bytes(64), read_write, {.flags = WEIR_REGION_OWN_KEY, .key = key}};
    const uint64_t incarnation_ = query(worker_.add(worker_.address())).incarnation;
    const weir_peer peer_ = worker_.add(address_in(stored_.fill("address")));
    std::optional<Wire> wire_;
};

TEST_F(Version1, Address) {
    std::string stored_text;
    std::ifstream(COMPAT_FOLDER "/address-1.txt") >> stored_text;
    weir_address address;
    char text[WEIR_ADDRESS_TEXT_SIZE];
    check(weir_address_from_text(stored_text.c_str(), &address));
    check(weir_address_to_text(&address, text, sizeof text));
    EXPECT_EQ(bytes_of(address), stored_.fill("address"));
    EXPECT_EQ(text, stored_text);
    EXPECT_EQ(bytes_of(query(peer_).incarnation), stored_.fill("incarnation"));
}

TEST_F(Version1, TheWorkerIsMetAndDialled) {
    dial(stored_.fill("meet"), "met");
    EXPECT_EQ(values_["address"], bytes_of(worker_.address()));
    EXPECT_EQ(values_["pid"], bytes_of(getpid()));
    connect();
    until([&] { return !worker_.events.empty(); });
    EXPECT_EQ(worker_.events[0].peer, peer_);
    values_["sought"] = {1};
    dial(stored_.fill("hello"), "wrong_worker");
}

TEST_F(Version1, TheWorkerMeetsAndDials) {
    weir_peer named = 0;
    check(weir_peer_add_by_name(worker_, "peer:1", &named));
    const Operation send = worker_.send(named, tag, payload, {.flags = WEIR_WITH_DATA, .data = data});
    pick_up("meet");
    introduce_self();
    wire_->answer(stored_.fill("met"), false);
    pick_up("hello");
    wire_->answer(stored_.fill("busy"), false);
    pick_up("hello");
    EXPECT_EQ(values_["sought"], bytes_of(uint64_t{0x8877665544332211}));
    EXPECT_EQ(values_["address"], bytes_of(worker_.address()));
    wire_->answer(stored_.fill("welcome"));
    hear("open");
    say_open();
    hear("message");
    send.succeed();
}

TEST_F(Version1, Refusals) {
    const std::pair<const char*, weir_status> refusals[] = {
        {"wrong_worker", WEIR_ERR_UNREACHABLE}, {"wrong_key", WEIR_ERR_ACCESS},
        {"wrong_version", WEIR_ERR_PROTOCOL},   {"too_many_guests", WEIR_ERR_LIMIT},
        {"unable", WEIR_ERR_UNREACHABLE},       {"closed", WEIR_ERR_PEER_CLOSED}};
    for (const auto& refusal : refusals) {
        const Operation send = worker_.send(peer_, tag, payload);
        pick_up("hello");
        wire_->answer(stored_.fill(refusal.first), false);
        EXPECT_EQ(send.wait().status, refusal.second) << refusal.first;
    }
}

TEST_F(Version1, Messages) {
    connect({}, 0);
    say("untagged");
    say("message");
    const Completion tagged = worker_.receive(peer_, tag, 8).succeed();
    EXPECT_EQ(tagged.bytes, payload);
    EXPECT_EQ(tagged.flags, WEIR_HAS_DATA);
    EXPECT_EQ(tagged.data, data);
    EXPECT_EQ(worker_.receive(peer_, tag, 8, {.flags = WEIR_UNTAGGED}).succeed().bytes, payload);

    const Operation send = worker_.send(peer_, tag, payload, {.flags = WEIR_UNTAGGED | WEIR_DELIVERED});
    values_["messages"] = {1};
    say("credit");
    hear("untagged");
    hear("ping");
    say("result");
    send.succeed();
    say("ping");
    hear("result");
}

TEST_F(Version1, Rendezvous) {
    connect();
    const Operation send = worker_.send(peer_, tag, payload, offered);
    hear("offer");
    say("grant");
    hear("data");
    send.succeed();

    const Operation receive = worker_.receive(peer_, tag, 8);
    say("offer");
    hear("grant");
    say("data");
    EXPECT_EQ(receive.succeed().bytes, payload);
    EXPECT_EQ(receive.wait().data, data);
}

TEST_F(Version1, RendezvousByRdma) {
    connect({.rdma = true});
    const Operation receive = worker_.receive(peer_, tag, large);
    values_["length"] = bytes_of(large);
    say("offer");
    hear("grant_rdma");
    say("written");
    EXPECT_EQ(receive.succeed().length, large);

    const Operation send = worker_.send(peer_, tag, Bytes(large), offered);
    hear("offer");
    say("grant_rdma");
    hear("written");
    send.succeed();
}

TEST_F(Version1, SecondThoughts) {
    connect();
    const Operation declined = worker_.send(peer_, tag, payload, offered);
    hear("offer");
    say("decline");
    EXPECT_EQ(declined.wait().status, WEIR_ERR_CANCELED);
    const Operation canceled = worker_.send(peer_, tag, payload, offered);
    hear("offer");
    canceled.cancel();
    hear("withdraw");

    const Operation withdrawn = worker_.receive(peer_, tag, 8);
    say("offer");
    hear("grant");
    say("abandon");
    EXPECT_EQ(withdrawn.wait().status, WEIR_ERR_CANCELED);
}

TEST_F(Version1, OneSidedAsTarget) {
    connect();
    region_.bytes[offset] = 3;
    say("atomic");
    hear("result");
    EXPECT_EQ(values_["value"], bytes_of(uint64_t{3}));
    EXPECT_EQ(region_.bytes[offset], 5);
    say("put");
    hear("result");
    say("get");
    hear("data");
    check(region_.close());
    say("get");
    hear("no_such_key");
}

TEST_F(Version1, OneSidedAsInitiator) {
    connect();
    const Operation put = worker_.put(peer_, key, offset, payload);
    hear("put");
    say("no_such_key");
    EXPECT_EQ(put.wait().status, WEIR_ERR_ACCESS);
    const Operation get = worker_.get(peer_, key, offset, 8);
    hear("get");
    say("data");
    EXPECT_EQ(get.succeed().bytes, payload);

    uint64_t operand = 5, compare = 3, fetched = 0;
    const Operation swap = worker_.atomic(peer_, key, offset,
                                          {.op = WEIR_ATOMIC_COMPARE_SWAP,
                                           .type = WEIR_UINT64,
                                           .operand = &operand,
                                           .compare = &compare,
                                           .fetched = &fetched});
    hear("atomic");
    values_["value"] = {77};
    say("result");
    swap.succeed();
    EXPECT_EQ(fetched, 77u);
}

TEST_F(Version1, Leases) {
    connect({.rdma = true});
    const Operation get = worker_.get(peer_, key, offset, 8);
    hear("ask_lease");
    say("lease");
    EXPECT_EQ(get.succeed().bytes, Bytes(8, 'R'));
    say("revoke");
    hear("revoked");

    say("ask_lease");
    hear("lease");
    EXPECT_EQ(values_["where"], bytes_of(region_.bytes.data()));
    auto confirmation = std::async(std::launch::async, [&] {
        std::optional<Bytes> frame;
        eventually([&] { return (frame = wire_->receive()).has_value(); });
        say("revoked");
        return *frame;
    });
    check(region_.close());
    expect("revoke", confirmation.get());
    say("ping");
    hear("result");
}

TEST_F(Version1, Partings) {
    connect();
    say("bye");
    hear("bye");
    until([&] { return !wire_->open(); });
    EXPECT_EQ(worker_.counter("peers.lost"), 0u);

    connect();
    const Operation receive = worker_.receive(peer_, tag, 8);
    say("farewell");
    EXPECT_EQ(receive.wait().status, WEIR_ERR_PEER_CLOSED);
}

TEST_F(Version1, Knocks) {
    connect();
    say("bye");
    hear("bye");
    const Bytes session = values_["session"];
    dial(stored_.fill("knock"), "alive");
    values_["session"] = {2};
    dial(stored_.fill("knock"), "forgotten");

    const Operation receive = worker_.receive(peer_, tag, 8);
    pick_up("knock");
    EXPECT_EQ(values_["session"], session);
    wire_->answer(stored_.fill("alive"), false);
    pick_up("knock");
    wire_->answer(stored_.fill("forgotten"), false);
    pick_up("hello");
}

// Signatures depend on the worker's own random numbers, so here the recipe is what is stored.
class Version1WithAKey : public Version1 {
protected:
    Version1WithAKey() : Version1("weir-one") {
        crypto_generichash(keys_, sizeof keys_, payload.data(), payload.size(), nullptr, 0);
    }

    Bytes signature(const Bytes& bytes, size_t unsigned_tail = 0) {
        Bytes result(crypto_auth_BYTES);
        crypto_auth(result.data(), bytes.data(), bytes.size() - unsigned_tail, keys_);
        return result;
    }

    Bytes signed_form(const std::string& name) {
        values_["signature"] = signature(stored_.fill(name), crypto_auth_BYTES);
        return stored_.fill(name);
    }

    uint8_t keys_[crypto_auth_KEYBYTES + crypto_stream_KEYBYTES];
};

TEST_F(Version1WithAKey, TheWorkerIsMetAndDialled) {
    dial(stored_.fill("meet"), "wrong_key");
    values_["nonce"] = pattern(24);
    dial(signed_form("meet"), "met");
    EXPECT_EQ(wire_->greeting(), signed_form("met"));
    Bytes& address = values_["address"];
    crypto_stream_xor(address.data(), address.data(), address.size(), values_["challenge"].data(),
                      keys_ + crypto_auth_KEYBYTES);
    EXPECT_EQ(address, bytes_of(worker_.address()));

    introduce_self();
    dial(signed_form("hello"), "welcome");
    values_["response"] = signature(values_["challenge"]);
    say_open();
    hear("open");
    say("message");
    EXPECT_EQ(worker_.receive(peer_, tag, 8).succeed().bytes, payload);
}

}  // namespace
}  // namespace weir::test
