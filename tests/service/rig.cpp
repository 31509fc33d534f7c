#include "tests/service/rig.hpp"

#include <unistd.h>

#include <algorithm>

namespace weir::test {
namespace {

constexpr uint8_t paint = 0xdd;

void respond(const Responder::Options& options, Channel& parent) {
    options.prepare();
    Context context(options.settings);
    Worker worker(context, 0, options.listen.empty() ? nullptr : options.listen.c_str());
    Bytes contents = pattern(options.half);
    contents.resize(2 * options.half);
    Region region(worker, std::move(contents));
    parent.tell(worker.address());
    parent.tell(region.key);

    // A reply that is refused is dropped: its client has gone.
    const auto inbox = std::make_unique_for_overwrite<uint8_t[]>(Responder::longest_echo);
    const auto await = [&](uint32_t tag, size_t length) {
        const auto labelled = sized<weir_options>({.label = tag});
        check(weir_receive(worker, WEIR_ANY_PEER, tag, inbox.get(), length, nullptr, &labelled));
    };
    await(Responder::echo, Responder::longest_echo);
    await(Responder::fetch, 0);
    for (;;) {
        weir_completion done;
        size_t count = 0;
        check(weir_wait(worker, &done, 1, &count, WEIR_FOREVER));
        if (count == 0) continue;
        if (done.kind == WEIR_SEND) {
            delete static_cast<Bytes*>(done.user);
        } else if (done.label == Responder::fetch) {
            if (done.status == WEIR_OK) {
                weir_send(worker, done.peer, done.data, region.bytes.data(), options.half, nullptr, nullptr);
            }
            await(Responder::fetch, 0);
        } else {
            if (done.status == WEIR_OK) {
                auto* copy = new Bytes(inbox.get(), inbox.get() + done.length);
                if (weir_send(worker, done.peer, done.data, copy->data(), copy->size(), copy, nullptr)) {
                    delete copy;
                }
            }
            await(Responder::echo, Responder::longest_echo);
        }
    }
}

}  // namespace

std::string transport() {
    const char* name = std::getenv("WEIRTEST_TRANSPORT");
    return name ? name : "shmem";
}

Settings alone(Settings more) {
    more.insert(more.begin(), {"TRANSPORTS=" + transport(), "TCP_INTERFACE=lo"});
    return more;
}

std::string fixed_name(int index) {
    const pid_t pid = getpid();
    return fmt::format("127.{}.{}.{}:{}", 1 + (pid >> 16), pid >> 8 & 255, pid & 255, 7400 + index);
}

std::string name_of(Worker& server, const std::string& host) {
    uint16_t port = 0;
    check(weir_worker_port(server, &port));
    return fmt::format("{}:{}", host, port);
}

weir_peer by_name(Worker& worker, const std::string& name) {
    weir_peer peer = 0;
    check(weir_peer_add_by_name(worker, name.c_str(), &peer));
    return peer;
}

Time within(Time bound, const std::function<Time()>& attempt) {
    Time took = attempt();
    for (int retry = 0; retry < 2 && took > bound; ++retry) took = attempt();
    EXPECT_LE(in_ms(took), in_ms(bound));
    return took;
}

testing::AssertionResult mentions(const std::string& sentence, const std::string& words) {
    if (sentence.find(words) != std::string::npos) return testing::AssertionSuccess() << sentence;
    return testing::AssertionFailure() << "no \"" << words << "\" in: " << sentence;
}

void isolated(const std::function<void()>& body) {
    Child child([&](Channel&) {
        setvbuf(stdout, nullptr, _IONBF, 0);
        body();
        _exit(testing::Test::HasFailure());
    });
    EXPECT_EQ(child.wait(), 0);
}

void idle(Worker& worker, Time duration) {
    for (const Time end = now() + duration; now() < end; usleep(1000)) worker.progress();
}

weir_completion next_completion(weir_worker* worker) {
    weir_completion done;
    for (size_t count = 0; count == 0;) check(weir_wait(worker, &done, 1, &count, patience_ms()));
    return done;
}

Dice::Dice() {
    const char* seed = std::getenv("WEIRTEST_SEED");
    engine_.seed(seed ? std::stoull(seed) : 1);
}

Responder::Responder(const Options& options)
    : Child([&](Channel& parent) { respond(options, parent); }),
      address(hear<weir_address>()),
      key(hear<uint64_t>()) {}

Completion ask(Worker& worker, weir_peer responder, size_t length) {
    static uint64_t tag = uint64_t{1} << 62;
    const Operation reply = worker.receive(responder, ++tag, length);
    Completion sent =
        worker.send(responder, Responder::echo, pattern(length), {.flags = WEIR_WITH_DATA, .data = tag})
            .wait();
    if (sent.status == WEIR_OK) return reply.wait();
    if (!reply.done()) weir_cancel(worker, reply.user());
    reply.wait();
    return sent;
}

testing::AssertionResult answers(Worker& worker, weir_peer responder, size_t length) {
    const Completion reply = ask(worker, responder, length);
    if (reply.status != WEIR_OK) return testing::AssertionFailure() << reply.why;
    if (reply.bytes != pattern(length)) return testing::AssertionFailure() << "the echo differs";
    return testing::AssertionSuccess();
}

void Quarantine::take(Bytes buffer) {
    if (taken_++ % 2) return;
    std::fill(buffer.begin(), buffer.end(), paint);
    painted_.push_back(std::move(buffer));
    release(32);
}

void Quarantine::release(size_t keep) {
    for (; painted_.size() > keep; painted_.pop_front()) {
        const Bytes& buffer = painted_.front();
        EXPECT_TRUE(buffer == Bytes(buffer.size(), paint)) << "a buffer was written after its completion";
    }
}

}  // namespace weir::test
