// weir perf. Client and server meet by name over TCP; each then opens the worker to be measured, with the
// client's settings, and the client hands out one trial after another.
#include <algorithm>

#include "tools/adapter.hpp"
#include "tools/json.hpp"
#include "tools/meeting.hpp"
#include "tools/perf/display.hpp"
#include "tools/perf/perftest_flags.hpp"
#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr uint64_t protocol = 0x7765'6972'7065'0002;  // "weirpe", and a version
constexpr size_t settings_capacity = 512;

struct Request {
    uint64_t version = protocol;
    weir_address address;
    FixedText<64> host;
    FixedText<settings_capacity> settings;  // one on each line
    Ports ports;
};

struct Reply {
    weir_address address;
    FixedText<64> host;
    FixedText<512> refusal;
    Ports ports;
};

// The client keeps its worker open until this comes, since closing would fail the server's last receives.
struct Farewell {
    uint64_t version = protocol;
};

// What the client has measured, for a server that shows it too.
struct Figures {
    uint64_t iterations;
    double seconds;
    double messages_per_second;
    Latency latency;
};

// A client chooses the path and the budgets, but no file, library or shared secret of the server's.
bool client_may_set(std::string_view setting) {
    return setting.starts_with("TRANSPORTS=") || setting.starts_with("VERBS_") ||
           setting.starts_with("MAX_") || setting.starts_with("DSCP=") ||
           setting.starts_with("REGISTRATION_CACHE=") || setting == xrc_setting;
}

Settings for_server(Settings settings) {
    std::erase_if(settings, [](const std::string& setting) { return !client_may_set(setting); });
    return settings;
}

// Opens the worker that is to be measured, and gives its rails.
Ports open_measured(std::optional<Endpoint>& endpoint, const Settings& settings) {
    const Json host = survey_devices(settings);
    // The library would do without XRC, and the figures would pass for XRC's.
    if (std::find(settings.begin(), settings.end(), xrc_setting) != settings.end()) {
        const std::optional<Adapter> adapter = chosen_adapter(host);
        if (adapter && !adapter->has_xrc)
            fail(WEIR_ERR_UNSUPPORTED, "{} has no XRC: use -c RC", adapter->name);
    }
    endpoint.emplace(without_fallback(settings));
    return Ports::of(host);
}

// Adds the port unless there is one, and the brackets that an IPv6 address needs.
std::string with_port(const std::string& host, uint64_t port) {
    const auto colons = std::count(host.begin(), host.end(), ':');
    if (host.starts_with('[') ? !host.ends_with(']') : colons == 1) return host;
    return colons > 1 && !host.starts_with('[') ? fmt::format("[{}]:{}", host, port)
                                                : fmt::format("{}:{}", host, port);
}

std::vector<Trial> trials_for(const PerfOptions& options) {
    if (!options.mode) fail(WEIR_ERR_INVALID, "name what to measure, as in `weir perf send-lat --local`");
    const Mode& mode = modes[*options.mode];
    require_figures_of(mode, options);
    Trial trial{.operation = mode.operation,
                .latency = mode.latency,
                .bidirectional = options.bidirectional,
                .verify = options.verify,
                .compare_swap = options.compare_swap,
                .send_depth = options.send_depth,
                .receive_depth = options.receive_depth};
    if (options.seconds > 0 || options.endless) {
        constexpr double usual_period = 5;
        trial.duration = to_time(options.seconds > 0 ? options.seconds : usual_period);
    } else {
        const bool write_bandwidth = mode.operation == Operation::write && !mode.latency;
        trial.iterations = options.iterations > 0 ? options.iterations : write_bandwidth ? 5000 : 1000;
    }
    const uint64_t usual_size = mode.operation == Operation::atomic ? 8 : mode.latency ? 2 : 65536;
    std::vector<Trial> trials;
    for (const uint64_t size : options.sizes.empty() ? std::vector{usual_size} : options.sizes) {
        trial.size = size;
        trial.validate();
        if (options.warmup) {
            trial.warmup_iterations = *options.warmup;
        } else {
            trial.warm_up_briefly();
        }
        trials.push_back(trial);
    }
    return trials;
}

