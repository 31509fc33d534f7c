// The command line. This is the only file that includes CLI11, which is slow to compile.
#include <weir/weir.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "support/error.hpp"
#include "tools/commands.hpp"
#include "tools/help.hpp"
#include "tools/perf/perftest_flags.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

using Text = const std::string&;

// A subcommand under construction. Its values go through this program's parsers, which know about units.
class Command {
public:
    Command(CLI::App& parent, const Help& help) : app_(*parent.add_subcommand(help.name, help.summary)) {
        app_.footer(help.examples);
        app_.add_flag("--json")->description("Print one JSON document, on failure too");
    }

    CLI::App* operator->() { return &app_; }

    CLI::Option* value(Text names, Text kind, Text meaning, const std::function<void(Text)>& take) {
        const auto take_each = [names, take](const CLI::results_t& values) {
            try {
                for (Text typed : values) take(typed);
            } catch (const Error& error) {
                throw CLI::ValidationError(names, error.what());
            }
            return true;
        };
        return app_.add_option(names, take_each, meaning)->type_name(kind)->take_all();
    }

    CLI::Option* text(Text names, Text kind, std::string& target, Text meaning) {
        return value(names, kind, meaning, [&target](Text typed) { target = typed; });
    }

    // An empty name, as from a variable that is not set, must not pass for none.
    CLI::Option* baseline(std::string& target) {
        return value("--baseline", "FILE.json", "An earlier run, which this one must match",
                     [&target](Text typed) {
                         if (typed.empty()) fail(WEIR_ERR_INVALID, "the file's name is empty");
                         target = typed;
                     });
    }

    CLI::Option* count(Text names, uint64_t& target, uint64_t least, uint64_t most, Text meaning) {
        return value(names, "N", meaning,
                     [&target, least, most](Text typed) { target = bounded(typed, least, most); });
    }

    CLI::Option* time(Text names, double& target, Text meaning) {
        return value(names, "TIME", meaning, [&target](Text typed) { target = parse_seconds(typed); });
    }

    CLI::Option* duration(double& target, Text meaning) {
        return value("-D,--duration", "TIME", meaning, [&target](Text typed) {
            target = parse_seconds(typed);
            if (target < 0.001) fail(WEIR_ERR_INVALID, "'{}' is too short: the least is 1ms", typed);
        });
    }

    CLI::Option* flag(Text names, bool& target, Text meaning) {
        return app_.add_flag_callback(
            names, [&target] { target = true; }, meaning);
    }

    // An option that stands for one of the library's settings, which checks the value.
    void setting(Text names, Text kind, Settings& settings, Text name, Text meaning) {
        value(names, kind, meaning,
              [&settings, name](Text typed) { settings.push_back(name + "=" + typed); });
    }

    void shared_settings(Settings& settings) {
        setting("--transport", "NAMES", settings, "TRANSPORTS", "Use only these of shmem,verbs,tcp");
        value("--set", "NAME=VALUE", "Any setting that `weir doctor` lists", [&settings](Text typed) {
            const size_t equals = typed.find('=');
            if (equals == std::string::npos) fail(WEIR_ERR_INVALID, "'{}' is not NAME=VALUE", typed);
            std::string name = CLI::detail::trim_copy(typed.substr(0, equals));
            for (char& c : name)
                c = c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
            settings.push_back(name.substr(name.starts_with("WEIR_") ? 5 : 0) + typed.substr(equals));
        });
    }

    void path_settings(Settings& settings) {
        shared_settings(settings);
        setting("-d,--ib-dev", "NAME", settings, "VERBS_DEVICE",
                "Only this verbs device, which must work (all)");
        setting("-i,--ib-port", "N", settings, "VERBS_PORT", "Only this port of it (all that are active)");
        setting("-x,--gid-index", "N", settings, "VERBS_GID_INDEX", "Its GID index (chosen for you)");
        setting("-S,--sl", "N", settings, "VERBS_SERVICE_LEVEL", "The service level (0)");
        value("--interface", "NAME", "Only tcp, and only over this interface or subnet",
              [&settings](Text typed) {
                  settings.insert(settings.end(), {"TCP_INTERFACE=" + typed, "TRANSPORTS=tcp"});
              });
    }

