// A session's beginning and end, and its passage from one connection to the next.
#pragma once

#include "lib/link/links.hpp"
#include "lib/session/events.hpp"
#include "lib/session/liveness.hpp"
#include "lib/session/names.hpp"

namespace weir {

class Sessions {
public:
    enum class Stage : uint8_t {
        open,
        closing,  // the worker delivers what it has accepted, and drops the messages that come
        parting   // it says goodbye
    };
    struct Counters {
        uint64_t lost, resumed, replayed;
    };

    Sessions(Peers& peers, Names& names, Liveness& liveness, Links& links, RetentionBudget& budget,
             SessionEvents& events)
        : peers_(peers),
          names_(names),
          liveness_(liveness),
          links_(links),
          budget_(budget),
          events_(events) {}

    // ---- For the layer above ----

    // It has something to send: its connection is pumped, or it is dialled.
    void wake(Session& session) { session.link_ ? links_.wake(*session.link_) : want(session); }
    void wake(Connection& link) { links_.wake(link); }
    // Breaks the connection, so that the transport and the peer let go of every buffer. Nothing is lost.
    void drop(Connection& link);
    // Fails its operations, as soon as no transport holds their buffers.
    void end(Session& session, weir_status status, std::string_view cause) noexcept;

    bool is_closing() const { return stage_ != Stage::open; }
    const Counters& counters() const { return counters_; }

    // ---- For the other parts of this layer ----

    const Address& address(const Session& session) const { return peers_.address(session.handle()); }

    void want(Session& session);
    Session* take_wanted() { return static_cast<Session*>(wanted_.pop_front()); }
    bool needs_connection(Session& session);
    // Some of what it sent on a connection that broke is unconfirmed.
    bool is_interrupted(const Session& session) const;
    bool has_interruptions() const;
    // What it has sent and not had confirmed, on its link or on one that broke. It may be null.
    Retention* retention(const Session& session);

    void attach(Session& session, Connection& link);
    // Ends a link that never opened; its session is not affected.
    void abandon(Connection& link);
    void doom(Connection& link, Connection::Fate fate, weir_status status, std::string_view cause) noexcept;
    // Both sides have said Bye, and all is confirmed.
    void on_drained(Connection& link);
    // Any other connection that had opened has gone. False if its session has ended with it.
    bool on_closed(Connection& link) noexcept;

    // What our Open says of the session, and what the peer's means for it.
    void describe(Connection& link, wire::Open& open);
    void resume(Connection& link, const wire::Open& open);
    void confirm(Session& session, Retention& retention, uint32_t count, bool dropped);

    // The peer has given its last count, if it knew it. `by_dial`: this is the answer to a dial of ours.
    void end(Session& session, const Death& death, std::optional<uint32_t> count, bool by_dial);
    // The handshake is given up, if one had begun. Nothing of ours was sent in it, so every operation goes
    // on.
    void withdraw_proposal(Session& session) noexcept;
    // For a peer that is known no more: the count to tell it.
    std::optional<uint32_t> last_count(const Session& session, uint32_t id) const;

    void begin_closing();
    void begin_parting() { stage_ = Stage::parting; }
    bool is_parting() const { return stage_ == Stage::parting; }
    bool is_leaving(const Session& session) const {
        return is_parting() && (session.parting_ == Session::Parting::left || events_.is_settled(session));
    }
    // How many of its frames came before the worker began to close.
    uint32_t kept(const Session& session) const;
    // This worker has said that it is going.
    static void take_leave(Session& session) {
        session.state_ = Session::State::none;
        session.parting_ = Session::Parting::left;
    }

    // Another worker now has the name.
    void note_restart(Session& named);
    // The worker behind a name had been here under another handle.
    void merge(Session& named, Session& kept);

    // If nothing is under way or amiss, only its recollection is kept.
    void let_lie(Session& session);
    bool is_idle_guest(Session& session);
    void forget(Session& session);
    // Some guest may be ready to be forgotten.
    bool has_departures() const { return departures_; }
    void forget_departed();

private:
    // What a broken connection has left.
    struct Interruption {
        Retention retention;
        uint32_t cut;
    };
    struct Past {
        wire::Former former;
        bool reported;
    };

    void begin(Session& session, const wire::Open& open);
    void finish(Session& session, weir_status status, std::string_view cause, bool spares_unstarted,
                Interruption* left = nullptr) noexcept;
    void replay(Session& session, Retention& retention, const wire::Open& open);
    void detach(Connection& link);
    static void save_counts(const Connection& link);

    Peers& peers_;
    Names& names_;
    Liveness& liveness_;
    Links& links_;
    RetentionBudget& budget_;
    SessionEvents& events_;

    Stage stage_ = Stage::open;
    List<Caller> wanted_;
    std::unordered_map<const Session*, Interruption> interruptions_;
    std::unordered_map<const Session*, Past> pasts_;
    std::unordered_map<const Session*, uint32_t> kept_;
    bool departures_ = false;
    Counters counters_{};
};

}  // namespace weir
