// What sessions ask of the layer above, and tell it. They do not know what a frame means.
#pragma once

#include <functional>

#include "lib/session/connection.hpp"

namespace weir {

// What the layer above has for a session. Each includes those before it.
enum class Demand : uint8_t {
    none,
    messages,  // some of the peer's wait here
    waiting,   // operations wait on the peer
    traffic    // something can be sent
};

// What has become of a retained frame.
enum class Delivery : uint8_t {
    confirmed,
    dropped,   // it arrived while the peer was closing
    missing,   // it did not arrive, and is uncounted: send it again, or what stands for it now
    abandoned  // the session has ended, and nobody knows
};

struct Beginning {
    bool restarted;
    bool after_gap;    // messages of the peer's were lost with the last session, and nothing here said so
    bool all_arrived;  // so did ours, though the last session could not confirm it
    bool after_forgotten_gap;  // some may have been, with a session of which this worker has no record
};

struct Ending {
    weir_status status;
    std::string_view cause;
    bool was_live;
    bool spares_unstarted;  // nothing was lost, so what had not begun may go on in another session
    bool timed_out;         // no answer told of it
};

struct Aftermath {
    bool reported;      // an operation or an event has told the application
    bool lost_message;  // one whose send had completed was yet to go again
};

class SessionEvents {
public:
    virtual Demand demand(Session& session) = 0;
    // No operation is left for the peer, so a closing worker may take its leave.
    virtual bool is_settled(const Session& session) = 0;

    // The layer above has nothing for it, and remembers nothing that it would not make anew.
    virtual bool is_blank(const Session& session) = 0;

    // A client waits for the application to admit it.
    virtual void on_ask(Session& session) = 0;
    virtual void on_begin(Session& session, const Beginning& beginning) = 0;
    virtual Aftermath on_end(Session& session, const Ending& ending) noexcept = 0;
    // Its handle ends.
    virtual void on_forget(Session& session) noexcept = 0;
    // The two are one worker. `named` has started nothing, and goes once finish() has made `kept` its heir.
    virtual void on_merge(Session& named, Session& kept, const std::function<void()>& finish) = 0;

    virtual wire::Terms terms(Connection& link) = 0;
    virtual void on_open(Connection& link, const wire::Terms& terms) = 0;
    // It is no longer open.
    virtual void on_pause(Connection& link) noexcept = 0;
    // The transport has let go. Unless `drained`, frames may have been lost either way.
    virtual void on_close(Connection& link, bool drained) noexcept = 0;

    // One round of frames; with `link_only`, just those that are not counted.
    virtual Flow send_round(Connection& link, bool link_only) = 0;
    // `cut` bytes of a missing frame's payload are missing, if not all. True if the record is of a send that
    // has completed.
    virtual bool on_record(Session& session, Bytes record, Delivery delivery, uint32_t cut) = 0;

    // The transport's upcalls: a frame, the place for its payload and what was put there, and a finished
    // transfer.
    virtual void received(Connection& link, wire::Kind kind, Bytes frame, size_t bulk) = 0;
    virtual std::byte* destination(Connection& link, size_t& room) = 0;
    virtual void placed(Connection& link, size_t length) = 0;
    virtual void done(Connection& link, void* token) = 0;

protected:
    ~SessionEvents() = default;
};

}  // namespace weir
