#include "shmem/endpoint.hpp"

#include "shmem/socket.hpp"

namespace weir::shmem {
namespace {

constexpr size_t max_hot = 16;
// A record is missed only by a reader that cools at that very moment, so checking for it need not be prompt.
constexpr int polls_to_confirm = 64;
constexpr int polls_to_cool = 4096;
// Of polls that look only at the expected link. Where ranks share a core, each may cost the others a turn.
constexpr uint8_t most_misses = 2;
constexpr uint8_t hinted_polls_per_full_one = 32;

void fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

}  // namespace

Endpoint::Endpoint(const weir_host& host, const weir_endpoint_options& options, weir_endpoint_info& info)
    : stream::Endpoint("shmem", host, *options.core, info.max_links),
      inbox_(*options.core, options.incarnation),
      part_(this_host()),
      lanes_in_(Lanes::affordable(max_links())),
      lanes_out_(Lanes::affordable(max_links())) {
    serve(stream::listening(bind_socket(options.incarnation)));
    info.part = part_;
    info.flags |= WEIR_ENDPOINT_SHORT_PART | WEIR_ENDPOINT_DESCRIPTORS;
    info.max_links = max_links();
    info.max_cold_links = std::min<uint32_t>(info.max_cold_links, Inbox::link_count);
}

Descriptor Endpoint::reach(const weir_dial& dial) const {
    if (!is_same_host(part_, dial.part)) fail(WEIR_ERR_UNSUPPORTED, "the peer is on another host");
    return connect_socket(dial.incarnation);
}

weir_link* Endpoint::connect(const weir_dial& request, weir_owner* owner) {
    return dial(std::make_unique<Link>(*this, reach(request)), request, owner);
}

weir_link* Endpoint::connect_cold(const weir_dial& request, weir_owner* owner) {
    return dial(std::make_unique<ColdLink>(*this, reach(request)), request, owner, true);
}

std::unique_ptr<stream::Link> Endpoint::admit_cold(Descriptor socket) {
    return std::make_unique<ColdLink>(*this, std::move(socket));
}

void Endpoint::answer(int socket, std::span<const std::byte> word) {
    const int inbox = inbox_.descriptor();
    if (stream::send_enclosing(socket, word.data(), word.size(), {&inbox, 1}) < 0)
        fail(WEIR_AGAIN, "answering the peer's shmem socket: {}", describe_errno(errno));
}

std::unique_ptr<stream::Link> Endpoint::admit(Descriptor socket) {
    if (peer_of(socket.get()).uid != geteuid()) return nullptr;
    return std::make_unique<Link>(*this, std::move(socket));
}

[[gnu::noinline]] int Endpoint::poll_expected() {
    if (++hinted_polls_ % hinted_polls_per_full_one == 0) return poll_all();
    if (expected_->has_record()) {
        take_lone(*expected_);
        expected_ = nullptr;
        return 1;
    }
    if (misses_ == most_misses) return poll_all();
    ++misses_;
    return 0;
}

// The other links and the chores have just had a poll, or will soon.
[[gnu::noinline, gnu::flatten]] int Endpoint::take_lone(Link& link) {
    had_lull_ = false;
    link.attempt([&] { link.receive_one(); });
    return 1;
}

[[gnu::noinline, gnu::flatten]] int Endpoint::poll_from(Link& first) {
    for (Link *link = &first, *next = nullptr; link; link = next) {
        next = hot_.after(*link);
        if (link == &first || link->has_record()) link->attempt([&] { link->receive(); });
    }
    return are_chores_due() ? do_chores(true) : 1;
}

[[gnu::noinline]] int Endpoint::do_chores(bool moved) {
    hasten_chores();
    if (std::exchange(napping_, false)) {
        doorbell_.nap.store(0, std::memory_order_relaxed);
        inbox_.show_life();
    }
    if (doorbell_.any.load(std::memory_order_relaxed)) moved |= answer_doorbell();
    moved |= resume_stalled();
    if (!moved || polls_to_cooling_ <= 0) confirm_written();
    if (polls_to_cooling_ <= 0) {
        polls_to_cooling_ = polls_to_cool;
        cool_idle();
        inbox_.show_life();
    }
    if (stalled_.empty() && stalled_cold_.empty()) {
        polls_to_chores_ =
            written_.empty() ? polls_to_cooling_ : std::min(polls_to_cooling_, polls_to_confirm);
        polls_to_cooling_ -= polls_to_chores_;
    }
    if (!has_notices()) return moved;
    deliver_notices();
    return 1;
}

void Endpoint::hasten_chores() { polls_to_cooling_ += std::exchange(polls_to_chores_, 0); }

void Endpoint::stall(Link& link) {
    stalled_.include(link);
    hasten_chores();
}

void Endpoint::stall(ColdLink& link) {
    stalled_cold_.include(link);
    hasten_chores();
}

bool Endpoint::answer_doorbell() {
    doorbell_.any.exchange(0);
    bool moved = inbox_.poll();
    for (size_t button = 0; button < unwatched_.size(); ++button) {
        std::atomic<uint8_t>& pressed = doorbell_.buttons[button];
        if (!pressed.load(std::memory_order_relaxed) || !pressed.exchange(0)) continue;
        for (Link& link : unwatched_[button]) {
            if (!link.has_record()) continue;
            moved = true;
            if (hot_count_ < max_hot) heat(link);
            link.attempt([&] {
                if (!link.peer_doorbell_) link.read_socket();  // the dialler sent it before its first frame
                link.receive();
            });
            if (link.carrying() && !link.hot_ && link.has_record()) doorbell_.press(button);
        }
    }
    return moved;
}

bool Endpoint::resume_stalled() {
    bool moved = false;
    for (Link& link : stalled_) link.attempt([&] { moved |= link.resume(); });
    for (ColdLink& link : stalled_cold_) link.attempt([&] { moved |= link.resume(); });
    return moved;
}

// Finishes what Link::announce() began, for links that have had nothing new since the last call.
void Endpoint::confirm_written() {
    for (Link& link : written_) {
        if (std::exchange(link.just_written_, false)) continue;
        written_.remove(link);
        fence();  // pairs with the one in cool(): the reader sees the record, or we see that it has stopped
        link.ring_if_unwatched();
    }
}

void Endpoint::cool_idle() {
    for (Link& link : hot_) {
        if (!std::exchange(link.just_read_, false)) cool(link);
    }
}

void Endpoint::heat(Link& link) {
    hot_.remove(link);  // from its button's list
    hot_.push_back(link);
    ++hot_count_;
    link.hot_ = true;
    link.reader_->channel().polled.store(1, std::memory_order_relaxed);
}

void Endpoint::cool(Link& link) {
    expected_ = nullptr;
    hot_.remove(link);
    hot_count_ -= std::exchange(link.hot_, false);
    unwatched_[link.button_].push_back(link);
    link.reader_->channel().polled.store(0, std::memory_order_relaxed);
    fence();
    if (link.has_record()) doorbell_.press(link.button_);
}

void Endpoint::enrol(Link& link) {
    link.button_ = next_button_++ % unwatched_.size();
    link.reader_->channel().button.store(link.button_, std::memory_order_relaxed);
    cool(link);
}

void Endpoint::forget(Link& link) {
    expected_ = nullptr;
    hot_count_ -= std::exchange(link.hot_, false);
    hot_.remove(link);
    written_.remove(link);
    stalled_.remove(link);
}

bool Endpoint::arm() {
    for (Link& link : hot_) cool(link);
    for (Link& link : stalled_) link.writer_->channel().wants_room.store(1, std::memory_order_relaxed);
    napping_ = true;
    hasten_chores();
    doorbell_.nap.store(++naps_, std::memory_order_relaxed);
    // After the nap, since a reader clears the request whether or not it finds one.
    for (ColdLink& link : stalled_cold_) link.ask_to_be_woken();
    fence();
    while (Link* link = written_.pop_front()) link->ring_if_unwatched();

    bool idle = !doorbell_.any.load(std::memory_order_relaxed);
    for (Link& link : stalled_) link.attempt([&] { idle &= !link.can_resume(); });
    for (ColdLink& link : stalled_cold_) idle &= !link.can_resume();
    return idle && !has_notices();
}

void Endpoint::counters(weir_sink& sink) {
    report_counters(sink);
    sink.number(&sink, "hot_links", hot_count_);
    sink.number(&sink, "lanes.used", lanes_in_.used() + lanes_out_.used());
    sink.number(&sink, "lanes.limit", 2 * Lanes::affordable(max_links()));
    sink.number(&sink, "wake_ups_sent", wake_ups_sent_);
}

}  // namespace weir::shmem
