// The weir command's parsers, escapes, statistics and verdicts.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "support/error.hpp"
#include "tools/perf/payload.hpp"
#include "tools/perf/perftest_flags.hpp"
#include "tools/perf/timing.hpp"
#include "tools/sweep/survey.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

TEST(Quantities, AreReadAsPeopleTypeThem) {
    for (const char* typed : {"65536", "64k", "64K", " 64 KiB\r\n", "64kb", "0.0625M", "65_536 bytes"}) {
        EXPECT_EQ(parse_size(typed), 65536U) << typed;
    }
    for (const char* typed : {"1000000", "1e6", "1M", "1,000,000", "1000k"})
        EXPECT_EQ(parse_count(typed), 1000000U) << typed;
    for (const char* typed : {"90", "90s", "1.5 min", "90000ms"})
        EXPECT_DOUBLE_EQ(parse_seconds(typed), 90) << typed;
    EXPECT_EQ(parse_sizes("8, 1k:4k,100"), (std::vector<uint64_t>{8, 1024, 2048, 4096, 100}));
}

TEST(Quantities, ThatMakeNoSenseAreRefused) {
    for (const char* typed : {"", "k", "-1", "1.5", "nan", "inf", "1e30", "4 potatoes", "0x10"}) {
        EXPECT_THROW(parse_size(typed), Error) << typed;
        EXPECT_THROW(parse_count(typed), Error) << typed;
    }
    for (const char* typed : {"0", "8,", "4k:1k", "1,024"}) EXPECT_THROW(parse_sizes(typed), Error) << typed;
    EXPECT_THROW(parse_count("1,5"), Error);
}

TEST(Quantities, TellBitsFromBytes) {
    for (const char* typed : {"80Gb/s", "80 gbit/s", "80Gbps", "80000Mb/s", "1e10"})
        EXPECT_DOUBLE_EQ(parse_rate(typed), 1e10) << typed;
    for (const char* typed : {"2GiB/s", "2gib/s", "2GB/s", "2G", "2048 MiB/s"})
        EXPECT_DOUBLE_EQ(parse_rate(typed), 0x1p31) << typed;
    for (const char* typed : {"", "/s", "fast", "-1G", "2G/min"})
        EXPECT_THROW(parse_rate(typed), Error) << typed;
}

TEST(PerftestFlags, BecomeSettings) {
    EXPECT_EQ(setting_for_traffic_class("106"), "DSCP=26");
    EXPECT_EQ(setting_for_timeout_exponent("14"), "VERBS_TIMEOUT=470ms");
    EXPECT_EQ(setting_for_timeout_exponent("1"), "VERBS_TIMEOUT=1ms");
    EXPECT_EQ(setting_for_timeout_exponent("31"), "VERBS_TIMEOUT=3600000ms");
    EXPECT_EQ(setting_for_timeout_exponent("0"), "VERBS_TIMEOUT=3600000ms");
}

