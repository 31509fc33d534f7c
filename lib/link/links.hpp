// The life of a link from the moment it has a slot: opening, draining, eviction, breaking and closing.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

class Connector {
public:
    explicit Connector(Worker& worker) : worker_(worker) {}

    // The peer has something to send: its link is pumped, or it is dialled.
    void wake(Peer& peer);
    void wake(Link& link) { ready_.include(link); }
    // Slots, requests or dials have changed.
    void stir() { stirred_ = true; }
    void stir_at(Time time) { due_ = std::min(due_, time); }

    bool has_work() const { return stirred_ || !ready_.empty(); }
    // Sends what waits and gives out slots. All calls into transports start here, never in an upcall.
    bool advance();

    Time due() const { return due_; }
    void on_time(Time time);
    // Links are being made or ended, so descriptors need prompt attention.
    bool is_unsettled(Time time) const { return in_flux_ > 0 && time < unsettled_until_; }

    Link& create(Rail& rail, Peer& peer, Link::State state);
    void discard(Link& link);  // the transport declined to make it
    void change(Link& link, Link::State state);

    Flow send_open(Link& link);
    void on_open(Link& link, const wire::Open& open);
    void drain(Link& link);
    Flow send_bye(Link& link);
    void on_bye(Link& link, const wire::Bye& bye);

    // Ends a link that never opened; its peer is not affected.
    void abandon(Link& link);
    // What this means for the peer depends on how far the link had come.
    void break_link(Link& link, weir_status status, std::string_view cause);
    void on_closed(Link& link) noexcept;

    // The transport lacks something. False if no eviction could help.
    bool starve(Rail& rail, const char* reason);

private:
    void serve(Rail& rail);
    void fill_slots(Rail& rail);
    void make_room(Rail& rail, size_t wanted);
    void detach(Link& link);
    void doom(Link& link);
    void finish_drain(Link& link);

    Worker& worker_;
    Pool<Link> links_;
    List<Link, Ready> ready_;
    bool stirred_ = false;
    Time due_ = never;
    size_t in_flux_ = 0;  // links that are not open
    Time unsettled_until_ = 0;
    uint64_t serials_ = 0;
};

}  // namespace weir
