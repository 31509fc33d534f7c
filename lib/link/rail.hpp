// One worker's use of one transport: its endpoint, its links, and who waits for a link.
#pragma once

#include <deque>

#include "lib/base/pool.hpp"
#include "lib/base/wire.hpp"
#include "lib/link/driver.hpp"
#include "support/clock.hpp"

namespace weir {

class Worker;
struct Link;
struct Peer;

// Its base is the table of upcalls that the transport holds.
struct Rail : weir_core {
    struct Request {
        weir_link* carrier;
        wire::Hello hello;
        bool whole;  // it had a hello's length
    };

    struct Counters {
        uint64_t messages_sent, messages_received, bytes_sent, bytes_received;
        uint64_t rma_operations, rma_bytes, rdma_bytes, connects, evictions;
    };

    Rail(Worker& worker, Driver& driver, uint8_t index, const char* listen);
    Rail(const Rail&) = delete;
    Rail& operator=(const Rail&) = delete;
    ~Rail() { transport.endpoint_close(endpoint); }

    Worker& worker;
    Driver& driver;
    const weir_transport transport;
    const uint8_t index;
    weir_endpoint* endpoint = nullptr;
    weir_endpoint_info info{};
    Counters counters{};
    Time tick_due = never;

    Gauge connections;
    List<Link> links;
    size_t unanswered = 0;
    List<Peer> dialers;
    std::deque<Request> arrivals;  // not yet looked at
    std::deque<Request> lobby;     // admitted as soon as there is a slot
    Time starved_until = 0;        // the transport ran out of something below `connections.limit`
    size_t hunger = 0;             // links to evict at once while it is starved
    bool dialers_turn = false;
    bool warned_of_fall = false;
    bool warned_of_limit = false;
};

}  // namespace weir
