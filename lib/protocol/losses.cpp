#include "lib/protocol/losses.hpp"

#include "lib/base/best_effort.hpp"

namespace weir {
namespace {

constexpr const char* undelivered_clause = "messages whose sends had completed may not have arrived";

}  // namespace

void Losses::on_begin(Peer& peer, const Beginning& beginning) {
    if (beginning.all_arrived && peer.unreported) take(peer);
    peer.after_gap |= beginning.after_gap;
    if (!(flags_ & WEIR_WORKER_EVENTS)) return;
    completions_.add({.kind = WEIR_EVENT_PEER_ARRIVED,
                      .flags = beginning.restarted ? WEIR_RESTARTED : 0,
                      .peer = peer.handle()});
}

bool Losses::on_end(Peer& peer, const Ending& ending, bool failed) noexcept {
    // To disconnect is the application's own choice.
    const bool undelivered = peer.broke_promise && !failed && ending.status != WEIR_ERR_CANCELED;
    peer.broke_promise = false;
    if (!ending.was_live) return failed;

    const bool has_events = flags_ & WEIR_WORKER_EVENTS;
    const bool is_ordinary =
        ending.status == WEIR_ERR_PEER_CLOSED || ending.status == WEIR_ERR_CANCELED || has_events;
    const bool is_alarming = ending.status == WEIR_ERR_PROTOCOL || (failed && !is_ordinary);
    best_effort([&] {
        log_(is_alarming ? WEIR_LOG_WARNING : WEIR_LOG_INFO, "lost {}: {}", names_.describe(peer),
             ending.cause);
    });

    if ((has_events || (undelivered && (flags_ & WEIR_WORKER_LOSSES))) &&
        add_event(peer, ending, undelivered))
        return true;
    if (!undelivered || peer.unreported) return failed;
    peer.unreported = true;
    ++unreported_count_;
    best_effort([&] {
        unreported_.emplace(&peer,
                            Error(ending.status, fmt::format("{}, since {} was lost: {}", undelivered_clause,
                                                             names_.describe(peer), ending.cause)));
    });
    return false;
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
}

Error Losses::take(Peer& peer) {
    const auto found = unreported_.find(&peer);
    Error loss = found != unreported_.end() ? found->second : Error(WEIR_ERR_PEER_LOST, undelivered_clause);
    unreported_.erase(&peer);
    peer.unreported = false;
    --unreported_count_;
    return loss;
}

std::optional<Error> Losses::any(Peers& peers) {
    // A peer that has begun to close drops messages, though its session goes on.
    const Session* closing = nullptr;
    peers.states().for_each([&](Session& session) {
        if (Peer::of(session).broke_promise) closing = &session;
    });
    if (closing) {
        return Error(WEIR_ERR_PEER_CLOSED,
                     fmt::format("{}, since {} was closing", undelivered_clause, names_.describe(*closing)));
    }
    if (unreported_count_ == 0) return std::nullopt;
    if (!unreported_.empty()) return unreported_.begin()->second;
    return of_forgotten_ ? *of_forgotten_ : Error(WEIR_ERR_PEER_LOST, undelivered_clause);
}

}  // namespace weir
