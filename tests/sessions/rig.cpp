#include "tests/sessions/rig.hpp"

#include <unistd.h>

#include "support/error.hpp"
#include "tests/service/model.hpp"

namespace weir::test {

Settings operator+(Settings first, const Settings& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Settings with_tcp(const Settings& more) {
    return Settings{"TRANSPORTS=" + transport() + ",tcp", "TCP_INTERFACE=lo"} + more;
}

size_t fewest_connections() { return std::getenv("WEIR_XRC_DOMAIN") ? 4 : 2; }

Settings few_connections() {
    return {fmt::format("MAX_CONNECTIONS={}", fewest_connections()), "MAX_COLD_PEERS=2"};
}

void await(Worker& worker, const std::function<bool()>& condition, const char* file, int line) {
    const auto step = [&] {
        const bool busy = worker.poll() > 0;
        if (condition()) return true;
        if (!busy) usleep(200);
        return false;
    };
    eventually(step, file, line);
}

Completion await(Worker& worker, const Operation& operation, const char* file, int line) {
    await(
        worker, [&] { return operation.done(); }, file, line);
    return operation.wait();
}

testing::AssertionResult ended_with(const Completion& end, weir_status status) {
    return testing::AssertionResult(end.status == status) << weir_status_name(end.status) << ": " << end.why;
}

uint64_t open_until_close(Worker& worker, Bytes& bytes) {
    weir_region* region = nullptr;
    uint64_t key = 0;
    check(weir_region_open(worker, bytes.data(), bytes.size(), WEIR_ACCESS_READ, nullptr, &region));
    check(weir_region_key(region, &key));
    return key;
}

weir_address address_of_the_dead(const Settings& settings) {
    return Responder({.settings = settings}).address;
}

Partner::Partner(Worker& caller, const Settings& settings, const Body& body,
                 const std::function<void()>& prepare)
    : Child([&](Channel& parent) {
          setvbuf(stdout, nullptr, _IONBF, 0);
          prepare();
          Context context(settings);
          Worker own(context);
          parent.tell(own.address());
          body(own, own.add(caller.address()), parent);
          _exit(testing::Test::HasFailure());
      }),
      peer(caller.add(hear<weir_address>())) {}

Exchange::Exchange(Worker& worker, const Settings& settings, const std::function<void()>& prepare)
    : process({.settings = settings, .half = half, .prepare = prepare}),
      peer(worker.add(process.address)),
      worker_(worker) {}

void Exchange::echo(size_t length) {
    const Bytes bytes = pattern(length, ++patterns_);
    expected_.push_back({worker_.receive(peer, Responder::first_reply, length), bytes});
    expected_.push_back({worker_.send(peer, Responder::echo, bytes,
                                      {.flags = WEIR_WITH_DATA, .data = Responder::first_reply})});
}

void Exchange::access(size_t length) {
    expected_.push_back({worker_.get(peer, process.key, 0, length), pattern(length)});

    const uint64_t one = 1;
    uint64_t* ticket = &tickets_.emplace_back(UINT64_MAX);
    expected_.push_back(
        {worker_.atomic(peer, process.key, half,
                        {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one, .fetched = ticket})});

    const Bytes bytes = pattern(length, ++patterns_);
    expected_.push_back({worker_.put(peer, process.key, half + sizeof one, bytes)});
    expected_.push_back({worker_.flush(peer)});
    expected_.push_back({worker_.get(peer, process.key, half + sizeof one, length), bytes});
    expected_.push_back({worker_.flush(peer)});
}

void Exchange::post_every_kind() {
    for (const size_t length : {size_t{8}, 32 * KiB, size_t{1000}, MiB, size_t{100}}) {
        echo(length);
        access(length);
    }
}

bool Exchange::done() {
    for (; !expected_.empty() && expected_.front().operation.done(); expected_.pop_front()) {
        const auto& [operation, bytes] = expected_.front();
        const Completion& end = operation.succeed();
        if (bytes && end.bytes != *bytes) {
            fail(WEIR_ERR_INVALID, "an operation of kind {} brought other bytes than the {} due", end.kind,
                 bytes->size());
        }
    }
    if (!expected_.empty()) return false;
    for (uint64_t index = 0; index < tickets_.size(); ++index) {
        if (tickets_[index] != index)
            fail(WEIR_ERR_INVALID, "addition {} fetched {}", index, tickets_[index]);
    }
    return true;
}

void Exchange::finish(const char* file, int line) {
    await(
        worker_, [&] { return done(); }, file, line);
}

void Exchange::round_trip(const char* file, int line) {
    echo(8);
    finish(file, line);
}

Crowd::Crowd(Worker& worker, const Settings& settings) {
    constexpr size_t first_node = 100;
    for (size_t index = 0; index <= fewest_connections() + 2; ++index)
        members_.emplace_back(worker, settings, on_node(first_node + index));
}

void Crowd::visit(const char* file, int line) {
    for (Exchange& member : members_) {
        for (int trip = 0; trip < 3; ++trip) member.round_trip(file, line);
    }
}

std::function<void()> on_node(size_t node) {
    return [node] {
        if (model::loaded()) model::use_node(node);
    };
}

}  // namespace weir::test