struct Service {
    std::string client;
    uint64_t trials = 0;
    bool damaged = false;
};

// Serves one client. The server's own settings count for more than the client's. Given a report, it shows the
// client's figures there, as perftest's server does.
Service serve(MeetingPoint& meeting, weir_peer client, const Request& request, const PerfOptions& options,
              Report* report) {
    Settings settings = for_server(split(request.settings.str(), '\n'));
    settings.insert(settings.end(), options.settings.begin(), options.settings.end());
    std::optional<Endpoint> endpoint;
    Reply reply{.host = FixedText<64>(host_name())};
    try {
        if (request.version != protocol)
            fail(WEIR_ERR_PROTOCOL, "client and server are different versions of weir");
        reply.ports = open_measured(endpoint, settings);
        reply.address = endpoint->address();
    } catch (const Error& error) {
        meeting.send(client, Reply{.refusal = FixedText<512>(error.what())});
        throw;
    }
    const weir_peer peer = endpoint->add(request.address);
    meeting.send(client, reply);

    Service service{.client = request.host.str()};
    std::optional<Display> display;
    if (report) {
        display.emplace(Setup{.options = options,
                              .here = service.client,
                              .there = host_name(),
                              .ports_here = request.ports,
                              .ports_there = reply.ports},
                        *report);
    }
    const double patience = options.timeout_seconds;
    for (Trial trial; (trial = meeting.receive<Trial>(client, after(patience))).size > 0; ++service.trials) {
        trial.validate();
        const Measurement own = Bench(*endpoint, peer, trial, Bench::follower, to_time(patience)).run();
        service.damaged |= own.damage_here || own.damage_there;
        const std::string transport = endpoint->transport_to(peer);
        const auto figures = meeting.receive<Figures>(client, after(patience));
        if (!display) continue;
        Measurement result{trial.size, figures.iterations, figures.seconds, figures.messages_per_second};
        if (trial.latency) result.latency = figures.latency;
        display->show(trial, result, transport);
        if (options.endless && !report->is_fine()) return service;
    }
    meeting.send(client, Farewell{});
    if (display) display->finish();
    return service;
}

// Runs the trials against a server that has been given the request which open() returns.
class Client {
public:
    Client(const PerfOptions& options, Report& report)
        : options_(options), report_(report), trials_(trials_for(options)), picture_(options.plot) {}

    Request open(const Settings& settings) {
        const std::string shared = join(for_server(settings), "\n");
        if (shared.size() > settings_capacity) {
            fail(WEIR_ERR_LIMIT, "the settings take over {} bytes: put some in each end's environment",
                 settings_capacity);
        }
        ports_ = open_measured(endpoint_, settings);
        return {.address = endpoint_->address(),
                .host = FixedText<64>(host_name()),
                .settings = FixedText<settings_capacity>(shared),
                .ports = ports_};
    }

    void measure(MeetingPoint& meeting, weir_peer server, const std::string& here = "",
                 const std::string& there = "") {
        const auto reply = meeting.receive<Reply>(server, after(options_.timeout_seconds));
        if (!reply.refusal.str().empty())
            fail(WEIR_ERR_UNSUPPORTED, "the server failed: {}", reply.refusal.str());
        const weir_peer peer = endpoint_->add(reply.address);
        Display display({.options = options_,
                         .here = host_name() + here,
                         .there = reply.host.str() + there,
                         .ports_here = ports_,
                         .ports_there = reply.ports},
                        report_);
        std::vector<Measurement> results;
        do {
            results.clear();
            for (const Trial& trial : trials_) {
                meeting.send(server, trial);
                const Measurement result = lead(trial, peer, results.size());
                meeting.send(server, Figures{result.iterations, result.seconds, result.messages_per_second,
                                             result.latency.value_or(Latency{})});
                display.show(trial, result, endpoint_->transport_to(peer));
                results.push_back(result);
            }
            // A fault would otherwise be told only at an end that never comes.
        } while (options_.endless && report_.is_fine());
        meeting.send(server, Trial{});
        display.finish();
        meeting.receive<Farewell>(server, after(options_.timeout_seconds));
        endpoint_.reset();
        if (picture_) picture_.write(plot(display.setup(), results));
    }

private:
    Measurement lead(const Trial& trial, weir_peer peer, size_t done) {
        const std::string doing = fmt::format("{} {}", modes[*options_.mode].name, show_bytes(trial.size));
        const auto watch = [&](double part) {
            stop_if_interrupted();
            show_progress(doing, (done + part) / trials_.size());
        };
        watch(0);
        return Bench(*endpoint_, peer, trial, Bench::leader, to_time(options_.timeout_seconds)).run(watch);
    }

