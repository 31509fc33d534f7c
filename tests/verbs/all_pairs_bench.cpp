// Whether the time for a message grows with the job, when most peers are cold.
#include <fmt/format.h>

#include "support/clock.hpp"
#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

// Each size sends about as many messages, so that both average over the machine's moods.
double microseconds_a_message(int workers, int rounds) {
    Fabric fabric;
    fabric.add_nodes(4, workers / 4, slim + Settings{"MAX_CONNECTIONS=16"});
    all_pairs(fabric.job(), 1);
    const uint64_t made = model().counts(VERBS_MODEL_FABRIC).qps_created,
                   resent = fabric.job().total("verbs.resends");
    const Time start = now();
    for (int round = 0; round < rounds; ++round) all_pairs(fabric.job(), 1);
    const double messages = static_cast<double>(rounds) * workers * (workers - 1);
    const double each = (now() - start) / messages / microsecond;
    fmt::print("{:4} workers: {:.1f} us, {:.4f} queue pairs made and {:.3f} datagrams repeated a message\n",
               workers, each, (model().counts(VERBS_MODEL_FABRIC).qps_created - made) / messages,
               (fabric.job().total("verbs.resends") - resent) / messages);
    return each;
}

TEST(Benchmark, AllPairsWithSixteenConnections) {
    std::vector<double> ratios(scaled(5));
    for (double& ratio : ratios) {
        const double small = microseconds_a_message(52, 100);
        ratio = microseconds_a_message(512, 1) / small;
    }
    std::sort(ratios.begin(), ratios.end());
    fmt::print("ratio: {:.2f} (median), from {:.2f} to {:.2f}\n", ratios[ratios.size() / 2], ratios.front(),
               ratios.back());
}

}  // namespace
}  // namespace weir::test
