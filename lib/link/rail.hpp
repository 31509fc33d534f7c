// One worker's use of one transport: its endpoint, its links, and who waits for a link.
//
// Where a transport has cold links, those have a rail of their own beside that of the connections, with the
// same endpoint and index. Every caller then waits on the cold one, and nobody waits for a connection.
//
// A port is an adapter's, or an interface. A transport has one rail for all of its ports, or else one for
// each.
#pragma once

#include <list>

#include "lib/base/address.hpp"
#include "lib/base/pool.hpp"
#include "lib/link/descriptor_share.hpp"
#include "lib/link/driver.hpp"
#include "lib/link/greeting.hpp"
#include "lib/link/watches.hpp"

namespace weir {

class Link;
class LinkEvents;
class Links;
struct Dialing;

inline size_t excess(size_t amount, size_t over) { return amount - std::min(amount, over); }

// Something that waits its turn to dial.
struct Caller : Hook<> {
    // After so many, a dial is left to run its course.
    static constexpr uint8_t most_silences = 8;

    uint8_t silences = 0;  // its dials in a row that had no answer
    bool is_probe = false;
};

// Another worker's dial.
struct Request {
    weir_link* carrier;
    wire::Hello hello;
    bool whole;  // it had a hello's length
};

// The upcalls that bring data. They go straight to the layers above.
struct Inlets {
    decltype(weir_core::received) received;
    decltype(weir_core::landing) landing;
    decltype(weir_core::landed) landed;
    decltype(weir_core::done) done;
    decltype(weir_core::prefetch) prefetch = nullptr;
};

// Its base is the table of upcalls that the transport holds.
class Rail : weir_core {
public:
    struct Counters {
        uint64_t messages_sent, messages_received, bytes_sent, bytes_received;
        uint64_t rma_operations, rma_bytes, rdma_bytes, fetched_bytes, deposited_bytes, connects, evictions,
            promotions;
    };
    // What has gone through one port. Messages count where their frames went.
    struct PortCounters {
        uint64_t links, connects, breaks, bytes_sent, bytes_received, striped_bytes;
    };
    struct Wiring {
        Links& links;
        Watches& watches;
        Inlets inlets;
        uint64_t incarnation;
        uint32_t max_links;
        uint32_t max_cold_links;
        uint64_t listen_flags;
    };

    Rail(const Wiring& wiring, Driver& driver, uint8_t index, const char* listen, size_t part_room,
         bool is_advertised);
    Rail(const Rail&) = delete;
    Rail& operator=(const Rail&) = delete;
    ~Rail();

    const std::string& name() const { return driver.name(); }
    const weir_endpoint_info& info() const { return info_; }
    bool carries_data() const { return driver.carries_data(); }
    // The way to a peer can fail and come back.
    bool is_routed() const { return info_.flags & (WEIR_ENDPOINT_ROUTED | WEIR_ENDPOINT_SILENT_DEAD); }
    // No kernel answers a dial, so a stopped worker, an ended one and a cut path all look alike.
    bool is_silent() const { return info_.flags & WEIR_ENDPOINT_SILENT_DEAD; }
    // The kernel of the peer's host answers a dial, unless something on the way does.
    bool reaches_kernels() const { return is_routed() && !is_silent(); }

    bool is_sibling_of(const Rail& other) const { return warm().transport.id == other.warm().transport.id; }
    bool has_own_domain() const { return warm().transport.count_domains; }
    bool is_cold() const { return warm_ != this; }
    Rail* cold() const { return cold_.get(); }  // null on a cold rail, and where there is none
    Rail& warm() const { return *warm_; }       // the rail of the connections
    Rail& for_callers() { return cold_ ? *cold_ : *this; }

    // The layer above, for the inlets.
    LinkEvents& events() const { return events_; }

    int poll() { return transport.poll(endpoint_); }
    bool arm() { return transport.arm(endpoint_) == WEIR_OK; }
    Time due() const { return tick_due_; }
    void on_time(Time time);
    void report(weir_sink& sink);
    // With what its present links have carried.
    Counters totals();
    std::vector<PortCounters> port_totals();

