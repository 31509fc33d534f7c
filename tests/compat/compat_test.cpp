// Today's worker still reads, acts on and writes the stored bytes. Nothing here comes from lib/.
#include <gmock/gmock.h>
#include <sodium.h>

#include <cstring>
#include <future>

#include "tests/compat/stored.hpp"
#include "tests/fuzz/script.hpp"

namespace weir::test {
namespace {

using script::Wire;
using testing::HasSubstr;

const Bytes payload = {'w', 'e', 'i', 'r', '-', 't', 'w', 'o'};
constexpr uint64_t tag = 7, data = 42, key = 9, offset = 16;
constexpr size_t large = 32 * KiB;
constexpr weir_options by_rendezvous = {.flags = WEIR_WITH_DATA | WEIR_MATCHED, .data = data};

weir_address address_in(const Bytes& bytes) {
    weir_address address;
    std::memcpy(&address, bytes.data(), sizeof address);
    return address;
}

// The test plays a peer of version 2, whose address is the stored one.
class Version2 : public testing::Test {
protected:
    explicit Version2(const std::string& setting = "LOG=warning")
        : context_({"TRANSPORTS=script", "TRANSPORT_PATH=" SCRIPT_FOLDER, setting}) {}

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
    bool is_counted(const Bytes& frame) { return frame[0] < stored_.fill("open")[0]; }
    void say(const std::string& name) {
        values_["taken"] = bytes_of(heard_);
        said_ += is_counted(stored_.fill(name));
        wire_->send(stored_.fill(name));
    }
    // A plain acknowledgement may come at any time, so even an awaited one may follow another.
    std::optional<Bytes> next_frame(const std::string& awaited) {
        std::optional<Bytes> frame = wire_->receive();
        if (!frame || *frame != stored_.learn("ack", *frame)) return frame;
        return awaited == "ack" && values_["taken"] == bytes_of(said_) ? frame : std::nullopt;
    }
    void hear(const std::string& name) {
        std::optional<Bytes> frame;
        until([&] { return (frame = next_frame(name)).has_value(); });
        expect(name, *frame);
        EXPECT_EQ(values_["taken"], bytes_of(said_)) << name;
        heard_ += is_counted(*frame);
    }

    void introduce_self() {
        values_["address"] = addresses_.fill("address");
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
        values_["messages"] = {messages};
        say("open");
    }
    void connect(script::Abilities abilities = {}, uint8_t messages = 100) {
        introduce_self();
        dial(stored_.fill("hello"), "welcome", abilities);
        values_["session"] = {1};
        say_open(messages);
        hear("open_live");
    }
    void resume() {
        introduce_self();
        dial(stored_.fill("hello"), "welcome");
        values_["messages"] = {100};
        say("open_live");
        hear("open_live");
    }
    void drain() {
        say("bye");
        hear("bye");
        until([&] { return !wire_->open(); });
    }