    static uint64_t bounded(Text typed, uint64_t least, uint64_t most) {
        const uint64_t number = parse_count(typed);
        if (number < least || number > most) {
            fail(WEIR_ERR_INVALID, "{} is out of range: give {} to {}", typed, least, most);
        }
        return number;
    }

private:
    CLI::App& app_;
};

// Case, hyphens and underscores don't matter, and perftest's ib_send_bw is send-bw.
uint32_t choose(Text typed, const std::vector<std::string>& names) {
    const auto plain = [](Text name) {
        std::string letters = lower_case(name);
        if (letters.starts_with("ib_")) letters.erase(0, 3);
        std::erase_if(letters, [](char c) { return c == '-' || c == '_' || c == ' '; });
        return letters;
    };
    for (uint32_t index = 0; index < names.size(); ++index) {
        if (plain(names[index]) == plain(typed)) return index;
    }
    fail(WEIR_ERR_INVALID, "'{}' is not one of {}", typed, join(names, ", "));
}

std::string version_line() { return fmt::format("weir {}", weir_version()); }

constexpr uint64_t most_iterations = 1'000'000'000'000;

void define(Command command, const ForeignFlag& flag, PerfOptions& options) {
    const auto meet = [&flag, &options](Text typed) {
        if (flag.harmless && typed == flag.harmless) return;
        const std::string name = split(flag.names, ',')[0];
        if (flag.fate == ForeignFlag::refused)
            throw CLI::ValidationError(fmt::format("{} cannot apply: {}", name, flag.reason));
        options.remarks.push_back(fmt::format("{} changes nothing: {}", name, flag.reason));
    };
    auto* option = flag.form == ForeignFlag::valued
                       ? command.value(flag.names, "", "", meet)
                       : command->add_flag_callback(flag.names, [meet] { meet(""); });
    option->group("");
}

void define_perftests_flags(Command command, PerfOptions& options) {
    Settings& settings = options.settings;
    command->option_defaults()->group("As in perftest");
    command.value("-c,--connection", "RC|XRC", "The kind of queue pair (RC)", [&](Text typed) {
        if (choose(typed, {"RC", "XRC"}) == 1) settings.emplace_back(xrc_setting);
        settings.emplace_back("TRANSPORTS=verbs");
    });
    command.setting("-m,--mtu", "BYTES", settings, "VERBS_MTU", "Lower the verbs MTU");
    command.setting("-L,--hop_limit", "N", settings, "VERBS_HOP_LIMIT", "Of routed packets (255)");
    command.value("-T,--tos,--tclass", "N", "The traffic class, which is four times the DSCP",
                  [&](Text typed) { settings.push_back(setting_for_traffic_class(typed)); });
    command.value("-u,--qp-timeout", "N", "The adapter tries again after 4 us times 2^N",
                  [&](Text typed) { settings.push_back(setting_for_timeout_exponent(typed)); });
    command->add_flag_callback(
        "-O,--dualport",
        [&] {
            options.dual_port = true;
            settings.emplace_back("MAX_RAILS=2");
        },
        "Use two rails");
    command.value("-A,--atomic_type", "TYPE", "FETCH_AND_ADD (the default) or CMP_AND_SWAP", [&](Text typed) {
        options.compare_swap = choose(typed, {"FETCH_AND_ADD", "CMP_AND_SWAP"}) == 1;
    });
    command
        .flag("--run_infinitely", options.endless, "Give a result each --duration (5 s) until interrupted")
        ->excludes("--json")
        ->excludes("--plot");
    command
        ->add_option("-w,--limit_bw", options.least_bandwidth, "Fail below this bandwidth, in the unit shown")
        ->type_name("N");
    command->add_option("-y,--limit_msgrate", options.least_million_messages, "Fail below this many Mmsg/s")
        ->type_name("N");
    command.value("--output", "FIGURE", "Print only bandwidth, message_rate or latency", [&](Text typed) {
        options.lone_figure = Figure{choose(typed, {std::begin(figure_names), std::end(figure_names)})};
    });
    command->add_flag_callback(
        "--out_json", [&] { options.perftest_json = "perftest_out.json"; },
        "Save the last result in perftest_out.json");
    command.text("--out_json_file", "FILE", options.perftest_json, "Save it in this file instead");
    command->add_flag("-F,--CPU-freq")->description("Accepted: no figure depends on the CPU's frequency");
    command->add_flag("-N,--noPeak")->description("Accepted: no peak is measured");
    command->set_version_flag("-V,--version", version_line());
    for (const ForeignFlag& flag : foreign_flags()) define(command, flag, options);
}

