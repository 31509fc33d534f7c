#include "support/stream/endpoint.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "support/per_process.hpp"

namespace weir::stream {
namespace {

constexpr Time stranger_time = 5 * second;
constexpr Time rest_time = 50 * millisecond;
constexpr Time lingering_period = millisecond;
constexpr int callers_per_turn = 32;
constexpr int backlog = 1 << 16;  // the kernel lowers it to net.core.somaxconn

struct Endpoints {
    std::atomic<int64_t> count = 0;
};

// Callers hold descriptors too, so a transport's endpoints in one process share a number of them.
size_t shared_out(int64_t in_all) { return in_all / std::max<int64_t>(per_process<Endpoints>().count, 1); }

int open_placeholder() { return eventfd(0, EFD_CLOEXEC); }

}  // namespace

uint32_t affordable_links(uint64_t wanted, bool takes_all) {
    return std::min(wanted,
                    std::max<uint64_t>(descriptors_for_links(descriptor_limit()) / (takes_all ? 1 : 2), 2));
}

Descriptor listening(Descriptor bound) {
    if (listen(bound.get(), backlog) != 0) fail_errno("listening on a socket");
    return bound;
}

Endpoint::Endpoint(const char* name, const weir_host& host, const weir_core& core, uint32_t max_links,
                   bool takes_all)
    : name_(name),
      host_(host),
      core_(core),
      max_links_(affordable_links(max_links, takes_all)),
      descriptor_limit_(descriptor_limit()),
      drain_time_(host.number(&host, "CONNECT_TIMEOUT") * millisecond) {
    keep_spare_descriptor();
    if (max_links_ < max_links) {
        const std::string line =
            fmt::format("{}: `ulimit -n` is {}, which allows {} of WEIR_MAX_CONNECTIONS={}", name_,
                        descriptor_limit(), max_links_, max_links);
        host_.log(&host_, WEIR_LOG_INFO, line.c_str());
    }
    ++per_process<Endpoints>().count;
}

Endpoint::~Endpoint() {
    drop_links();
    --per_process<Endpoints>().count;
}

size_t Endpoint::max_strangers() const {
    return std::clamp<size_t>(std::min<size_t>(descriptor_limit_ / 32, shared_out(descriptor_limit_ / 8)), 4,
                              64);
}

size_t Endpoint::max_requests() const {
    return std::clamp<size_t>(shared_out(descriptor_limit_ / 16), 2, 16);
}

// All let go of their descriptors before any is waited for.
void Endpoint::drop_links() {
    for (auto* links : {&strangers_, &known_, &notices_}) {
        for (Link& link : *links) link.release();
    }
    for (auto* links : {&strangers_, &known_, &notices_}) {
        while (Link* link = links->pop_front()) {
            while (!link->is_out_of_reach())
                std::this_thread::sleep_for(std::chrono::nanoseconds(lingering_period));
            delete link;
        }
    }
}

void Endpoint::serve(Descriptor listening) {
    Listener& listener = listeners_.emplace_back(std::move(listening), *this);
    listener.watch.set(listener.socket.get(), EPOLLIN);
}

weir_link* Endpoint::dial(std::unique_ptr<Link> owned, const weir_dial& dial, weir_owner* owner,
                          bool is_cold) {
    Link& link = *owned.release();
    known_.push_back(link);
    link.owner_ = owner;
    link.stage_ = Link::Stage::connecting;
    link.greeting_ = Greeting::make(Greeting::Kind::hello, dial.hello, dial.hello_length);
    link.greeting_.is_cold = is_cold;
    link.dial_began_ = now();
    link.dial_timeout_ = dial.timeout_ms * millisecond;
    link.attempt([&] { link.follow_connect(); });
    if (link.stage_ == Link::Stage::connecting) set_deadline(link, link.dial_began_ + link.dial_timeout_ / 2);
    return &link;
}

// While the core has enough requests to think about, the rest wait in the kernel and cost no descriptor.
void Endpoint::ready(uint32_t) {
    if (request_count_ >= max_requests()) return pause();
    const uint64_t stalls_before = accept_stalls_;
    try {
        for (const Listener& listener : listeners_) {
            for (int turn = 0; turn < callers_per_turn && request_count_ < max_requests(); ++turn) {
                if (!take_caller(listener)) break;
            }
            if (accept_stalls_ != stalls_before) return;
        }
    } catch (const std::exception&) {
        ++strangers_dropped_;  // for want of memory; an honest caller dials again
    }
}

bool Endpoint::take_caller(const Listener& listener) {
    if (!spare_) spare_ = Descriptor::attempt(open_placeholder);
    const auto take = [&] {
        return accept4(listener.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    };
    Descriptor socket = Descriptor::attempt(take);
    if (!socket && (errno == EMFILE || errno == ENFILE) && free_a_descriptor()) {
        socket = Descriptor::attempt(take);
    }
    if (!socket) {
        if (errno != EAGAIN && errno != ECONNABORTED) rest(errno);
        return false;
    }

    Link* link = admit(std::move(socket)).release();
    if (!link) {
        ++strangers_dropped_;
        return true;
    }
    strangers_.push_back(*link);
    ++stranger_count_;
    link->deadline_ = now() + stranger_time;
    hear_stranger(*link);
    if (stranger_count_ > max_strangers()) hear_stranger(strangers_.front());  // its last chance
    if (stranger_count_ > max_strangers()) drop_stranger(strangers_.front());
    if (!strangers_.empty()) wake_at(strangers_.front().deadline_);
    return true;
}

// With the spare gone, accept() fails until the core has evicted a link. So idle links make way for callers.
bool Endpoint::free_a_descriptor() {
    if (spare_) {
        spare_ = {};
    } else if (!strangers_.empty()) {
        drop_stranger(strangers_.front());
    } else {
        return false;
    }
    return true;
}

void Endpoint::keep_spare_descriptor() {
    if (!spare_) spare_ = Descriptor::open("making room for a connection", open_placeholder);
}

// The listener stays readable, so to go on watching it would be to spin.
void Endpoint::rest(int error) {
    pause();
    core_.wake_at(&core_, now() + rest_time);
    ++accept_stalls_;
    if (error == EMFILE || error == ENFILE) core_.out_of_descriptors(&core_);
    if (std::exchange(warned_, true)) return;
    const std::string cause =
        error == EMFILE ? fmt::format("out of descriptors; raise `ulimit -n` from {}", descriptor_limit())
                        : describe_errno(error);
    host_.log(&host_, WEIR_LOG_WARNING,
              fmt::format("{}: new connections must wait: {}", name_, cause).c_str());
}

void Endpoint::pause() {
    for (Listener& listener : listeners_) listener.watch.clear();
}

void Endpoint::resume() noexcept {
    try {
        for (Listener& listener : listeners_) listener.watch.set(listener.socket.get(), EPOLLIN);
    } catch (const std::exception&) {
        core_.wake_at(&core_, now() + rest_time);
    }
}

// False while the link is still a stranger.
bool Endpoint::hear_stranger(Link& link) {
    link.attempt([&] { link.hear_hello(); });
    if (link.stage_ == Link::Stage::stranger) return false;
    if (link.stage_ != Link::Stage::requested) {
        drop_stranger(link);
        return true;
    }
    if (link.greeting_.is_cold) return hear_cold_request(link), true;
    strangers_.remove(link);
    --stranger_count_;
    pass_on(link.socket_, link.greeting_) ? delete &link : report_request(link);
    return true;
}

void Endpoint::adopt(Descriptor socket, const Greeting& hello) {
    Link& link = *admit(std::move(socket)).release();
    link.greeting_ = hello;
    link.stage_ = Link::Stage::requested;
    report_request(link);
}

void Endpoint::report_request(Link& link) {
    known_.push_back(link);
    ++request_count_;
    core_.requested(&core_, &link, link.greeting_.body.data(), link.greeting_.length);
}

void Endpoint::hear_cold_request(Link& stranger) {
    Link* link = nullptr;
    stranger.attempt([&] { link = admit_cold(std::move(stranger.socket_)).release(); });
    if (!link) return drop_stranger(stranger);
    const Greeting hello = stranger.greeting_;
    --stranger_count_;
    delete &stranger;
    link->stage_ = Link::Stage::requested;
    known_.push_back(*link);
    ++request_count_;
    core_.requested_cold(&core_, link, hello.body.data(), hello.length);
}

void Endpoint::drop_stranger(Link& link) {
    --stranger_count_;
    ++strangers_dropped_;
    link.release();
    delete &link;
}

void Endpoint::settle_request() {
    --request_count_;
    resume();
}

void Endpoint::set_deadline(Link& link, Time time) {
    link.deadline_ = time;
    wake_at(time);
}

void Endpoint::wake_at(Time deadline) {
    first_deadline_ = std::min(first_deadline_, deadline);
    if (deadline != never) core_.wake_at(&core_, deadline);
}

void Endpoint::tick(uint64_t time) {
    resume();
    if (time < first_deadline_) return wake_at(first_deadline_);
    first_deadline_ = never;
    Time next = never;
    for (auto* links : {&strangers_, &known_}) {
        for (Link& link : *links) {
            if (link.deadline_ > time) {
                next = std::min(next, link.deadline_);
            } else if (links == &strangers_) {
                if (!hear_stranger(link))
                    drop_stranger(link);  // its hello may have come while we were stopped
            } else {
                link.attempt([&] { link.expire(); });
            }
        }
    }
    wake_at(next);
}

// A broken() that was due is not, now that the core has closed the link.
void Endpoint::linger(Link& link) {
    notices_.remove(link);
    known_.push_back(link);
    set_deadline(link, now() + lingering_period);
}

void Endpoint::post_notice(Link& link) {
    known_.remove(link);
    notices_.push_back(link);
}

void Endpoint::deliver_notices() {
    while (Link* link = notices_.pop_front()) {
        weir_owner* owner = link->owner_;
        if (link->stage_ == Link::Stage::closed) {
            delete link;
            core_.closed(owner);
        } else {
            link->stage_ = Link::Stage::stopped;
            known_.push_back(*link);
            core_.broken(owner, link->failure_, link->reason_.text);
        }
    }
}

void Endpoint::report_counters(weir_sink& sink) const {
    sink.number(&sink, "strangers.used", stranger_count_);
    sink.number(&sink, "strangers.limit", max_strangers());
    sink.number(&sink, "strangers.dropped", strangers_dropped_);
    sink.number(&sink, "accept_stalls", accept_stalls_);
}

}  // namespace weir::stream
