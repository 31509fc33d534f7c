// Shares large payloads out among a link's stripes, by their measured speeds.
//
// To its operation a load is one transfer, like an RDMA write or read, that is done once every byte is in
// place. But frames on the link overtake it, so whatever depends on it waits for that.
#pragma once

#include "lib/protocol/transfers.hpp"
#include "lib/session/stripes.hpp"

namespace weir {

class Striping {
public:
    // A shorter payload gains less than the wait for its slices costs.
    static constexpr uint64_t least_load = 256 << 10;

    Striping(Transfers& transfers, Sessions& sessions, Stripes& stripes)
        : transfers_(transfers), sessions_(sessions), stripes_(stripes) {}

    // ---- At the side that moves the payload. Each start gives the load's length, or 0 if it is not striped
    // ----

    // Whether the link has stripes to share so many bytes among. If it could have, they are dialled.
    bool suits(Channel& link, uint64_t length) { return length >= least_load && has_stripes(link); }
    // `heading` names the place, but for `at`.
    size_t start_slices(Channel& link, Operation& operation, uint64_t most, wire::Slice heading);
    size_t start_rdma(Channel& link, Operation& operation, uint64_t most, Direction direction,
                      uint64_t address, const HeldKeys& keys, bool is_readable = false);
    // Its puts and gets start no more slices, and go on some other way.
    void on_revoke(Channel& link, uint64_t key);
    // Whether this Withdraw must wait, since the peer would take it to mean that nothing more can come.
    bool holds_back(Channel& link, const wire::Withdraw& withdraw);
    static void on_keys(Channel& link, const wire::Keys& keys) { loads_of(link).keys = keys; }
    static std::optional<wire::Keys> take_keys(Channel& link);
    void on_landed(Channel& stripe, const wire::Landed& landed);
    void on_done(Channel& stripe, Flight& flight);

    // ---- At the other side ----

    // The most to pin on each, of those on which the peer may use RDMA; 0 if that is not worth it.
    uint64_t share_to_pin(const Channel& link) const;
    // Adds to the pin what make(registrar) gives for each of them.
    template <typename Make>
    static wire::Keys pin_for_peer(const Channel& link, Pin& pin, Make&& make) {
        wire::Keys keys{};
        for (const Link* stripe : link.stripes()) {
            Driver& driver = stripe->rail().driver;
            if (!is_peers(*stripe) || !driver.registrar()) continue;
            if (const weir_registration* made = pin.ensure(*driver.registrar(), make)) {
                keys.head.code |= 1U << driver.position();
                keys.keys[driver.position()] = made->remote_key;
            }
        }
        return keys;
    }
    void on_slice(Channel& stripe, const wire::Slice& slice, uint64_t length);
    void on_placed(Channel& stripe, size_t length);

    // ---- At either ----

    // Of a stripe.
    Flow send_next(Channel& stripe);

private:
    static Loads& loads_of(Channel& link);
    static bool is_peers(const Link& stripe) { return !stripe.was_dialled() && !stripe.is_ending(); }
    bool has_stripes(Channel& link);
    uint64_t share_among(size_t stripes) const;
    size_t start(Channel& link, const Load& load);
    void hand_out(Channel& link);
    Flow send_slice(Channel& stripe, Load& load);
    static Flow send_fence(Channel& stripe);
    void land(Channel& stripe);
    void end_loads(Channel& link);

    Transfers& transfers_;
    Sessions& sessions_;
    Stripes& stripes_;
};

}  // namespace weir
