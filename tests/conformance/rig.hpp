// The job that conformance tests run on. Its transport and budgets come from the environment.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/harness/harness.hpp"

// Found by argument-dependent lookup, so that GoogleTest prints statuses by name.
inline void PrintTo(weir_status status, std::ostream* out) { *out << weir_status_name(status); }

namespace weir::test {

// Longer than any frame, so it waits at its sender for a receive.
inline constexpr size_t large = MiB + 4099;

// One size for each way that a message can travel.
inline const std::vector<size_t> typical_sizes{0, 8, WEIR_INJECT_SIZE, 3000, 12'000, 70'001, large};

// Every small size, and those around each power of two, near which frames fill up and protocols change.
std::vector<size_t> threshold_sizes();

// The transport under test: WEIR_TRANSPORTS, which must name exactly one.
const std::string& transport();
bool has_cold_links(const Worker& worker);

// A setting for one test, which yields to the environment's.
Settings unless_set(const std::string& name, const std::string& value);

// `wanted` operations, scaled, or as many as the worker's budgets are sure to hold at once.
size_t depth(const Worker& worker, size_t wanted);

// A message there and back: whatever either had sent before has been seen by the other.
void round_trip(Worker& one, Worker& other);

testing::AssertionResult mentions(const std::string& text, const std::string& word);

struct Shape {
    size_t workers = 2;
    size_t latecomers = 0;  // how many will join()
    uint64_t flags = 0;
    Settings settings;
};

// At its end it checks that no budget was passed and that no other transport stood in.
class Rig : public Job {
public:
    explicit Rig(const Shape& shape = {});
    ~Rig();
};

struct Pair : testing::Test {
    Rig job;
    Worker& a = job[0];
    Worker& b = job[1];
};

}  // namespace weir::test