void define(Command command, PerfOptions& options) {
    std::vector<std::string> names;
    for (const Mode& mode : modes) names.emplace_back(mode.name);
    command.value("mode", "", join(names, ", "),
                  [&, names](Text typed) { options.mode = choose(typed, names); });
    auto* server =
        command.text("server", "", options.server, "HOST or HOST:PORT; without one, be the server");
    command.flag("--local", options.local, "Run both ends here, pinned to two cores")->excludes(server);
    command.value("--cpus", "A[,B]", "Pin this end to CPU A and, with --local, the other to B",
                  [&](Text typed) {
                      for (Text cpu : split(typed, ','))
                          options.cpus.push_back(Command::bounded(cpu, 0, CPU_SETSIZE - 1));
                  });
    command.count("-p,--port", options.port, 0, 65535, "The server's TCP port (18515); 0 picks one");
    command.text("--bind", "ADDRESS", options.bind, "Where the server listens (every IPv4 address)");
    command.time("--wait", options.wait_seconds, "How long the client looks for its server (5 s)");
    command.time("--timeout", options.timeout_seconds, "How long the other end may be silent (60 s)");
    command.path_settings(options.settings);
    command.value("-s,--size", "SIZES", "As in 64k, 8,4k or 8:1M (2 for latency, 64k for bandwidth)",
                  [&](Text typed) { options.sizes = parse_sizes(typed); });
    auto* all = command->add_flag_callback(
        "-a,--all", [&] { options.sizes = parse_sizes("2:8M"); }, "Every size from 2 to 8 MiB");
    command.count("-n,--iters", options.iterations, 1, most_iterations,
                  "For each size (1000; write-bw 5000)");
    auto* duration = command.duration(options.seconds, "Run each size for this long instead");
    if (!options.perftest_columns) {  // perftest lets these two win
        all->excludes("--size");
        duration->excludes("--iters");
    }
    command.value("--warmup", "N", "Iterations before each size that don't count (up to 0.1 s of them)",
                  [&](Text typed) { options.warmup = Command::bounded(typed, 0, most_iterations); });
    command.flag("-b,--bidirectional", options.bidirectional, "Stream both ways, and report the sum");
    command.count("-t,--tx-depth", options.send_depth, 1, 65536, "Operations in flight (128)");
    command.count("-r,--rx-depth", options.receive_depth, 1, 65536, "Receives kept posted (512)");
    command.flag("--verify", options.verify, "Check every byte of every operation, which takes time");
    command.flag("--report_gbits,--report-gbits", options.gigabits,
                 "Bandwidth in Gb/s (10^9 bits), not MiB/s");

    command.text("--plot", "FILE.svg", options.plot, "Draw the results against size");
    define_perftests_flags(command, options);
}

void define(Command command, SweepOptions& options) {
    command.value("pattern", "", "pairs (the default), incast or all-to-all", [&](Text typed) {
        options.pattern = Pattern{choose(typed, {std::begin(pattern_names), std::end(pattern_names)})};
    });
    auto* meet =
        command.text("--meet", "HOST:PORT", options.meet, "Where rank 0 listens, under mpirun or srun");
    command.count("--local", options.local, 2, 256, "Start this many ranks here instead")->excludes(meet);
    command.path_settings(options.settings);
    command.value("-s,--size", "SIZE", "Of the messages that measure bandwidth (1 MiB)",
                  [&](Text typed) { options.size = parse_size(typed); });
    command.duration(options.seconds, "Of each stream (50 ms for pairs, otherwise 1 s)");
    command.count("-n,--iters", options.iterations, 1, most_iterations,
                  "Round trips that measure latency (200)");
    command.count("--root", options.root, 0, UINT32_MAX, "The rank that an incast goes to (0)");
    command.count("--parallel", options.parallel, 1, UINT32_MAX,
                  "Pairs at a time (all; with --local, half the cores)");
    command->add_option("--threshold", options.threshold, "Slow is this many times worse than the median (2)")
        ->type_name("FACTOR");
    command.value("--floor", "RATE", "Slow is also below this, as in 80Gb/s (from the port's rate)",
                  [&](Text typed) { options.floor = parse_rate(typed); });
    command.baseline(options.baseline);
    command.time("--timeout", options.timeout_seconds, "How long to wait for a rank that is missing (60 s)");
    command.text("--html", "FILE.html", options.html, "Write a heat map");
}