TEST(Text, StaysText) {
    EXPECT_EQ(printable("n\xc5\x93ud \xe8\x8a\x82 \xf0\x9f\x90\x9f"),
              "n\xc5\x93ud \xe8\x8a\x82 \xf0\x9f\x90\x9f");
    EXPECT_EQ(printable("\x1b[2J\n\xc2\x9b\xff\xc0\xaf\xe8\x8a"),
              R"(\x1b[2J\x0a\xc2\x9b\xff\xc0\xaf\xe8\x8a)");
    EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
    EXPECT_EQ(for_markup("<a b='\"'>&"), "&lt;a b=&#39;&quot;&#39;&gt;&amp;");
    EXPECT_EQ(for_dot(R"(a"\N&lt;\)"), R"(a\"\\N&amp;lt;\\)");
    EXPECT_EQ(for_shell("it's $HOME"), R"('it'\''s $HOME')");
    EXPECT_EQ(for_shell("a\n'b"), R"($'a\x0a\'b')");
}

TEST(Histogram, AgreesWithSortedSamples) {
    std::mt19937_64 random(1);
    for (const int bits : {4, 9, 20, 40}) {
        Histogram histogram;
        std::vector<uint64_t> samples(10'000);
        double sum = 0;
        for (uint64_t& sample : samples) {
            sample = random() >> (64 - bits) >> random() % bits;
            histogram.add(sample);
            sum += sample;
        }
        std::sort(samples.begin(), samples.end());
        const Latency summary = histogram.summary(1);
        EXPECT_EQ(summary.min, samples.front());
        EXPECT_EQ(summary.max, samples.back());
        EXPECT_DOUBLE_EQ(summary.mean, sum / samples.size());
        EXPECT_NEAR(summary.p50, samples[4999], samples[4999] * 0.004);
        EXPECT_NEAR(summary.p99, samples[9899], samples[9899] * 0.004);
        EXPECT_NEAR(summary.p999, samples[9989], samples[9989] * 0.004);
    }
}

TEST(Histogram, HoldsTheLargestSample) {
    Histogram histogram;
    histogram.add(UINT64_MAX);
    EXPECT_EQ(histogram.summary(1).p50, 0x1p64);
}

TEST(Pattern, ShowsAnyWrongByteAndAStaleMessage) {
    std::vector<uint8_t> bytes(21);
    for (size_t offset = 0; offset < bytes.size(); ++offset) {
        fill_pattern(bytes, 7);
        bytes[offset] ^= 1;
        Damage damage;
        damage.check_pattern(bytes, 7, 7);
        EXPECT_EQ(damage.bytes, 1U);
        EXPECT_EQ(damage.offset, offset);
    }
    fill_pattern(bytes, 7);
    Damage damage;
    damage.check_pattern(bytes, 8, 8);
    EXPECT_GT(damage.bytes, 16U);
}

// Four hosts of two ranks. Shared memory is ten times as fast, which makes no cable slow.
struct Verdicts : testing::Test {
    SweepOptions options;
    Survey survey{options, {"a", "a", "b", "b", "c", "c", "d", "d"}};

    void measure(bool (*is_slowed)(uint32_t, uint32_t)) {
        for (uint32_t from = 0; from < 8; ++from) {
            for (uint32_t to = 0; to < 8; ++to) {
                const bool near = from / 2 == to / 2;
                const double rate = near ? 1e10 : is_slowed(from, to) ? 2e8 : 1e9;
                if (from != to)
                    survey.record({from, to, near ? "shmem" : "verbs", rate, near ? 100.0 : 1000.0});
            }
        }
        survey.judge();
    }
};

TEST_F(Verdicts, OneSlowDirectionIsOnePairAndNobodysFault) {
    measure([](uint32_t from, uint32_t to) { return from == 5 && to == 2; });
    ASSERT_EQ(survey.slow.size(), 1U);
    EXPECT_EQ(survey.slow[0]->from, 5U);
    EXPECT_EQ(survey.slow[0]->to, 2U);
    EXPECT_TRUE(survey.suspects.empty());
}

TEST_F(Verdicts, ABadHostIsNamedOnceAndItsRanksAreNot) {
    measure([](uint32_t from, uint32_t to) { return from / 2 == 2 || to / 2 == 2; });
    ASSERT_EQ(survey.suspects.size(), 1U);
    EXPECT_EQ(survey.suspects[0].name, "host c");
    EXPECT_EQ(survey.suspects[0].slow_pairs, 12U);
}

TEST_F(Verdicts, ABadRankIsNamedAndItsHostIsNot) {
    measure([](uint32_t from, uint32_t) { return from == 3; });
    ASSERT_EQ(survey.suspects.size(), 1U);
    EXPECT_EQ(survey.suspects[0].name, "rank 3 on b");
}

TEST_F(Verdicts, ASecondMeasurementClearsNoise) {
    measure([](uint32_t from, uint32_t) { return from == 3; });
    measure([](uint32_t from, uint32_t) { return from == 4; });
    EXPECT_TRUE(survey.slow.empty());
}

TEST_F(Verdicts, RanksThatShareALinkAreNotHeldToAllOfIt) {
    survey.port_rates.assign(8, 2.5e9);
    survey.record({0, 2, "verbs", 2.5e9, 1000});  // it happened to have the cable to itself
    measure([](uint32_t, uint32_t) { return false; });
    EXPECT_TRUE(survey.slow.empty());
    options.parallel = 1;
    survey.judge();
    EXPECT_TRUE(survey.slow_everywhere);
}

TEST_F(Verdicts, SharedMemoryIsNotHeldToTheFloor) {
    options.floor = 2e10;
    measure([](uint32_t, uint32_t) { return false; });
    EXPECT_EQ(survey.slow.size(), 24U);
}

// Six hosts of one rank. A route is as slow as its slower end.
struct Cluster : testing::Test {
    SweepOptions options;
    Survey survey{options, {"a", "b", "c", "d", "e", "f"}};

    void measure(const std::vector<double>& rates) {
        for (uint32_t from = 0; from < 6; ++from) {
            for (uint32_t to = 0; to < 6; ++to) {
                if (from != to) survey.record({from, to, "verbs", std::min(rates[from], rates[to]), 1000});
            }
        }
        survey.judge();
    }
};

TEST_F(Cluster, ASlowMajorityIsNamed) {
    measure({1e9, 2e10, 1e9, 1e9, 2e10, 1e9});
    std::vector<std::string> names(survey.suspects.size());
    std::transform(survey.suspects.begin(), survey.suspects.end(), names.begin(),
                   [](const Suspect& each) { return each.name; });
    EXPECT_EQ(names, (std::vector<std::string>{"host a", "host c", "host d", "host f"}));
    ASSERT_EQ(survey.slow.size(), 14U);
    EXPECT_NE(survey.describe(*survey.slow[0]).find("20.0 times worse than the best pair"),
              std::string::npos);
}

TEST_F(Cluster, SlowEverywhereShowsAgainstTheLinksRateUnlessAFloorIsGiven) {
    measure(std::vector(6, 1e9));
    EXPECT_TRUE(survey.slow.empty());
    EXPECT_FALSE(survey.has_outside_yardstick);

    survey.port_rates.assign(6, 12.5e9);
    survey.judge();
    EXPECT_TRUE(survey.slow_everywhere);
    EXPECT_TRUE(survey.suspects.empty());

    for (const double floor : {0.0, 1e9, 1.01e9}) {
        options.floor = floor;
        survey.judge();
        EXPECT_EQ(survey.slow.size(), floor > 1e9 ? 15U : 0U) << floor;
    }
}

TEST_F(Cluster, SmallMessagesAndFloodsAreNotHeldToTheLinksRate) {
    survey.port_rates.assign(6, 12.5e9);
    options.size = 4096;
    measure(std::vector(6, 1e9));
    EXPECT_TRUE(survey.slow.empty());
    options = {.pattern = Pattern::all_to_all};
    survey.judge();
    EXPECT_TRUE(survey.slow.empty());
}

}  // namespace
}  // namespace weir::tool