    Stored stored_{COMPAT_FOLDER "/wire-2.hex"};
    Stored addresses_{COMPAT_FOLDER "/address-1.hex"};
    std::map<std::string, Bytes>& values_ = stored_.values;
    Context context_;
    Worker worker_{context_, WEIR_WORKER_EVENTS | WEIR_WORKER_PUBLIC, "worker:1"};
    Region region_{worker_, Bytes(64), read_write, {.flags = WEIR_REGION_OWN_KEY, .key = key}};
    const uint64_t incarnation_ = query(worker_.add(worker_.address())).incarnation;
    const weir_peer peer_ = worker_.add(address_in(addresses_.fill("address")));
    std::optional<Wire> wire_;
    uint32_t said_ = 0, heard_ = 0;  // counted frames
};

TEST_F(Version2, Address) {
    std::string stored_text;
    std::ifstream(COMPAT_FOLDER "/address-1.txt") >> stored_text;
    weir_address address;
    char text[WEIR_ADDRESS_TEXT_SIZE];
    check(weir_address_from_text(stored_text.c_str(), &address));
    check(weir_address_to_text(&address, text, sizeof text));
    EXPECT_EQ(bytes_of(address), addresses_.fill("address"));
    EXPECT_EQ(text, stored_text);
    EXPECT_EQ(bytes_of(query(peer_).incarnation), addresses_.fill("incarnation"));
}

TEST_F(Version2, TheWorkerIsMetAndDialled) {
    dial(stored_.fill("meet"), "met");
    EXPECT_EQ(values_["address"], bytes_of(worker_.address()));
    EXPECT_EQ(values_["pid"], bytes_of(getpid()));
    connect();
    until([&] { return !worker_.events.empty(); });
    EXPECT_EQ(worker_.events[0].peer, peer_);
    values_["sought"] = {1};
    dial(stored_.fill("hello"), "wrong_worker");
}

TEST_F(Version2, TheWorkerMeetsAndDials) {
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
    values_["messages"] = {100};
    say("open_live");
    hear("message");
    send.succeed();
}

TEST_F(Version2, Refusals) {
    const std::pair<const char*, weir_status> refusals[] = {
        {"wrong_worker", WEIR_ERR_UNREACHABLE}, {"wrong_key", WEIR_ERR_ACCESS},
        {"wrong_version", WEIR_ERR_PROTOCOL},   {"too_many_guests", WEIR_ERR_LIMIT},
        {"unable", WEIR_ERR_UNREACHABLE},       {"no_data", WEIR_ERR_UNREACHABLE},
        {"closed", WEIR_ERR_PEER_CLOSED}};
    for (const auto& refusal : refusals) {
        const Operation send = worker_.send(peer_, tag, payload);
        pick_up("hello");
        wire_->answer(stored_.fill(refusal.first), false);
        EXPECT_EQ(send.wait().status, refusal.second) << refusal.first;
    }
}

TEST_F(Version2, Messages) {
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
    hear("untagged_wants_ack");
    EXPECT_FALSE(send.done());
    say("ack");
    send.succeed();
    say("untagged_wants_ack");
    hear("ack");
    say("ping");
    hear("pong");
    say("credit_request");
    hear("credit_answer");
    say("credit_greed");
    hear("credit_no_room");
}

TEST_F(Version2, Resumption) {
    connect();
    say("message");
    worker_.receive(peer_, tag, 8).succeed();
    worker_.send(peer_, tag, payload, {.flags = WEIR_WITH_DATA, .data = data});
    hear("message");
    wire_->hang_up();
    --heard_;

    pick_up("hello");
    EXPECT_EQ(values_["session"], bytes_of(uint32_t{1}));
    wire_->answer(stored_.fill("welcome"));
    hear("open_live");
    values_["messages"] = {100};
    say("open_live");
    hear("message");
}

TEST_F(Version2, Rendezvous) {
    connect();
    const Operation send = worker_.send(peer_, tag, payload, by_rendezvous);
    hear("request_to_send");
    say("clear_to_send");
    hear("data_wants_ack");
    say("ack");
    send.succeed();

    const Operation receive = worker_.receive(peer_, tag, 8);
    say("request_to_send");
    hear("clear_to_send");
    say("data");
    EXPECT_EQ(receive.succeed().bytes, payload);
    EXPECT_EQ(receive.wait().data, data);
}

TEST_F(Version2, RendezvousByRdma) {
    connect({.rdma = true});
    const Operation receive = worker_.receive(peer_, tag, large);
    values_["length"] = bytes_of(large);
    say("request_to_send");
    hear("clear_to_write");
    say("written");
    EXPECT_EQ(receive.succeed().length, large);

    const Operation send = worker_.send(peer_, tag, Bytes(large), by_rendezvous);
    hear("request_to_send");
    say("clear_to_write");
    hear("written_wants_ack");
    say("ack");
    send.succeed();
}

TEST_F(Version2, SecondThoughts) {
    connect();
    const Operation declined = worker_.send(peer_, tag, payload, by_rendezvous);
    hear("request_to_send");
    say("decline");
    EXPECT_EQ(declined.wait().status, WEIR_ERR_CANCELED);
    const Operation canceled = worker_.send(peer_, tag, payload, by_rendezvous);
    hear("request_to_send");
    canceled.cancel();
    hear("withdraw");

    const Operation withdrawn = worker_.receive(peer_, tag, 8);
    say("request_to_send");
    hear("clear_to_send");
    say("withdraw_matched");
    EXPECT_EQ(withdrawn.wait().status, WEIR_ERR_CANCELED);
}

TEST_F(Version2, OneSidedAsTarget) {
    connect();
    region_.bytes[offset] = 3;
    say("atomic");
    hear("result");
    EXPECT_EQ(values_["value"], bytes_of(uint64_t{3}));
    EXPECT_EQ(region_.bytes[offset], 5);
    say("put");
    hear("result");
    say("get");
    hear("result");
    EXPECT_EQ(values_["value"], payload);
    check(region_.close());
    say("get");
    hear("no_such_key");
}

TEST_F(Version2, OneSidedAsInitiator) {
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

TEST_F(Version2, Leases) {
    connect({.rdma = true});
    const Operation get = worker_.get(peer_, key, offset, 8);
    hear("ask_lease");
    say("lease");
    EXPECT_EQ(get.succeed().bytes, Bytes(8, 'R'));
    say("revoke");
    hear("usage_of_a_get");
    hear("revoked");

    say("ask_lease");
    hear("lease");
    EXPECT_EQ(values_["where"], bytes_of(region_.bytes.data()));
    auto confirmation = std::async(std::launch::async, [&] {
        std::optional<Bytes> frame;
        eventually([&] { return (frame = next_frame("revoke")).has_value(); });
        say("revoked");
        return *frame;
    });
    check(region_.close());
    expect("revoke", confirmation.get());
    say("fence");
    hear("result");
}

TEST_F(Version2, Partings) {
    connect();
    drain();
    EXPECT_EQ(worker_.counter("peers.lost"), 0u);

    resume();
    const Operation receive = worker_.receive(peer_, tag, 8);
    say("last_bye");
    EXPECT_EQ(receive.wait().status, WEIR_ERR_PEER_CLOSED);
}

TEST_F(Version2, ThePeerClosesAndDropsAMessage) {
    connect();
    const Operation send = worker_.send(peer_, tag, payload, {.flags = WEIR_UNTAGGED | WEIR_DELIVERED});
    hear("untagged_wants_ack");
    say("closing");
    EXPECT_EQ(send.wait().status, WEIR_ERR_PEER_CLOSED);
}

TEST_F(Version2, ThePeerSaysGoodbye) {
    connect();
    drain();
    const Operation receive = worker_.receive(peer_, tag, 8);
    dial(stored_.fill("goodbye"), "closed_with_count");
    EXPECT_EQ(receive.wait().status, WEIR_ERR_PEER_CLOSED);
}

TEST_F(Version2, TheWorkerSaysGoodbye) {
    connect();
    say("fence");
    hear("result");
    drain();
    check(region_.close());
    check(worker_.close());
    expect("goodbye", Wire::latest_dial().greeting());
    EXPECT_EQ(values_["session"], bytes_of(uint32_t{1}));
    EXPECT_EQ(values_["taken"], bytes_of(said_));
}

TEST_F(Version2, KeepAlives) {
    connect();
    drain();
    const Bytes session = values_["session"];
    dial(stored_.fill("keep_alive"), "alive");
    values_["session"] = {2};
    dial(stored_.fill("keep_alive"), "forgotten");

    const Operation receive = worker_.receive(peer_, tag, 8);
    pick_up("keep_alive");
    EXPECT_EQ(values_["session"], session);
    wire_->answer(stored_.fill("alive"), false);
    pick_up("keep_alive");
    wire_->answer(stored_.fill("forgotten"), false);
    EXPECT_EQ(receive.wait().status, WEIR_ERR_PEER_LOST);
}

class Version1 : public Version2 {
protected:
    Stored old_{COMPAT_FOLDER "/greetings-1.hex"};
};

TEST_F(Version1, IsRefusedInAReplyThatItCanRead) {
    introduce_self();
    old_.values = values_;
    dial(old_.fill("hello"), "wrong_version");
    Bytes refusal = wire_->greeting();
    ASSERT_GE(refusal.size(), old_.fill("wrong_version").size());
    refusal.resize(old_.fill("wrong_version").size());
    --refusal[4];  // all that differs is the version
    EXPECT_EQ(refusal, old_.fill("wrong_version"));
    EXPECT_THAT(context_.log(),
                testing::ElementsAre(AllOf(HasSubstr("wire version 1"), HasSubstr("upgrade both ends"))));
}

TEST_F(Version1, RefusesUsByAddressAndByName) {
    weir_peer named = 0;
    check(weir_peer_add_by_name(worker_, "peer:1", &named));
    for (const weir_peer peer : {peer_, named}) {
        const Operation send = worker_.send(peer, tag, payload);
        pick_up(peer == named ? "meet" : "hello");
        wire_->answer(old_.fill("wrong_version"), false);
        EXPECT_EQ(send.wait().status, WEIR_ERR_PROTOCOL);
        EXPECT_THAT(send.wait().why, AllOf(HasSubstr("wire version 1"), HasSubstr("upgrade both ends")));
    }
}

// Signatures depend on the worker's own random numbers, so here the recipe is what is stored.
class Version2WithAKey : public Version2 {
protected:
    Version2WithAKey() : Version2("KEY=weir-two") {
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

TEST_F(Version2WithAKey, TheWorkerIsMetAndDialled) {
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
    values_["session"] = {1};
    say_open();
    hear("open_live");
    say("message");
    EXPECT_EQ(worker_.receive(peer_, tag, 8).succeed().bytes, payload);
}

}  // namespace
}  // namespace weir::test