    // None where the transport does not list them.
    const std::vector<weir_rail>& ports() const { return warm_->ports_; }
    void refresh_ports();
    // Among all the ports of its transport.
    uint8_t position_of(size_t port) const { return driver.position() + port; }
    std::string_view port_name(uint8_t position) const { return ports()[position - driver.position()].name; }
    PortCounters& port_counters(size_t port) { return warm_->port_counters_[port]; }

    // Of a link or a request.
    weir_location locate(weir_link* carrier, const Address& peer) const;

    void expect(weir_link* carrier) {
        if (transport.expect) transport.expect(endpoint_, carrier);
    }
    const Gauge& connections() const { return connections_; }
    List<Link>& links() { return links_; }  // without the stripes
    List<Link>& stripes() { return stripes_; }
    size_t stripe_count() const { return stripe_count_; }
    // A stripe evicts nothing and is not evicted, so the sessions keep half of the slots.
    bool has_slot_for_stripe() const { return has_spare_slot() && stripe_count_ < slots() / 2; }
    bool has_callers() const { return !callers_.empty() || !silent_callers_.empty(); }
    // It follows what the process's other workers hold, so it may fall below what is in use.
    size_t slots() const;
    size_t free_slots() const { return is_starved() ? 0 : excess(slots(), connections_.used); }
    size_t unanswered() const { return unanswered_; }
    Time usual_answer() const { return usual_answer_; }
    // On an overloaded machine, no shorter silence means anything.
    Time long_wait() const { return 16 * usual_answer_; }
    // A dial now would evict nothing, and keep nobody waiting.
    bool has_spare_slot() const { return free_slots() > 0 && unanswered_ < most_dials() && !has_callers(); }

    Driver& driver;
    const weir_transport transport;
    const uint8_t index;
    Counters counters{};

private:
    friend Links;
    struct Upcalls;

    explicit Rail(Rail& warm);

    bool is_starved() const { return starved_until_ && starved_until_ > now(); }

    size_t surplus() const { return excess(connections_.used, slots()); }
    // Unanswered dials hold at most half the slots. The rest can be drained, so full pools don't deadlock.
    size_t most_dials() const;
    // And those to peers that have been silent hold at most half of that, so the dead don't delay the living.
    size_t most_silent_dials() const { return std::max<size_t>(most_dials() / 2, 1); }

    Links& pool_;
    LinkEvents& events_;
    Watches& watches_;
    weir_endpoint* endpoint_ = nullptr;
    weir_endpoint_info info_{};
    Time tick_due_ = never;
    Rail* const warm_ = this;
    std::unique_ptr<Rail> cold_;

    std::vector<weir_rail> ports_;
    std::vector<PortCounters> port_counters_;
    Gauge connections_;
    std::optional<DescriptorShare> descriptors_;
    List<Link> links_;
    List<Link> stripes_;
    size_t stripe_count_ = 0;
    List<Link, Dialing> dials_;  // unanswered, oldest first
    size_t unanswered_ = 0;
    size_t silent_dials_ = 0;
    Time usual_answer_ = 0;  // how long dials take, smoothed
    Time answered_at_ = 0;
    List<Caller> callers_;
    List<Caller> silent_callers_;
    std::list<Request> arrivals_;  // not yet looked at
    std::list<Request> lobby_;     // admitted as soon as there is a slot
    Time starved_until_ = 0;       // the transport ran out of something below the limit
    Time starved_since_ = 0;       // the first and
    Time starved_at_ = 0;          // the latest time in a row that it had no link to evict for that
    size_t hunger_ = 0;            // links to evict at once while it is starved
    unsigned contested_turns_ = 0;
    size_t turns_taken_ = 0;  // from silent dials, and not yet used
    bool newest_next_ = false;
    bool callers_turn_ = false;
    bool warned_of_limit_ = false;
};

}  // namespace weir
