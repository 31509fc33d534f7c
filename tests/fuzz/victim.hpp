// A real worker, all of whose connections end at the test.
#pragma once

#include <gtest/gtest.h>

#include "tests/fuzz/forgery.hpp"
#include "tests/harness/harness.hpp"

namespace weir::test {

using script::decode;
using script::encode;
using script::Wire;

inline Settings scripted(Settings more = {}) {
    more.insert(more.end(), {"TRANSPORTS=script", "TRANSPORT_PATH=" SCRIPT_FOLDER});
    return more;
}

class Victim {
public:
    explicit Victim(const Settings& settings = {}, uint64_t flags = 0)
        : context(scripted(settings)),
          worker(context, flags | WEIR_WORKER_EVENTS | WEIR_WORKER_PUBLIC, "victim:1") {}

    Wire dial(const wire::Hello& hello) { return Wire::dial(incarnation, encode(hello)); }
    Wire dial(uint64_t identity) { return dial(script::hello_from(identity, worker.address())); }

    Wire pick_up(script::Abilities abilities = {}) {
        std::optional<Wire> link;
        eventually([&] { return worker.poll(), (link = Wire::pick_up(incarnation, abilities)).has_value(); });
        return *link;
    }

    Wire connect(uint64_t identity, const wire::Open& open = script::opening) {
        Wire link = dial(identity);
        link.send(encode(open));
        hear<wire::Open>(link);
        return link;
    }

    // Breaks the link. The worker dials again, and `open` answers its Open.
    Wire reconnect(const Wire& link, const wire::Open& open) {
        link.hang_up();
        Wire next = pick_up();
        next.answer(encode(wire::Reply{.pid = 4242, .host = {"liar"}}));
        hear<wire::Open>(next);
        next.send(encode(open));
        return next;
    }

    Bytes hear_any(const Wire& link) {
        std::optional<Bytes> frame;
        eventually([&] { return worker.poll(), (frame = link.receive()).has_value(); });
        return *frame;
    }

    template <typename Frame>
    Frame hear(const Wire& link) {
        for (;;) {
            const Bytes frame = hear_any(link);
            if (decode<wire::Kind>(frame) == Frame{}.head.kind) return decode<Frame>(frame);
        }
    }

    void await_close(const Wire& link) {
        eventually([&] { return worker.poll(), !link.open(); });
    }

    wire::Verdict refusal(const Wire& link) {
        await_close(link);
        const auto reply = decode<wire::Reply>(link.greeting());
        EXPECT_EQ(encode(reply), encode(wire::Reply{.verdict = reply.verdict}))
            << "a refusal tells nothing more";
        return reply.verdict;
    }

    void expect_service(const Wire& link) {
        link.send(encode(wire::Message{.tag = 99}, 5));
        EXPECT_EQ(worker.receive(WEIR_ANY_PEER, 99, 5).succeed().bytes, Bytes(5, 'P'));
    }

    Context context;
    Worker worker;
    uint64_t incarnation = script::incarnation_of(worker);
};

}  // namespace weir::test
