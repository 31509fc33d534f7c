// A small stand-in for the core, which drives a transport through transport.h and records its upcalls.
#pragma once

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <weir/transport.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/clock.hpp"
#include "support/descriptor.hpp"

// The core's side of a link.
struct weir_owner {
    void send(const std::string& frame) const;  // there must be room
    bool try_send(const std::string& frame) const;
    bool try_send_bulk(const std::string& header, const std::string& payload, uint64_t flags = 0);
    void close(bool graceful) const { transport->close(link, graceful); }

    const weir_transport* transport = nullptr;
    weir_link* link = nullptr;
    bool connected = false;
    bool refused = false;
    bool closed = false;
    std::optional<weir_status> broken;
    std::string text;                // the peer's greeting, or why the link broke
    std::deque<std::string> frames;  // a bulk frame is its header and then its payload
    size_t landing_left = 0;
    size_t landing_step = SIZE_MAX;
    bool drops_payloads = false;
    size_t transfers_pending = 0;
};

namespace weir::test {

using End = weir_owner;

struct Options {
    std::map<std::string, int64_t> numbers;
    std::string interface = "lo";
    const char* listen = nullptr;
    uint32_t max_links = 128;
};

class Node : weir_host, weir_core {
public:
    explicit Node(const std::string& transport, Options options = {});  // throws Error
    Node(const Node&) = delete;
    ~Node();

    End& dial(const Node& peer) { return dial(peer.incarnation, peer.info.part); }
    End& dial(uint64_t sought, const weir_part& part);  // a failure at once is recorded as broken
    weir_status accept();                               // the oldest request, as ends.back()
    void step();
    // Like a worker's wait. False if nothing woke it in time.
    bool sleep(int timeout_ms);
    uint64_t counter(const std::string& name) const;
    std::map<std::string, uint64_t> plan(uint64_t peers) const;

    const weir_transport* transport;
    weir_endpoint* endpoint = nullptr;
    uint64_t incarnation;
    weir_endpoint_info info{sizeof info};
    std::deque<weir_link*> requests;
    std::deque<End> ends;
    std::string logged;
    int shortages = 0;  // of descriptors
    weir_reason reason{};

private:
    int look(int timeout_ms);

    Options options_;
    Descriptor epoll_;
    std::map<int, weir_watcher*> watchers_;
    Time wake_time_ = never;
    weir_domain* domain_ = nullptr;
};

inline constexpr int patience_ms = 30'000;

// Steps the nodes until `done`, and throws when patience runs out.
void drive(std::initializer_list<Node*> nodes, const std::function<bool()>& done);

// Dials and accepts; gives the dialler's end and the acceptor's.
struct Ends {
    End& near;
    End& far;
};
Ends join(Node& dialler, Node& acceptor);

// A bare socket, connected to the node's listener.
Descriptor call(const Node& node);
void say_hello(const Descriptor& socket);
bool has_ended(const Descriptor& socket);

std::string pattern(size_t length, unsigned seed = 0);
size_t open_descriptors();

// Runs `body` in a forked child, where it may lower limits or change user. A failure there fails the test.
void in_child(const std::function<void()>& body);
// Runs `body` in a private network, once `setup` has built it. Loopback is up, and has IPv6.
void in_network(const std::string& setup, const std::function<void()>& body);
// For good, so use it in a child. A call fails with `error` if it runs off the end of `rules`, and is allowed
// if it jumps one step further.
void refuse_system_call(std::vector<sock_filter> rules, int error);

bool mentions(const std::string& text, const char* words);

}  // namespace weir::test