void define(Command command, RunOptions& options) {
    command.flag("--dry-run", options.dry_run, "Print the command and run nothing, as --json does");
    command.shared_settings(options.settings);
    command->add_option("command", options.command, "The launcher, with its arguments")
        ->type_name("")
        ->required();
    command->positionals_at_end();
}

void define(Command command, PlanOptions& options) {
    command.count("-n,--ranks", options.ranks, 1, UINT32_MAX, "Processes in the job")->required();
    command.count("--ranks-per-node", options.ranks_per_node, 1, UINT32_MAX, "Processes on a node")
        ->required();
    command.count("--rails", options.rails, 1, 8, "Verbs ports on a node (1)");
    command.count("--max-queue-pairs", options.max_queue_pairs, 1, UINT32_MAX,
                  "What a node's adapters allow (as here, or 262144)");
    command.shared_settings(options.settings);
}

void define(Command command, StatOptions& options) {
    command
        .value("pid", "", "Processes of yours on this host (all that use weir)",
               [&](Text typed) { options.pids.push_back(Command::bounded(typed, 1, INT32_MAX)); })
        ->expected(1, -1)
        ->allow_extra_args();
    command
        .value("--merge", "FILE.json...", "Explain the reports of --json from several hosts instead",
               [&](Text typed) { options.reports.push_back(typed); })
        ->expected(1, -1)
        ->allow_extra_args()
        ->excludes("pid");
    command.flag("-a,--all", options.all, "Show each process whole, with more waits and every counter");
    command.flag("--prometheus", options.prometheus, "Print Prometheus's text format")
        ->excludes("--json")
        ->excludes("--merge");
}

void define(Command command, FabricOptions& options) {
    command.text("-d,--ib-dev", "NAME", options.device, "The adapter to start from (the first that is up)");
    command.count("-i,--ib-port", options.port, 1, 254, "Its port");
    command.time("--interval", options.interval_seconds, "How long to watch the error counters (2 s)");
    command.count("--threshold", options.threshold, 1, UINT32_MAX,
                  "Old physical errors that make a fault (100)");
    command.count("--flaps", options.flaps, 1, UINT32_MAX, "Old outages of a cable that make a fault (10)");
    command.baseline(options.baseline);
    command.text("--width", "WIDTH", options.width,
                 "What every cable should have, such as 4x (what most have)");
    command.text("--speed", "SPEED", options.speed,
                 "What every cable should have, such as HDR (what most have)");
    command.flag("-a,--all", options.all, "List the sound cables of a large subnet too");
    command
        .value("--dot", "[FILE]", "Draw the subnet for Graphviz", [&](Text typed) { options.dot = typed; })
        ->expected(0, 1);
}

// Leaves out CLI11's notes on which options exclude which.
struct PlainFormatter : CLI::Formatter {
    std::string make_option_opts(const CLI::Option* option) const override {
        return option->get_type_size() == 0 ? "" : " " + option->get_type_name();
    }
};

struct Options {
    PerfOptions perf;
    SweepOptions sweep;
    Settings doctor;
    RunOptions run;
    PlanOptions plan;
    StatOptions stat;
    FabricOptions fabric;
};

