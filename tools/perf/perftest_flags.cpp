#include "tools/perf/perftest_flags.hpp"

#include <algorithm>
#include <cmath>

#include "support/error.hpp"
#include "tools/text.hpp"

namespace weir::tool {

std::span<const ForeignFlag> foreign_flags() {
    using Flag = ForeignFlag;
    constexpr const char* meets = "the ends meet over TCP, and weir makes its own connections";
    constexpr const char* posts = "weir chooses how to post work, as it does for an application";
    constexpr const char* registers = "weir registers ordinary memory, as it does for an application";
    constexpr const char* host_memory = "weir perf measures buffers of its own in the host's memory";
    constexpr const char* full_speed = "weir perf always sends as fast as it can";
    static constexpr Flag flags[] = {
        {"-q,--qp", Flag::valued, Flag::passed_over, "weir uses one queue pair for each peer and rail", "1"},
        {"-R,--rdma_cm", Flag::lone, Flag::passed_over, meets},
        {"-z,--com_rdma_cm,--comm_rdma_cm", Flag::lone, Flag::passed_over, meets},
        {"--retry_count", Flag::valued, Flag::passed_over, meets},
        {"--source_ip", Flag::valued, Flag::passed_over, meets},
        {"--dont_xchg_versions", Flag::lone, Flag::passed_over, meets},
        {"--ipv6", Flag::lone, Flag::passed_over, "-x chooses the GID"},
        {"-I,--inline_size", Flag::valued, Flag::passed_over, posts},
        {"--inline_recv", Flag::valued, Flag::passed_over, posts},
        {"-Q,--cq-mod", Flag::valued, Flag::passed_over, posts},
        {"-l,--post_list", Flag::valued, Flag::passed_over, posts, "1"},
        {"--recv_post_list", Flag::valued, Flag::passed_over, posts, "1"},
        {"--use_old_post_send", Flag::lone, Flag::passed_over, posts},
        {"-o,--outs", Flag::valued, Flag::passed_over, "-t sets how many operations are in flight"},
        {"--use-srq", Flag::lone, Flag::passed_over, "weir always uses a shared receive queue"},
        {"--mr_per_qp", Flag::lone, Flag::passed_over, registers},
        {"--use_hugepages", Flag::lone, Flag::passed_over, registers},
        {"--perform_warm_up", Flag::lone, Flag::passed_over, "weir perf always warms up"},
        {"-f,--margin", Flag::valued, Flag::passed_over, "weir perf warms up first, and then counts all"},
        {"--cpu_util", Flag::lone, Flag::passed_over, "each end polls, and so uses a whole CPU"},
        {"--wait_destroy", Flag::valued, Flag::passed_over, "weir waits by itself for what is under way"},
        {"--force-link", Flag::valued, Flag::refused,
         "-d and -i choose the port, and with it the link layer"},
        {"--write_with_imm", Flag::lone, Flag::refused, "weir perf measures only plain puts"},
        {"--odp", Flag::lone, Flag::refused, registers},
        {"--disable_pcie_relaxed", Flag::lone, Flag::refused, registers},
        {"--use_cuda", Flag::valued, Flag::refused, host_memory},
        {"--use_cuda_bus_id", Flag::valued, Flag::refused, host_memory},
        {"--use_rocm", Flag::valued, Flag::refused, host_memory},
        {"--mmap", Flag::valued, Flag::refused, host_memory},
        {"--rate_limit", Flag::valued, Flag::refused, full_speed},
        {"--burst_size", Flag::valued, Flag::refused, full_speed},
        {"--latency_gap", Flag::valued, Flag::refused, full_speed},
        {"-e,--events", Flag::lone, Flag::refused, "weir perf measures only by polling"},
        {"-g,--mcg", Flag::lone, Flag::refused, "weir has no multicast"},
        {"--reversed", Flag::lone, Flag::refused, "the client is the one that sends; swap the two hosts"},
        {"--report-both", Flag::lone, Flag::refused, "-b gives the sum; measure each way alone"},
        {"--report-per-port", Flag::lone, Flag::refused, "measure each port alone, with -d and -i"},
        {"-H,--report-histogram", Flag::lone, Flag::refused, "weir perf keeps percentiles, and no samples"},
        {"-U,--report-unsorted", Flag::lone, Flag::refused, "weir perf keeps percentiles, and no samples"},
        {"-C,--report-cycles", Flag::lone, Flag::refused, "weir perf gives times only in microseconds"},
        {"--pkey_index", Flag::valued, Flag::refused,
         "give the partition key's value, as --set VERBS_PKEY=0x8001", "0"},
    };
    return flags;
}

std::vector<std::string> long_options_meant(std::string_view typed, const std::vector<std::string>& names) {
    // perftest lacks these, so they must not make ambiguous what a script has always typed.
    constexpr std::string_view own[] = {"bind",   "cpus",         "interface", "json",    "local",
                                        "plot",   "report-gbits", "set",       "timeout", "transport",
                                        "verify", "wait",         "warmup"};
    std::vector<std::string> meant;
    for (const std::string& name : names) {
        if (name == typed) return {name};
        if (name.starts_with(typed) && std::ranges::count(own, name) == 0) meant.push_back(name);
    }
    return meant;
}

// The byte's two lowest bits are the adapter's, for congestion marks.
std::string setting_for_traffic_class(std::string_view typed) {
    const uint64_t byte = parse_count(typed);
    if (byte > UINT8_MAX) fail(WEIR_ERR_INVALID, "{} is out of range: give 0 to 255", typed);
    return fmt::format("DSCP={}", byte >> 2);
}

// Each of seven tries takes 4.096 us times 2 to that power, and 0 means for ever.
std::string setting_for_timeout_exponent(std::string_view typed) {
    constexpr double longest_ms = 3'600'000;
    const uint64_t exponent = parse_count(typed);
    if (exponent > 31) fail(WEIR_ERR_INVALID, "{} is out of range: give 0 to 31", typed);
    const double ms =
        exponent == 0 ? longest_ms : std::ceil(std::ldexp(7 * 0.004096, static_cast<int>(exponent)));
    return fmt::format("VERBS_TIMEOUT={:.0f}ms", std::min(ms, longest_ms));
}

}  // namespace weir::tool
