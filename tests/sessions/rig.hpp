// What the tests of sessions share: settings, gentle waits, and checked traffic with another process.
#pragma once

#include "tests/service/rig.hpp"

namespace weir::test {

// The shortest timeouts, and a stop that lasts several times as long.
inline const Settings brief_timeouts = {"PEER_TIMEOUT=1s", "CONNECT_TIMEOUT=1s"};
inline constexpr Time long_stop = 3 * second;

Settings operator+(Settings first, const Settings& second);

// As alone(), with tcp to fall back on.
Settings with_tcp(const Settings& more);

// The least that the transport under test works with.
size_t fewest_connections();
Settings few_connections();

// As eventually(), but it polls the worker and leaves the processor to others.
void await(Worker& worker, const std::function<bool()>& condition, const char* file = __builtin_FILE(),
           int line = __builtin_LINE());
Completion await(Worker& worker, const Operation& operation, const char* file = __builtin_FILE(),
                 int line = __builtin_LINE());

testing::AssertionResult ended_with(const Completion& end, weir_status status);

weir_address address_of_the_dead(const Settings& settings);

// A region for gets, which closes with its worker. Gives its key.
uint64_t open_until_close(Worker& worker, Bytes& bytes);

// A process with a worker, which knows the caller's. Its expectations decide its exit code.
class Partner : public Child {
public:
    using Body = std::function<void(Worker& own, weir_peer caller, Channel& parent)>;
    Partner(
        Worker& caller, const Settings& settings, const Body& body,
        const std::function<void()>& prepare = [] {});

    const weir_peer peer;
};

// A Responder, and traffic with it in which a failure, a loss, a repeat or a change of order shows.
class Exchange {
public:
    static constexpr size_t half = 2 * MiB;

    Exchange(
        Worker& worker, const Settings& settings, const std::function<void()>& prepare = [] {});

    void echo(size_t length);
    void access(size_t length);  // a get, an atomic, and a put that is flushed and read back
    void post_every_kind();      // short and long

    bool done();  // checks what has completed, and throws if it is wrong
    void finish(const char* file = __builtin_FILE(), int line = __builtin_LINE());
    void round_trip(const char* file = __builtin_FILE(), int line = __builtin_LINE());

    Responder process;
    const weir_peer peer;

private:
    struct Expected {
        Operation operation;
        std::optional<Bytes> bytes;
    };

    Worker& worker_;
    std::deque<Expected> expected_;
    std::deque<uint64_t> tickets_;
    uint64_t patterns_ = 0;
};

// Responders, each on its own node of the verbs model, and more of them than there are connections.
class Crowd {
public:
    Crowd(Worker& worker, const Settings& settings);

    // A few round trips with each, which evict whoever is idle.
    void visit(const char* file = __builtin_FILE(), int line = __builtin_LINE());

private:
    std::deque<Exchange> members_;
};

// For a `prepare`: XRC shares queue pairs within a node. Does nothing without the verbs model.
std::function<void()> on_node(size_t node);

}  // namespace weir::test
