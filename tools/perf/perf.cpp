// weir perf. Client and server meet by name over TCP; each then opens the worker to be measured, with the
// client's settings, and the client hands out one trial after another.
#include <algorithm>

#include "tools/adapter.hpp"
#include "tools/meeting.hpp"
#include "tools/perf/results.hpp"
#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr uint64_t protocol = 0x7765'6972'7065'0001;  // "weirpe", and a version
constexpr size_t settings_capacity = 512;

struct Request {
    uint64_t version = protocol;
    weir_address address;
    FixedText<64> host;
    FixedText<settings_capacity> settings;  // one on each line
};

struct Reply {
    weir_address address;
    FixedText<64> host;
    FixedText<512> refusal;
};

// A client chooses the path and the budgets, but no file, library or key of the server's.
bool client_may_set(std::string_view setting) {
    return setting.starts_with("TRANSPORTS=") || setting.starts_with("VERBS_") ||
           setting.starts_with("MAX_") || setting.starts_with("DSCP=") ||
           setting.starts_with("REGISTRATION_CACHE=");
}

Settings for_server(Settings settings) {
    std::erase_if(settings, [](const std::string& setting) { return !client_may_set(setting); });
    return settings;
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
    Trial trial{.operation = mode.operation,
                .latency = mode.latency,
                .bidirectional = options.bidirectional,
                .verify = options.verify,
                .send_depth = options.send_depth,
                .receive_depth = options.receive_depth};
    if (options.seconds > 0) {
        trial.duration = to_time(options.seconds);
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

// Serves one client. The server's own settings count for more than the client's.
Service serve(MeetingPoint& meeting, weir_peer client, const Request& request, const Settings& own) {
    Settings settings = for_server(split(request.settings.str(), '\n'));
    settings.insert(settings.end(), own.begin(), own.end());
    std::optional<Endpoint> endpoint;
    try {
        if (request.version != protocol)
            fail(WEIR_ERR_PROTOCOL, "client and server are different versions of weir");
        endpoint.emplace(without_fallback(settings));
    } catch (const Error& error) {
        meeting.send(client, Reply{.refusal = FixedText<512>(error.what())});
        throw;
    }
    const weir_peer peer = endpoint->add(request.address);
    meeting.send(client, Reply{.address = endpoint->address(), .host = FixedText<64>(host_name())});

    Service service{.client = request.host.str()};
    for (Trial trial; (trial = meeting.receive<Trial>(client)).size > 0; ++service.trials) {
        trial.validate();
        const Measurement result = Bench(*endpoint, peer, trial, Bench::follower).run();
        service.damaged |= result.damage_here || result.damage_there;
    }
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
        endpoint_.emplace(without_fallback(settings));
        return {.address = endpoint_->address(),
                .host = FixedText<64>(host_name()),
                .settings = FixedText<settings_capacity>(shared)};
    }

    void measure(MeetingPoint& meeting, weir_peer server, const std::string& here = "",
                 const std::string& there = "") {
        const auto reply = meeting.receive<Reply>(server);
        if (!reply.refusal.str().empty())
            fail(WEIR_ERR_UNSUPPORTED, "the server failed: {}", reply.refusal.str());
        const weir_peer peer = endpoint_->add(reply.address);
        Setup setup{.mode = modes[*options_.mode],
                    .trial = trials_[0],
                    .here = host_name() + here,
                    .there = reply.host.str() + there,
                    .gigabits = options_.gigabits};
        std::vector<Measurement> results;
        for (const Trial& trial : trials_) {
            const std::string doing = fmt::format("{} {}", setup.mode.name, show_bytes(trial.size));
            const auto watch = [&](double part) {
                stop_if_interrupted();
                show_progress(doing, (results.size() + part) / trials_.size());
            };
            watch(0);
            meeting.send(server, trial);
            results.push_back(Bench(*endpoint_, peer, trial, Bench::leader).run(watch));
            if (results.size() == 1) {
                setup.transport = endpoint_->transport_to(peer);
                report_setup(setup, report_);
            }
            report_measurement(setup, results.back(), report_);
        }
        meeting.send(server, Trial{});
        endpoint_.reset();
        if (picture_) picture_.write(plot(setup, results));
    }

private:
    const PerfOptions& options_;
    Report& report_;
    std::vector<Trial> trials_;
    OutputFile picture_;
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
    const Service service = serve(meeting, client, request, options.settings);
    report.line("Served {} for {}, which has the results.", counted(service.trials, "size"), service.client);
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
        serve(own, parent, own.receive<Request>(parent), settings);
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
    if (options.cpus.size() > (options.local ? 2 : 1)) {
        fail(WEIR_ERR_INVALID, "--cpus takes one CPU, or two with --local");
    }
    if (options.local) return be_both(options, report);
    if (!options.cpus.empty()) pin_to(options.cpus[0]);
    options.server.empty() ? be_server(options, report) : be_client(options, report);
}

}  // namespace weir::tool
