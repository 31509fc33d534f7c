// What joins this worker and one peer, from first contact until one of them ends. It outlives any connection.
#pragma once

#include <memory>
#include <vector>

#include "lib/link/rail.hpp"
#include "lib/session/frames.hpp"

namespace weir {

class Connection;

// All that need be remembered of a session that is idle and has no link.
struct Recollection {
    enum class State : uint8_t {
        none,
        proposed,  // our Open has gone, so the peer may have begun it
        live
    };
    // Whether a refusal by the kernel at the peer's tcp address is the peer's own. A firewall refuses too.
    enum class Trust : uint8_t { unknown, verified, misleading };
    // How its last link went.
    enum class Parting : uint8_t { drained, broken, peer_closed, left };

    // Pauses between keep-alives are counted in beats of about a quarter of a second.
    static uint16_t beats(Time time) { return static_cast<uint16_t>(time >> 28); }

    uint32_t id_ = 0;
    // As of the end of the last link.
    uint32_t sent_ = 0;
    uint32_t taken_ = 0;

    uint32_t pid_ = 0;
    uint16_t seen_at_ = 0;  // in beats
    uint8_t host_ = 0;
    uint8_t rail_ = 0;       // the first to dial on
    uint8_t last_rail_ = 0;  // of the latest link, plus one

    State state_ : 2 = State::none;
    Trust trust_ : 2 = Trust::unknown;
    Parting parting_ : 2 = Parting::drained;
    bool is_elsewhere_ : 1 = false;  // its dial came from another host than its address names
    bool was_asked_in_ : 1 = false;  // to keep in touch, since a dial may not reach it
    uint8_t crowding_ : 4 = 1;       // as the peer last said
    uint8_t pause_doublings_ : 4 = 0;
    uint8_t relapses_ : 3 = 0;        // returns in a row to a rail that then carried nothing
    uint8_t idle_doublings_ : 3 = 0;  // of the time for which its cold link may stand idle
};

struct Tally {
    uint64_t bytes_sent = 0;
    uint64_t bytes_received = 0;
    uint64_t errors = 0;
};

// What a peer has said of its ports, and how dials to them have gone.
struct PeerPorts {
    // Of one of our own ports.
    struct Pairing {
        Time next_stripe = 0;
        uint8_t doublings = 0;        // of the pause before that
        uint8_t failures = 0;         // of the session's dials, in a row
        uint8_t stripe_failures = 0;  // apart, since a stripe also fails when another rail does
        uint8_t dialled = 0;          // the position of the peer's that the session last tried
        uint8_t proven = 0;           // and of the last that answered,
        uint8_t transport = 0;        // on this transport; 0 if none has
        uint8_t answered = 0;         // a bit for each that ever has
    };

    std::vector<wire::Port> known;
    uint8_t doubted = WEIR_MAX_RAILS;  // the position of the last that failed, unless it has answered since
    std::array<Pairing, WEIR_MAX_RAILS> pairings{};  // by position
};

// There may be thousands, so what only a failing one needs is kept by the part that needs it.
class Session : public Caller, private Recollection {
public:
    bool is_vacant() const { return handle_ == 0; }
    weir_peer handle() const { return handle_; }
    Connection* link() const { return link_; }
    bool has_connected() const { return last_rail_ != 0; }
    size_t last_rail() const { return last_rail_ - 1; }  // the index of its latest link's
    bool is_live() const { return state_ == State::live; }
    // Then the peer may have begun the session, and have sent in it.
    bool has_answered() const { return state_ != State::none; }
    uint32_t id() const { return id_; }
    uint32_t heat() const { return heat_; }
    bool asks_to_enter() const { return entry_ == Entry::asks; }
    bool was_asked_in() const { return was_asked_in_; }

    void* user = nullptr;  // the application's
    Tally tally;           // but for the messages of its present link

private:
    friend class Admission;
    friend class Departure;
    friend class Dialer;
    friend class Exchange;
    friend class KeepAlives;
    friend class Liveness;
    friend class Names;
    friend class Paths;
    friend class Peers;
    friend class Probes;
    friend class Promotions;
    friend class Sessions;
    friend class Stripes;

    // What its next dial asks for, where there are cold links.
    enum class Claim : uint8_t { none, earned, refused };

    // Where a client stands with a worker that screens.
    enum class Entry : uint8_t { none, asks, admitted, refused };

    uint32_t heat_ = 0;  // see Promotions
    weir_peer handle_ = 0;
    Connection* link_ = nullptr;
    std::unique_ptr<PeerPorts> ports_;  // null unless it has several

    uint16_t rest_ = 0;  // tells its present rest from earlier ones
    uint8_t attempts_ = 0;
    Claim claim_ : 2 = Claim::none;
    Entry entry_ : 2 = Entry::none;
    bool calls_in_ : 1 = false;  // the peer has asked for that
    bool named_ : 1 = false;
    bool restarted_ : 1 = false;    // another worker had its name before
    bool sought_ : 1 = false;       // to be dialled even with nothing to send
    bool resting_ : 1 = false;      // between dials
    bool has_yielded_ : 1 = false;  // to a dial of the peer's, since a link last opened
    bool fallen_ : 1 = false;       // a better rail is out
};

}  // namespace weir
