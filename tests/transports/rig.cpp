#include "tests/transports/rig.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstring>

#include "support/stream/greeting.hpp"

bool weir_owner::try_send(const std::string& frame) const {
    void* room = transport->reserve(link, frame.size());
    if (!room) return false;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(room) % 8, 0U);
    frame.copy(static_cast<char*>(room), frame.size());
    transport->commit(link, frame.size());
    return true;
}

void weir_owner::send(const std::string& frame) const { EXPECT_TRUE(try_send(frame)); }

bool weir_owner::try_send_bulk(const std::string& header, const std::string& payload, uint64_t flags) {
    const weir_bulk bulk{sizeof bulk,    header.data(), header.size(), payload.data(),
                         payload.size(), flags,         this};
    int copied = 0;
    if (transport->send_bulk(link, &bulk, &copied) != WEIR_OK) return false;
    transfers_pending += !copied;
    return true;
}

namespace weir::test {
namespace {

const weir_transport* load(const std::string& name) {
    const char* build = std::getenv("WEIRTEST_BUILD");
    const std::string path = fmt::format("{0}/{1}/libweir-{1}.so", build ? build : "build", name);
    static std::map<std::string, void*> modules;  // a child that has changed user may not reach the file
    void*& module = modules[name];
    if (!module) module = dlopen(path.c_str(), RTLD_NOW);
    if (!module) fail(WEIR_ERR_NOT_FOUND, "{}", dlerror());
    return reinterpret_cast<decltype(&weir_transport_v1)>(dlsym(module, "weir_transport_v1"))();
}

struct Numbers : weir_sink {
    Numbers() : weir_sink{sizeof(weir_sink)} {
        number = [](weir_sink* sink, const char* name, uint64_t value) {
            static_cast<Numbers*>(sink)->values[name] = value;
        };
    }
    std::map<std::string, uint64_t> values;
};

void record_upcalls(weir_core& core) {
    core.connected = [](End* end, const void* reply, size_t length) {
        end->connected = true;
        end->text.assign(static_cast<const char*>(reply), length);
    };
    core.refused = [](End* end, const void* reply, size_t length) {
        end->refused = true;
        end->text.assign(static_cast<const char*>(reply), length);
    };
    core.broken = [](End* end, weir_status status, const char* why) {
        EXPECT_FALSE(end->broken || end->closed);
        end->broken = status;
        end->text = why;
    };
    core.closed = [](End* end) { EXPECT_FALSE(std::exchange(end->closed, true)); };
    core.received = [](End* end, const void* data, size_t length, size_t bulk) {
        EXPECT_FALSE(end->landing_left > 0 || end->broken || end->closed);
        end->frames.emplace_back(static_cast<const char*>(data), length);
        if (!end->drops_payloads) end->frames.back().resize(length + bulk);
        end->landing_left = bulk;
    };
    core.landing = [](End* end, size_t* room) -> void* {
        *room = std::min(end->landing_left, end->landing_step);
        return end->drops_payloads ? nullptr : &*(end->frames.back().end() - end->landing_left);
    };
    core.landed = [](End* end, size_t length) {
        EXPECT_LE(length, std::min(end->landing_left, end->landing_step));
        end->landing_left -= length;
    };
    core.done = [](End* end, void* token) {
        EXPECT_EQ(token, end);
        EXPECT_GT(end->transfers_pending--, 0U);
    };
}

}  // namespace

Node::Node(const std::string& name, Options options)
    : weir_host{sizeof(weir_host)},
      weir_core{sizeof(weir_core)},
      transport(load(name)),
      options_(std::move(options)),
      epoll_(open_epoll()) {
    if (getrandom(&incarnation, sizeof incarnation, 0) < 0) fail_errno("choosing an incarnation");
    options_.numbers.insert({{"CONNECT_TIMEOUT", 60'000},
                             {"PEER_TIMEOUT", 30'000},
                             {"DSCP", -1},
                             {"MAX_COLD_PEERS", 2},
                             {"MAX_RAILS", 8},
                             {"MAX_CONNECTIONS", options_.max_links}});

    static constexpr auto self = [](const auto* base) -> Node& {
        return *const_cast<Node*>(static_cast<const Node*>(base));
    };
    number = [](const weir_host* host, const char* setting) {
        return self(host).options_.numbers.at(setting);
    };
    text = [](const weir_host* host, const char* name) {
        return std::string_view(name) == "TCP_INTERFACE" ? self(host).options_.interface.c_str() : "";
    };
    is_set = [](const weir_host*, const char*) { return 1; };
    log = [](const weir_host* host, weir_log_level, const char* line) { self(host).logged += line; };
    watch = [](const weir_core* core, int descriptor, uint32_t events, weir_watcher* watcher) {
        Node& node = self(core);
        const int operation = events == 0                           ? EPOLL_CTL_DEL
                              : node.watchers_.contains(descriptor) ? EPOLL_CTL_MOD
                                                                    : EPOLL_CTL_ADD;
        epoll_event event{events, {.fd = descriptor}};
        EXPECT_EQ(epoll_ctl(node.epoll_.get(), operation, descriptor, &event), 0);
        node.watchers_[descriptor] = watcher;
        if (events == 0) node.watchers_.erase(descriptor);
        return WEIR_OK;
    };
    wake_at = [](const weir_core* core, uint64_t time) {
        self(core).wake_time_ = std::min(self(core).wake_time_, time);
    };
    prefetch = [](const weir_owner*) {};
    out_of_descriptors = [](const weir_core* core) { ++self(core).shortages; };
    requested = [](const weir_core* core, weir_link* link, const void* hello, size_t length) {
        EXPECT_EQ(std::string(static_cast<const char*>(hello), length), "hello");
        self(core).requests.push_back(link);
    };
    record_upcalls(*this);

    info.max_links = options_.max_links;
    const weir_endpoint_options wanted{sizeof wanted, this, incarnation, options_.listen, 0, WEIR_MAX_PART};
    weir_status status = transport->domain_open(this, &domain_, &reason);
    if (status == WEIR_OK) status = transport->endpoint_open(domain_, &wanted, &info, &endpoint, &reason);
    if (status != WEIR_OK) throw Error(status, reason.text);
}

Node::~Node() {
    transport->endpoint_close(endpoint);
    transport->domain_close(domain_);
    EXPECT_TRUE(watchers_.empty());
}

End& Node::dial(uint64_t sought, const weir_part& part) {
    End& end = ends.emplace_back(End{transport});
    const weir_dial request{
        sizeof request, sought, part, "hello", 5, static_cast<uint64_t>(options_.numbers["CONNECT_TIMEOUT"])};
    const weir_status status = transport->connect(endpoint, &request, &end, &end.link, &reason);
    if (status != WEIR_OK) broken(&end, status, reason.text);
    return end;
}

weir_status Node::accept() {
    End& end = ends.emplace_back(End{transport, requests.front()});
    const weir_status status = transport->accept(end.link, &end, "welcome", 7, &reason);
    status == WEIR_OK ? requests.pop_front() : ends.pop_back();
    return status;
}

int Node::look(int timeout_ms) {
    std::array<epoll_event, 16> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
    for (int i = 0; i < count; ++i) {
        const int descriptor = events[i].data.fd;
        if (watchers_.contains(descriptor))
            watchers_[descriptor]->ready(watchers_[descriptor], events[i].events);
    }
    if (now() >= wake_time_) {
        wake_time_ = never;
        transport->tick(endpoint, now());
    }
    return count;
}

void Node::step() {
    transport->poll(endpoint);
    look(0);
}

bool Node::sleep(int timeout_ms) {
    const bool woken = transport->arm(endpoint) == WEIR_AGAIN || look(timeout_ms) > 0;
    transport->poll(endpoint);
    return woken;
}

uint64_t Node::counter(const std::string& name) const {
    Numbers numbers;
    transport->counters(endpoint, &numbers);
    return numbers.values.at(name);
}

std::map<std::string, uint64_t> Node::plan(uint64_t peers) const {
    Numbers numbers;
    transport->plan(this, peers, 1, &numbers);
    return numbers.values;
}

void drive(std::initializer_list<Node*> nodes, const std::function<bool()>& done) {
    for (const Time deadline = now() + patience_ms * millisecond; !done();) {
        if (now() > deadline) fail(WEIR_ERR_TIMEOUT, "what the test waited for never happened");
        for (Node* node : nodes) node->step();
    }
}

Ends join(Node& dialler, Node& acceptor) {
    End& near = dialler.dial(acceptor);
    drive({&dialler, &acceptor}, [&] { return !acceptor.requests.empty() || near.broken; });
    if (near.broken || acceptor.accept() != WEIR_OK)
        fail(WEIR_ERR_UNREACHABLE, "{}{}", near.text, acceptor.reason.text);
    End& far = acceptor.ends.back();
    drive({&dialler, &acceptor}, [&] { return near.connected; });
    near.send("open");
    drive({&dialler, &acceptor}, [&] { return !far.frames.empty(); });
    far.frames.clear();
    return {near, far};
}

Descriptor call(const Node& node) {
    sockaddr_un local{AF_UNIX};
    const char* end = fmt::format_to(local.sun_path + 1, "weir-{:016x}", node.incarnation);
    const sockaddr_in loopback{AF_INET, htons(node.info.port), {htonl(INADDR_LOOPBACK)}};
    const bool tcp = node.info.port != 0;
    const auto* address =
        tcp ? reinterpret_cast<const sockaddr*>(&loopback) : reinterpret_cast<sockaddr*>(&local);
    Descriptor caller =
        Descriptor::open("creating a socket", [&] { return socket(address->sa_family, SOCK_STREAM, 0); });
    if (connect(caller.get(), address, tcp ? sizeof loopback : end - reinterpret_cast<char*>(&local)) != 0) {
        fail_errno("calling a node");
    }
    return caller;
}

void say_hello(const Descriptor& socket) {
    const auto hello = stream::Greeting::make(stream::Greeting::Kind::hello, "hello", 5);
    send(socket.get(), &hello, sizeof hello, MSG_NOSIGNAL);
}

bool has_ended(const Descriptor& socket) {
    pollfd state{socket.get(), POLLRDHUP};
    return poll(&state, 1, 0) > 0;
}

std::string pattern(size_t length, unsigned seed) {
    std::string bytes(length, '\0');
    for (size_t i = 0; i < length; ++i) bytes[i] = static_cast<char>((i + seed) * 2654435761U >> 13);
    return bytes;
}

size_t open_descriptors() {
    size_t count = 0;
    for (int descriptor = 0; descriptor < 1024; ++descriptor) count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

void in_child(const std::function<void()>& body) {
    std::fflush(stdout);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
        EXPECT_NO_THROW(body());
        std::fflush(stdout);
        _exit(testing::Test::HasFailure());
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

void in_network(const std::string& setup, const std::function<void()>& body) {
    if (std::system("unshare --net true 2>/dev/null") != 0) GTEST_SKIP() << "a network namespace needs root";
    in_child([&] {
        ASSERT_EQ(unshare(CLONE_NEWNET), 0);
        ASSERT_EQ(std::system(("set -e; ip link set lo up; " + setup).c_str()), 0);
        body();
    });
}

void refuse_system_call(std::vector<sock_filter> rules, int error) {
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<uint32_t>(error)));
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog filter{static_cast<uint16_t>(rules.size()), rules.data()};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) fail_errno("installing a seccomp filter");
}

bool mentions(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

}  // namespace weir::test
