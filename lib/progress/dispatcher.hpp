// Where the sessions' events enter the protocol: it hands each frame to its handler, and chooses the next to
// send.
#pragma once

#include "lib/protocol/replay.hpp"
#include "lib/protocol/sender.hpp"
#include "lib/rma/initiator.hpp"
#include "lib/rma/regions.hpp"

namespace weir {

class Dispatcher final : public SessionEvents {
public:
    struct Parts {
        Operations& operations;
        Completions& completions;
        Express& express;
        Losses& losses;
        Credits& credits;
        Transfers& transfers;
        Striping& striping;
        Placements& placements;
        Receiver& receiver;
        Endings& endings;
        Sender& sender;
        Replay& replay;
        Initiator& initiator;
        Regions& regions;
        Sessions& sessions;
        Rails& rails;
    };

    explicit Dispatcher(const Parts& parts) : to_(parts) {}

private:
    Demand demand(Session& session) override;
    bool is_settled(const Session& session) override {
        return static_cast<const Peer&>(session).operations == 0;
    }
    bool is_blank(const Session& session) override {
        const auto& peer = static_cast<const Peer&>(session);
        return peer.is_blank() && !to_.losses.knows(peer);
    }

    void on_ask(Session& session) override { to_.losses.on_ask(Peer::of(session)); }
    void on_begin(Session& session, const Beginning& beginning) override;
    Aftermath on_end(Session& session, const Ending& ending) noexcept override;
    void on_forget(Session& session) noexcept override {
        to_.completions.leave_user(session);
        to_.losses.on_forget(Peer::of(session));
    }
    void on_merge(Session& named, Session& kept, const std::function<void()>& finish) override;

    wire::Terms terms(Connection& link) override;
    void on_open(Connection& link, const wire::Terms& terms) override;
    void on_pause(Connection& link) noexcept override;
    void on_close(Connection& link, bool drained) noexcept override;

    Flow send_round(Connection& link, bool link_only) override;
    bool on_record(Session& session, Bytes record, Delivery delivery, uint32_t cut) override {
        return to_.replay.on_record(Peer::of(session), record, delivery, cut);
    }

    void received(Connection& link, wire::Kind kind, Bytes frame, size_t bulk) override;
    std::byte* destination(Connection& link, size_t& room) override;
    void placed(Connection& link, size_t length) override;
    void done(Connection& link, void* token) override;

    void receive_other(RmaChannel& link, wire::Kind kind, Bytes frame, size_t bulk);
    void receive_on_stripe(RmaChannel& stripe, wire::Kind kind, Bytes frame, size_t bulk);
    void land(RmaChannel& link, Bytes bytes);
    Flow send_link_frame(RmaChannel& link);
    Flow send_control(RmaChannel& link);
    Flow send_stream(RmaChannel& link);

    const Parts to_;
};

}  // namespace weir
