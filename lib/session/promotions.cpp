#include "lib/session/promotions.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr uint64_t first_peers = 16;
// Less never earns a connection, and so much does where there is room for all.
constexpr uint64_t least_heat = 32;
// Heat halves when its mean passes this. Less would let chance make a link stand out.
constexpr uint64_t most_mean_heat = 256;
// So much traffic pays for taking another peer's connection, and so much for one that only a few of many
// equals can have. Making one costs as much as several hundred messages.
constexpr uint64_t price_of_eviction = 512;
constexpr uint64_t price_of_favour = 8192;
constexpr size_t changes_per_review = 8;

constexpr Time least_review_period = 10 * millisecond;
constexpr Time review_period_per_link = 100 * microsecond;
constexpr Time first_bid_pause = 50 * millisecond;
constexpr int most_bid_doublings = 7;

constexpr size_t standing_cold_links = 256;
constexpr Time least_idle_span = second;
constexpr size_t turns_missed = 16;
constexpr size_t closings_per_sweep = 1024;

// visit(link) for the links of the rail that are open.
template <typename Visit>
void for_each_open(Rail& rail, Visit&& visit) {
    for (Link& link : rail.links()) {
        if (link.state() == Link::State::open) visit(static_cast<Connection&>(link));
    }
}

}  // namespace

// The few links that are hottest, or coldest, in that order.
class Promotions::Ranking {
public:
    explicit Ranking(bool hottest) : hottest_(hottest) {}

    void consider(Connection& link) {
        const auto place = std::find_if(begin(), end(), [&](const Connection* other) {
            const uint32_t own = link.session()->heat(), theirs = other->session()->heat();
            return hottest_ ? own > theirs : own < theirs;
        });
        if (place == links_.end()) return;
        count_ = std::min(count_ + 1, links_.size());
        std::shift_right(place, end(), 1);
        *place = &link;
    }

    Connection** begin() { return links_.data(); }
    Connection** end() { return links_.data() + count_; }

private:
    std::array<Connection*, changes_per_review> links_{};
    size_t count_ = 0;
    const bool hottest_;
};

bool Promotions::Standing::stands_out(uint64_t heat) const {
    return heat >= std::max(cold_mean + cold_mean / 2 + 8, least_heat);
}

bool Promotions::Standing::pay(uint64_t price) {
    if (allowance < price) return false;
    allowance -= price;
    return true;
}

// ---- Dials ----

bool Promotions::has_connection_for(const Rail& rail, bool earned) {
    const uint64_t links = rail.connections().used - rail.stripe_count() + rail.cold()->connections().used;
    return rail.free_slots() > 0 && (earned || links < std::min(first_peers, rail.connections().limit / 2));
}

// A dial that has met silence is likely to again, and a cold one holds less meanwhile.
bool Promotions::may_dial_connection(const Rail& rail, const Session& session) {
    return session.claim_ != Session::Claim::refused && session.silences == 0 &&
           has_connection_for(rail, session.claim_ == Session::Claim::earned);
}

// It has to earn another try.
void Promotions::on_refused(Session& session) {
    session.claim_ = Session::Claim::refused;
    session.heat_ = 0;
}

// ---- Reviews ----

uint64_t Promotions::traffic(const Rail& rail) {
    const Rail::Counters& cold = rail.cold()->counters;
    return cold.messages_sent + cold.rma_operations + cold.messages_received;
}

// The end that begins an operation counts it, and so bids if either is to. A review looks at every link, so
// among many it waits for a few operations each.
bool Promotions::is_due_a_review(const Rail& rail) const {
    if (!rail.cold() || rail.connections().limit == 0) return false;
    const Standing& standing = standings_[rail.index];
    return standing.unfinished ||
           traffic(rail) - standing.traffic > 4 * excess(rail.cold()->connections().used, first_peers);
}

Time Promotions::due() const {
    const bool any =
        std::any_of(rails_.begin(), rails_.end(), [&](const auto& rail) { return is_due_a_review(*rail); });
    return any ? next_review_ : never;
}

// Slow firmware slows the reviews, so that it never takes most of a worker's time.
void Promotions::on_time(Time time) {
    if (time < next_review_) return;
    for (const auto& rail : rails_) {
        if (!is_due_a_review(*rail)) continue;
        review(*rail, time);
        const Time period = least_review_period + rail->cold()->connections().used * review_period_per_link;
        next_review_ = std::max(next_review_, time + period + std::min(4 * rail->usual_answer(), second));
    }
}

void Promotions::take_heat(Rail& rail, Standing& standing) {
    uint64_t total = 0, count = 0, cold_total = 0, cold_count = 0;
    const auto add_up = [&](Connection& link) {
        uint32_t& heat = link.session_->heat_;
        standing.allowance += link.uses_;
        heat = std::min<uint64_t>(uint64_t{heat} + std::exchange(link.uses_, 0), UINT32_MAX);
        total += heat;
        ++count;
    };
    for_each_open(*rail.cold(), add_up);
    cold_total = total, cold_count = count;
    for_each_open(rail, add_up);

    const int halvings = std::bit_width(total / (most_mean_heat * std::max(count, first_peers)));
    const auto fade = [&](Connection& link) { link.session_->heat_ >>= halvings; };
    if (halvings > 0) for_each_open(rail, fade), for_each_open(*rail.cold(), fade);
    standing.cold_mean = (cold_total >> halvings) / std::max<uint64_t>(cold_count, 1);
    standing.allowance = std::min(standing.allowance, 4 * changes_per_review * price_of_eviction);
}

