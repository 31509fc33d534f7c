#include "lib/protocol/losses.hpp"

#include "lib/base/best_effort.hpp"

namespace weir {
namespace {

constexpr const char* undelivered_clause = "messages whose sends had completed may not have arrived";
constexpr size_t most_forgotten_gaps = 1024;

}  // namespace

template <typename Describe>
void Losses::note_unreported(Peer& peer, weir_status status, Describe&& describe) noexcept {
    unreported_count_ += !peer.unreported;
    peer.unreported = true;
    best_effort([&] { unreported_.insert_or_assign(&peer, Error(status, describe())); });
}

void Losses::on_begin(Peer& peer, const Beginning& beginning) {
    if (beginning.all_arrived && peer.unreported && !peer.dropped) take(peer);
    peer.after_gap |= beginning.after_gap;
    peer.after_gap |= std::erase(forgotten_gaps_, peers_.address(peer.handle()).identity()) > 0;
    // With events, the end of every session was reported.
    if (!(flags_ & WEIR_WORKER_EVENTS)) {
        peer.after_gap |= beginning.after_forgotten_gap;
        return;
    }
    completions_.add({.kind = WEIR_EVENT_PEER_ARRIVED,
                      .flags = beginning.restarted ? WEIR_RESTARTED : 0,
                      .peer = peer.handle()});
}

bool Losses::on_end(Peer& peer, const Ending& ending, bool failed) noexcept {
    // To disconnect is the application's own choice.
    const bool undelivered = peer.broke_promise && !failed && ending.status != WEIR_ERR_CANCELED;
    peer.broke_promise = false;
    if (!ending.was_live) return failed;
    note_lost_puts(peer, ending);

    const bool has_events = flags_ & WEIR_WORKER_EVENTS;
    const bool is_ordinary =
        ending.status == WEIR_ERR_PEER_CLOSED || ending.status == WEIR_ERR_CANCELED || has_events;
    const bool is_alarming = ending.status == WEIR_ERR_PROTOCOL || (failed && !is_ordinary);
    best_effort([&] {
        const char* const topic = ending.status == WEIR_ERR_PROTOCOL ? "faulty peers" : "lost peers";
        log_(is_alarming ? log_.level_for(topic) : WEIR_LOG_INFO, "lost {}: {}", names_.describe(peer),
             ending.cause);
    });

    if ((has_events || (undelivered && (flags_ & WEIR_WORKER_LOSSES))) &&
        add_event(peer, ending, undelivered))
        return true;
    if (!undelivered || (peer.unreported && !peer.dropped)) return failed;
    note_unreported(peer, ending.status, [&] {
        return fmt::format("{}, since {} was lost: {}", undelivered_clause, names_.describe(peer),
                           ending.cause);
    });
    return false;
}

void Losses::on_dropped(Peer& peer) noexcept {
    peer.dropped = true;
    if (peer.unreported) return;
    note_unreported(peer, WEIR_ERR_CANCELED, [&] {
        return fmt::format(
            "{} gave up one or more earlier messages whose sends had completed, since this process stood "
            "still in them while others waited for the buffer; send with WEIR_DELIVERED to learn which",
            names_.describe(peer));
    });
}

// A flush reports them, or else the close.
void Losses::note_lost_puts(const Peer& peer, const Ending& ending) noexcept {
    if (!peer.lost_puts || ending.status == WEIR_ERR_CANCELED) return void(lost_puts_.erase(&peer));
    best_effort([&] {
        lost_puts_.try_emplace(
            &peer, WEIR_ERR_PEER_LOST,
            fmt::format("puts that had completed were not seen to land before {} was lost: {}",
                        names_.describe(peer), ending.cause));
    });
}

bool Losses::add_event(const Peer& peer, const Ending& ending, bool undelivered) noexcept {
    if (!completions_.try_reserve(1)) return false;
    std::string sentence;
    best_effort([&] {
        sentence = fmt::format("lost {}: {}{}{}", names_.describe(peer), ending.cause,
                               undelivered ? "; " : "", undelivered ? undelivered_clause : "");
    });
    completions_.add_failure({.status = ending.status,
                              .kind = WEIR_EVENT_PEER_LOST,
                              .flags = undelivered ? WEIR_UNDELIVERED : 0,
                              .peer = peer.handle()},
                             sentence);
    return true;
}

void Losses::on_forget(Peer& peer) noexcept {
    if (const auto loss = unreported_.extract(&peer); loss && !of_forgotten_) of_forgotten_ = loss.mapped();
    // Its event is all that an application can be told of a guest that it can no longer flush.
    const auto puts = lost_puts_.extract(&peer);
    if (puts && peer.lost_puts && !(flags_ & WEIR_WORKER_EVENTS)) {
        ++unreported_count_;
        if (!of_forgotten_) of_forgotten_ = puts.mapped();
    }
    if (!peer.after_gap) return;
    if (forgotten_gaps_.size() == most_forgotten_gaps) forgotten_gaps_.pop_front();
    best_effort([&] { forgotten_gaps_.push_back(peers_.address(peer.handle()).identity()); });
}

Error Losses::take(Peer& peer) {
    const auto found = unreported_.find(&peer);
    Error loss = found != unreported_.end() ? found->second : Error(WEIR_ERR_PEER_LOST, undelivered_clause);
    unreported_.erase(&peer);
    peer.unreported = peer.dropped = false;
    --unreported_count_;
    return loss;
}

std::optional<Error> Losses::any() {
    // A peer that has begun to close drops messages, though its session goes on.
    const Session* closing = nullptr;
    peers_.states().for_each([&](Session& session) {
        if (Peer::of(session).broke_promise) closing = &session;
    });
    if (closing) {
        return Error(WEIR_ERR_PEER_CLOSED,
                     fmt::format("{}, since {} was closing", undelivered_clause, names_.describe(*closing)));
    }
    for (const auto& [peer, loss] : lost_puts_) {
        if (peer->lost_puts) return loss;
    }
    if (unreported_count_ == 0) return std::nullopt;
    if (!unreported_.empty()) return unreported_.begin()->second;
    return of_forgotten_ ? *of_forgotten_ : Error(WEIR_ERR_PEER_LOST, undelivered_clause);
}

}  // namespace weir