void define(CLI::App& app, Options& options) {
    app.footer(help::program.examples);
    app.set_version_flag("-V,--version", version_line());
    app.require_subcommand(0, 1);
    app.formatter(std::make_shared<PlainFormatter>());
    app.get_formatter()->column_width(32);
    define(Command(app, help::perf), options.perf);
    define(Command(app, help::sweep), options.sweep);
    Command(app, help::doctor).path_settings(options.doctor);
    define(Command(app, help::run), options.run);
    define(Command(app, help::plan), options.plan);
    define(Command(app, help::stat), options.stat);
    define(Command(app, help::fabric), options.fabric);
}

void dispatch(Text name, const Options& options, Report& report) {
    if (name == "perf") perf(options.perf, report);
    if (name == "sweep") sweep(options.sweep, report);
    if (name == "doctor") doctor(options.doctor, report);
    if (name == "run") run(options.run, report);
    if (name == "plan") plan(options.plan, report);
    if (name == "stat") stat(options.stat, report);
    if (name == "fabric") fabric(options.fabric, report);
}

// Through a link named as one of perftest's programs, this is that program: it measures one port of an
// adapter.
void stand_in_for_perftest(std::vector<char*>& arguments, PerfOptions& options) {
    static char subcommand[] = "perf";
    char* const name = arguments.empty() ? nullptr : basename(arguments[0]);
    if (!name || !std::string_view(name).starts_with("ib_")) return;
    arguments.insert(arguments.begin() + 1, {subcommand, name});
    options.perftest_columns = true;
    options.settings = {"TRANSPORTS=verbs", "MAX_RAILS=1"};
}

// perftest's getopt takes any beginning of a long option that only one has. Gives the mistake, if any.
std::string expand_abbreviations(const CLI::App& perf, std::vector<std::string>& words) {
    std::vector<std::string> names;
    for (const CLI::Option* option : perf.get_options())
        names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
    for (std::string& word : words) {
        if (word == "--") break;
        if (!word.starts_with("--")) continue;
        const std::string typed = word.substr(2, word.find('=') - 2);
        const std::vector<std::string> meant = long_options_meant(typed, names);
        if (meant.empty()) continue;
        const auto is_alias = [&](Text name) { return perf.get_option("--" + name)->check_lname(meant[0]); };
        if (!std::ranges::all_of(meant, is_alias))
            return fmt::format("--{} is ambiguous: it may be --{}", typed, join(meant, " or --"));
        word.replace(2, typed.size(), meant[0]);
    }
    return "";
}

int execute(std::vector<char*> arguments) {
    CLI::App app(help::program.summary, help::program.name);
    Options options;
    stand_in_for_perftest(arguments, options.perf);
    define(app, options);

    std::vector<std::string> words(arguments.begin() + !arguments.empty(), arguments.end());
    std::string mistake;
    if (options.perf.perftest_columns) mistake = expand_abbreviations(*app.get_subcommand("perf"), words);
    try {
        app.parse(std::vector<std::string>(words.rbegin(), words.rend()));  // CLI11 takes them from the back
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        if (mistake.empty()) mistake = error.what();
    }
    const CLI::App* chosen = app.get_subcommands().empty() ? nullptr : app.get_subcommands()[0];
    if (!chosen && mistake.empty()) {
        std::fputs(app.help().c_str(), stderr);
        return exit_usage;
    }

    // A mistake may stop the parser before it reaches --json.
    const auto end = std::find(arguments.begin(), arguments.end(), std::string_view("--"));
    const bool json = mistake.empty() ? chosen->count("--json") > 0
                                      : std::find(arguments.begin(), end, std::string_view("--json")) != end;
    const std::string name = chosen ? chosen->get_name() : "";
    Report report(name, json ? Report::Style::json : Report::Style::text);
    if (!mistake.empty()) {
        report.error(fmt::format("{} (see `weir {}--help`)", mistake, chosen ? name + " " : ""));
        report.finish();
        return exit_usage;
    }
    try {
        dispatch(name, options, report);
    } catch (const std::exception& error) {
        report.error(error.what());
    }
    return report.finish();
}

}  // namespace
}  // namespace weir::tool

int main(int argc, char** argv) try {
    return weir::tool::execute({argv, argv + argc});
} catch (const std::exception& error) {
    std::fprintf(stderr, "weir: %s\n", error.what());
    return weir::tool::exit_fault;
}
