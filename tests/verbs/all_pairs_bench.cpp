// Whether the time for a message grows with the job, when connections must be evicted all along.
#include <fmt/core.h>

#include "support/clock.hpp"
#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

double microseconds_a_message(int workers, int rounds) {
    Fabric fabric;
    fabric.add_nodes(4, workers / 4, slim + Settings{"MAX_CONNECTIONS=16"});
    const Time start = now();
    for (int round = 0; round < rounds; ++round) all_pairs(fabric.job(), 1);
    const double messages = static_cast<double>(rounds) * workers * (workers - 1);
    const double each = (now() - start) / messages / microsecond;
    fmt::print("{:4} workers: {:.1f} us and {:.2f} queue pairs made a message\n", workers, each,
               model().counts(VERBS_MODEL_FABRIC).qps_created / messages);
    return each;
}

TEST(Benchmark, AllPairsWithSixteenConnections) {
    const double small = microseconds_a_message(52, 10);
    fmt::print("ratio: {:.2f}\n", microseconds_a_message(512, 1) / small);
}

}  // namespace
}  // namespace weir::test