void Promotions::review(Rail& rail, Time time) {
    Standing& standing = standings_[rail.index];
    standing.traffic = traffic(rail);
    standing.promised = 0;
    standing.contested = standing.unfinished = false;
    take_heat(rail, standing);
    if (sessions_.is_closing() || rail.unanswered() >= changes_per_review) return;

    Ranking candidates(true), holders(false);
    for_each_open(*rail.cold(), [&](Connection& link) {
        if (link.next_bid_ <= time) candidates.consider(link);
    });
    size_t leaving = rail.connections().used - rail.unanswered();
    for (const Link& stripe : rail.stripes())
        leaving -= stripe.state() != Link::State::dialing && !stripe.is_ending();
    for_each_open(rail, [&](Connection& link) { holders.consider(link), --leaving; });

    Connection** holder = holders.begin();
    for (Connection* link : candidates) {
        const uint64_t heat = link->session_->heat_;
        if (standing.promised < rail.free_slots()) {
            if (!deserves_free_slot(rail, standing, heat)) return;
            bid(*link, time);
            ++standing.promised;
        } else if (leaving > 0) {
            --leaving;
        } else if (holder == holders.end() || !make_way(**holder++, standing, heat)) {
            return;
        }
        standing.contested |= standing.stands_out(heat);
        standing.unfinished |= leaving == 0;
    }
}

bool Promotions::deserves_free_slot(const Rail& rail, Standing& standing, uint64_t heat) const {
    if (standing.stands_out(heat)) return true;
    if (heat < least_heat) return false;
    const uint64_t links = rail.connections().used + rail.cold()->connections().used;
    return links <= std::min(rail.connections().limit, max_connections_) || standing.pay(price_of_favour);
}

void Promotions::bid(Connection& link, Time time) {
    link.next_bid_ = time + (first_bid_pause << link.bids_);
    link.bids_ = std::min(link.bids_ + 1, most_bid_doublings);
    exchange_.signal(link, wire::Ack::promote);
}

// The holder's peer may be using it by RDMA, unseen, so that is asked first. It is asked twice, since a
// thread that is preempted may come to its next review before it has read the answer.
bool Promotions::make_way(Connection& holder, Standing& standing, uint64_t heat) {
    const uint64_t held = holder.session_->heat_;
    const bool is_clearly_hotter =
        heat >= (standing.stands_out(heat) ? held + held / 2 : 4 * held) + least_heat / 2;
    if (!is_clearly_hotter || standing.allowance < price_of_eviction) {
        holder.notices_ = 0;
        return false;
    }
    if (holder.max_rdma() > 0 && holder.notices_ < 2) {
        ++holder.notices_;
        exchange_.signal(holder, wire::Ack::ping);
    } else {
        standing.pay(price_of_eviction);
        links_.evict(holder);
    }
    return true;
}

// ---- The other end's bids ----

[[gnu::noinline]] void Promotions::on_bid(Connection& link) {
    Rail& rail = link.rail().warm();
    if (!link.rail().is_cold() || link.state() != Link::State::open || sessions_.is_closing()) return;
    Standing& standing = standings_[rail.index];
    Session& session = *link.session_;
    const bool has_precedence = !standing.contested || link.bids_ > 0;
    standing.unfinished = true;  // the next review may make room
    if (!has_precedence || rail.free_slots() + (link.bids_ > 0) <= standing.promised ||
        rail.free_slots() == 0)
        return;
    standing.promised += link.bids_ == 0;
    session.claim_ = Session::Claim::earned;
    session.sought_ = true;
    exchange_.drain(link);
}

// ---- Idle links ----

// One that is needed again stays twice as long the next time, so a program's pauses cost it few handshakes.
// While other cold links carry traffic, a link is only waiting its turn, until they have had several each.
bool Promotions::close_idle_links(Time time) {
    bool any = false;
    for (const auto& rail : rails_) {
        if (!rail->cold()) continue;
        Standing& standing = standings_[rail->index];
        const uint32_t carried = traffic(*rail);
        if (std::exchange(standing.traffic_swept, carried) != carried) standing.quiet_since = time;
        size_t open = 0, closings = 0;
        for_each_open(*rail->cold(), [&](Connection& link) {
            const uint32_t frames = link.taken_ + link.retention_.sent();
            if (std::exchange(link.frames_seen_, frames) != frames || link.idle_since_ == 0)
                link.idle_since_ = time, link.traffic_seen_ = carried;
            ++open;
        });
        const size_t surplus = std::min(excess(open, standing_cold_links), closings_per_sweep);
        if (surplus == 0) continue;
        for_each_open(*rail->cold(), [&](Connection& link) {
            Session& session = *link.session_;
            const bool is_passed_over = carried - link.traffic_seen_ > turns_missed * open;
            const Time since =
                is_passed_over ? link.idle_since_ : std::max(link.idle_since_, standing.quiet_since);
            const Time span = std::max(least_idle_span << session.idle_doublings_, link.rail().long_wait());
            if (closings == surplus || time < since + span || events_.demand(session) >= Demand::waiting)
                return;
            exchange_.drain(link);
            ++closings;
        });
        any |= closings > 0;
    }
    return any;
}

}  // namespace weir
