// An endpoint that listens on a stream socket. It keeps strangers at bay, and owns the links.
#pragma once

#include <list>
#include <memory>

#include "support/stream/link.hpp"

namespace weir::stream {

// MAX_CONNECTIONS, or what fits `ulimit -n` beside the application and, unless it
// `takes_all`, the other transport.
uint32_t affordable_links(uint64_t wanted, bool takes_all = false);

Descriptor listening(Descriptor bound);

class Endpoint {
public:
    static constexpr uint64_t own_descriptors = 2;  // the listener and a spare

    Endpoint(const char* name, const weir_host& host, const weir_core& core, uint32_t max_links,
             bool takes_all = false);
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    virtual ~Endpoint();

    const weir_core& core() const { return core_; }
    uint32_t max_links() const { return max_links_; }
    void tick(uint64_t time);
    void report_counters(weir_sink& sink) const;

protected:
    // Wraps an inbound socket, or gives null to turn it away.
    virtual std::unique_ptr<Link> admit(Descriptor socket) = 0;

    // The same for one whose hello has asked for a cold link.
    virtual std::unique_ptr<Link> admit_cold(Descriptor /*socket*/) { return nullptr; }

    // Takes the socket of a caller whose hello is for another endpoint, and says whether it did.
    virtual bool pass_on(Descriptor& /*socket*/, const Greeting& /*hello*/) { return false; }
    // One that another endpoint has passed on.
    void adopt(Descriptor socket, const Greeting& hello);

    void serve(Descriptor listening);
    // Takes over a link whose socket is connected or connecting.
    weir_link* dial(std::unique_ptr<Link> link, const weir_dial& dial, weir_owner* owner,
                    bool is_cold = false);
    // A transport's destructor calls this while the links can still reach its members.
    void drop_links();

    // Makes the broken() and closed() upcalls that are due.
    bool has_notices() const { return !notices_.empty(); }
    void deliver_notices();

private:
    friend Link;
    friend Watch<Endpoint>;

    struct Listener {
        Listener(Descriptor listening, Endpoint& endpoint)
            : socket(std::move(listening)), watch(endpoint.core(), endpoint) {}

        Descriptor socket;
        Watch<Endpoint> watch;
    };

    size_t max_strangers() const;
    size_t max_requests() const;
    void ready(uint32_t events);
    bool take_caller(const Listener& listener);
    bool free_a_descriptor();
    void rest(int error);
    void pause();
    void resume() noexcept;
    bool hear_stranger(Link& link);
    void hear_cold_request(Link& stranger);
    void report_request(Link& link);
    void drop_stranger(Link& link);
    void settle_request();
    void keep_spare_descriptor();
    void set_deadline(Link& link, Time time);
    void wake_at(Time deadline);
    void linger(Link& link);
    void post_notice(Link& link);

    const char* name_;
    const weir_host& host_;
    const weir_core& core_;
    const uint32_t max_links_;
    const int64_t descriptor_limit_;
    const Time drain_time_;

    std::list<Listener> listeners_;
    Descriptor spare_;  // given up to hear a caller when descriptors have run out
    bool warned_ = false;

    List<Link, Endpoint> strangers_;  // oldest first
    List<Link, Endpoint> known_;
    List<Link, Endpoint> notices_;
    Time first_deadline_ = never;  // of any link, or earlier
    size_t stranger_count_ = 0;
    size_t request_count_ = 0;
    uint64_t strangers_dropped_ = 0;
    uint64_t accept_stalls_ = 0;
};

}  // namespace weir::stream
