// A warning that many peers can cause is logged once, with a count.
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

// All that a server logs until its context has closed, when it turns 20 clients away.
std::vector<std::string> log_of_refusals(const std::string& level) {
    Context context(alone({"MAX_GUESTS=0", "LOG=" + level}));
    {
        Job job(0, alone());
        Worker& server = job.join(0, nullptr, context);
        for (int client = 0; client < 20; ++client) {
            const Completion end = job.join().send(server, 0, pattern(8), {.flags = WEIR_DELIVERED}).wait();
            EXPECT_EQ(end.status, WEIR_ERR_LIMIT);
        }
    }
    check(context.close());
    return context.log();
}

TEST(Warnings, TheFirstIsLoggedAndTheRestAreCounted) {
    const auto lines = log_of_refusals("warning");
    ASSERT_EQ(lines.size(), 2U);
    EXPECT_TRUE(mentions(lines[0], "WEIR_MAX_GUESTS"));
    EXPECT_TRUE(mentions(lines[1], "19 more warnings of guests turned away"));
}

TEST(Warnings, InfoShowsEach) {
    const auto lines = log_of_refusals("info");
    const auto count = [&](const char* words) {
        return std::count_if(lines.begin(), lines.end(),
                             [&](const std::string& line) { return line.find(words) != line.npos; });
    };
    EXPECT_EQ(count("WEIR_MAX_GUESTS"), 20);
    EXPECT_EQ(count("more warnings"), 0);
}

}  // namespace
}  // namespace weir::test