    const PerfOptions& options_;
    Report& report_;
    std::vector<Trial> trials_;
    OutputFile picture_;
    Ports ports_;
    std::optional<Endpoint> endpoint_;
};

void be_server(const PerfOptions& options, Report& report) {
    if (!options.plot.empty())
        fail(WEIR_ERR_INVALID, "--plot is the client's: name a server, or add --local");
    MeetingPoint meeting(options.settings, with_port(options.bind, options.port));
    remark(fmt::format("waiting for a client on port {}: run `weir perf {} {}:{}` there", meeting.port(),
                       modes[options.mode.value_or(0)].name, host_name(), meeting.port()));
    Request request;
    const weir_peer client = meeting.answer(request);
    const bool shows = options.perftest_columns || options.has_floor() || options.lone_figure ||
                       !options.perftest_json.empty();
    const Service service = serve(meeting, client, request, options, shows ? &report : nullptr);
    if (!shows)
        report.line("Served {} for {}, which has the results.", counted(service.trials, "size"),
                    service.client);
    if (service.damaged)
        report.problem("data was corrupted", "see the client's report for the message and the offset");
}

void be_client(const PerfOptions& options, Report& report) {
    Client client(options, report);
    MeetingPoint meeting(options.settings);
    const Request request = client.open(options.settings);
    client.measure(meeting,
                   meeting.call(with_port(options.server, options.port), request, options.wait_seconds));
}

// Here the server is a child, which calls its parent. It is forked before any device has pinned memory.
void be_both(const PerfOptions& options, Report& report) {
    const std::vector<int> cpus = options.cpus.empty() ? usable_cpus() : options.cpus;
    const int near = cpus[0], far = cpus[1 % cpus.size()];
    if (near == far) remark("both ends share one CPU, so the results will be poor");
    const Settings settings = on_loopback(options.settings);
    Client client(options, report);
    pin_to(far);  // a bad number fails here, and the child starts where it belongs
    pin_to(near);
    MeetingPoint meeting(settings, "127.0.0.1:0");
    Child server([&, name = with_port("127.0.0.1", meeting.port())] {
        pin_to(far);
        MeetingPoint own(settings);
        const weir_peer parent = own.call(name, protocol, options.wait_seconds);
        serve(own, parent, own.receive<Request>(parent),
              {.timeout_seconds = options.timeout_seconds, .settings = settings}, nullptr);
    });
    uint64_t version = 0;
    const weir_peer child = meeting.answer(version, after(60));
    meeting.send(child, client.open(settings));
    client.measure(meeting, child, fmt::format(" (CPU {})", near), fmt::format(" (CPU {})", far));
    server.wait();
}

}  // namespace

void perf(const PerfOptions& options, Report& report) {
    begin_results(report);
    catch_interrupts();
    for (const std::string& text : options.remarks) remark(text);
    const OutputFile early(options.perftest_json);  // so that no earlier result passes for this run's
    if (options.cpus.size() > (options.local ? 2 : 1)) {
        fail(WEIR_ERR_INVALID, "--cpus takes one CPU, or two with --local");
    }
    if (options.local) return be_both(options, report);
    if (!options.cpus.empty()) pin_to(options.cpus[0]);
    options.server.empty() ? be_server(options, report) : be_client(options, report);
}

}  // namespace weir::tool
