// What the service tests share: the transport under test, a peer process, and buffers that notice late use.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <optional>
#include <random>

#include "support/clock.hpp"
#include "support/error.hpp"
#include "tests/harness/harness.hpp"

namespace weir::test {

// WEIRTEST_TRANSPORT, or shmem.
std::string transport();

// The transport under test and no other, kept to loopback.
Settings alone(Settings more = {});

// A "host:port" on a loopback address that is this process's own, so that the port can be a fixed one.
std::string fixed_name(int index = 0);

std::string name_of(Worker& server, const std::string& host = "127.0.0.1");
weir_peer by_name(Worker& worker, const std::string& name);

// Prints a measured figure.
template <typename... Args>
void figure(fmt::format_string<Args...> format, const Args&... args) {
    fmt::print("[ MEASURED ] {}: {}\n", transport(),
               fmt::vformat(format_text(format), fmt::make_format_args(args...)));
    std::fflush(stdout);
}

inline double in_ms(Time time) { return static_cast<double>(time) / millisecond; }

// A busy machine can delay any one attempt, so a time bound gets three. Gives the last one's time.
Time within(Time bound, const std::function<Time()>& attempt);

testing::AssertionResult mentions(const std::string& sentence, const std::string& words);

// Runs part of a test in a process of its own, and fails if that part does.
void isolated(const std::function<void()>& body);

// Polls, at a gentle pace, for so long.
void idle(Worker& worker, Time duration);

// Sleeps in weir_wait() until a completion comes.
weir_completion next_completion(weir_worker* worker);

// Seeded by WEIRTEST_SEED (1).
class Dice {
public:
    Dice();
    uint64_t below(uint64_t limit) { return engine_() % limit; }
    bool one_in(uint64_t odds) { return below(odds) == 0; }

private:
    std::mt19937_64 engine_;
};

// A process that sleeps until it is spoken to. It sends each `echo` back, and answers `fetch` with the first
// half of its region, both on the tag given as the request's data. The second half is for puts and atomics.
class Responder : public Child {
public:
    enum Tag : uint64_t { echo = 1, fetch, unheard, first_reply };
    static constexpr size_t longest_echo = MiB;

    struct Options {
        Settings settings = alone();
        std::string listen;
        size_t half = 64 * KiB;  // holds pattern(half)
        std::function<void()> prepare = [] {};
    };

    explicit Responder(const Options& options);
    Responder() : Responder(Options{}) {}

    weir_address address;
    uint64_t key;
};

// One echo. Gives the first failure, or the reply.
Completion ask(Worker& worker, weir_peer responder, size_t length = 8);
testing::AssertionResult answers(Worker& worker, weir_peer responder, size_t length = 8);

// Takes buffers whose operations have completed. Every other one is freed, for AddressSanitizer to watch. The
// rest are painted and kept a while, which also catches a writer that it cannot see: the kernel or a device.
class Quarantine {
public:
    ~Quarantine() { release(0); }
    void take(Bytes buffer);

private:
    void release(size_t keep);

    std::deque<Bytes> painted_;
    size_t taken_ = 0;
};

}  // namespace weir::test
