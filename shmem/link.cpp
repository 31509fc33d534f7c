#include "shmem/link.hpp"

#include <sys/socket.h>

#include "shmem/endpoint.hpp"

namespace weir::shmem {
namespace {

Mapping<Doorbell> map_doorbell(const stream::Enclosures& enclosed) {
    if (enclosed.truncated) fail_errno("receiving the peer's shared memory", EMFILE);
    return map<Doorbell>(enclosed.descriptors[0]);
}

}  // namespace

Link::Link(Endpoint& endpoint, Descriptor socket)
    : stream::Link(endpoint, std::move(socket)), endpoint_(endpoint) {
    max_frame = frame_limit;
    max_bulk = bulk_limit;
}

// ---- Beginning and end ----

// The acceptor makes the segment, and the dialler answers with its own doorbell. A hello encloses nothing:
// descriptors waiting in backlogs would count against the user's `ulimit -n`.
std::vector<int> Link::enclose() {
    segment_memory_ = {};
    Descriptor memory = create_memory("weir-link", sizeof(Segment));
    segment_ = map<Segment>(memory);
    segment_memory_ = std::move(memory);
    return {endpoint_.inbox_.descriptor(), segment_memory_.get()};
}

void Link::start(stream::Enclosures* enclosed) {
    const bool dialler = enclosed != nullptr;
    segment_memory_ = {};
    if (dialler) {
        peer_doorbell_ = map_doorbell(*enclosed);
        segment_ = map<Segment>(enclosed->descriptors[1]);
        endpoint_.answer(socket(), std::as_bytes(std::span("")));
    }
    Channel& in = dialler ? segment_->to_dialler : segment_->to_acceptor;
    Channel& out = dialler ? segment_->to_acceptor : segment_->to_dialler;
    place_here(&in, sizeof in);
    const pid_t pid = peer_of(socket()).pid;
    peer_memory_ = PeerMemory(pid);
    deposits_.emplace(in.hatch, pid);
    reader_.emplace(*segment_, dialler, endpoint_.lanes_in_, endpoint_.core());
    writer_.emplace(out, endpoint_.lanes_out_);
    watch();
    endpoint_.enrol(*this);
}

void Link::stop() noexcept {
    endpoint_.forget(*this);
    writer_.reset();
    reader_.reset();
    peer_doorbell_.reset();
    if (deposits_) deposits_->end(take_socket());
}

// What is in the ring outlives this end's mapping, and the socket's end makes the peer look.
void Link::drain() {
    if (writer_->payload_left() == 0) finish();
}

// False once the peer has gone.
[[gnu::noinline]] bool Link::read_socket() {
    std::array<char, 64> wake_ups;
    stream::Enclosures enclosed;
    const ssize_t got = stream::receive_enclosed(socket(), wake_ups.data(), wake_ups.size(), enclosed);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    if (!peer_doorbell_) peer_doorbell_ = map_doorbell(enclosed);
    return true;
}

void Link::hear() {
    if (read_socket()) return;
    // A ring and a lane hold only so much, whatever a peer that still has them mapped may do.
    constexpr int enough_turns = 64;
    for (int turn = 0; turn < enough_turns && stage() == Stage::open && has_record(); ++turn) {
        reader_->deliver(owner());
    }
    break_off(WEIR_ERR_PEER_LOST, "the shmem connection was closed");
}

// Every peer can write to the doorbell, so a faulty one could hide another's ring, though only until now.
void Link::probe() {
    if (!writer_) return;
    writer_->refresh();
    if (!has_record()) return;
    endpoint_.doorbell_.press(button_);
    endpoint_.core().wake_at(&endpoint_.core(), 0);
}

// ---- Receiving ----

void Link::begin_reading() {
    if (stage() != Stage::open) [[unlikely]]
        fail(WEIR_ERR_PROTOCOL, "the peer wrote to a link that was closing");
    just_read_ = true;
    // Or the next poll would wait for that line before it could see to the other links.
    if (endpoint_.hot_count_ > 1) [[unlikely]]
        reader_->prefetch_second();
}

// False if this end has not spoken since it last read.
bool Link::end_turn() {
    if (!std::exchange(has_spoken_, false)) return false;
    if (++turns_ % Baton::turns_per_timing == 0)
        reader_->baton().note_turns(now(), endpoint_.hot_count_ <= 1);
    return true;
}

// Where the two ends trade one record for another, looking for a second would take the line that the peer is
// about to write. It is done now and then all the same, or a faster peer would be left ever further behind.
void Link::receive() {
    constexpr uint8_t turns_per_full_one = 32;
    if (end_turn() && turns_ % turns_per_full_one != 0) return receive_one();
    begin_reading();
    if (reader_->deliver(owner())) tell_of_room();
}

void Link::receive_one() {
    begin_reading();
    if (reader_->deliver_short(owner())) [[likely]] {
        // An answer that is written before the peer has taken its line back travels at no further cost.
        // But a worker that waits for one of several busy peers tends to turn to another next.
        if (!endpoint_.expected_ || endpoint_.hot_count_ == 1)
            claim_line(is_baton_ready() ? reader_->baton().body() : writer_->body());
        if (reader_->give_room_if_due()) tell_of_room();
    } else {
        receive_long();
    }
    writer_->expect_answer();
    end_turn();
}

// It may get a long answer, which needs the latest word on room.
[[gnu::noinline, gnu::flatten]] void Link::receive_long() {
    prefetch_line(&writer_->channel().ring_read);
    if (reader_->deliver_one(owner())) tell_of_room();
}

void Link::tell_of_room() {
    // Pairs with the fence in arm(): the writer sees the room, or we see that it wants some.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (reader_->channel().wants_room.load(std::memory_order_relaxed)) wake();
}

// ---- Sending ----

bool Link::find_room(size_t length) noexcept {
    if (writer_) attempt([&] { writer_->refresh(); });
    if (!writer_) return false;
    if (has_room(length)) return true;
    room_wanted_ = length;
    endpoint_.stall(*this);
    return false;
}

[[gnu::always_inline]] inline void Link::pass_baton(size_t length) {
    reader_->baton().pass(writer_->position(), reader_->position(), length);
    writer_->note_bypass();
}

void Link::commit(size_t length) {
    has_reserved_baton_ ? pass_baton(length) : writer_->publish(Stamp::Kind::frame, length, length);
    announce();
}

[[gnu::always_inline]] inline void Link::send_tiny(const ShortFrame& frame) {
    // In an exchange the peer's record is there already, and can come while this store waits for its line.
    if (!has_spoken_) reader_->prefetch_next();
    if (is_baton_ready()) {
        frame.write(reader_->baton().body());
        pass_baton(frame.size());
    } else [[likely]] {
        frame.write(writer_->body());
        writer_->publish(Stamp::Kind::frame, frame.size(), ShortFrame::largest_tiny);
    }
    announce();
}

weir_status Link::send(weir_link* link, uint64_t first, uint64_t second, uint64_t third, const void* payload,
                       size_t length) {
    if (length >= line_size) [[unlikely]]
        return send_kept(link, first, second, third, payload, length) ? WEIR_OK : WEIR_AGAIN;
    return send_frame<Link>(link, first, second, third, payload, length);
}

[[gnu::noinline]] const void* Link::send_kept(weir_link* carrier, uint64_t first, uint64_t second,
                                              uint64_t third, const void* payload, size_t length) {
    Link& link = of(carrier);
    const size_t size = ShortFrame::header + length;
    if (size >= Shuttles::least_bytes && link.has_room(1) && link.reader_->shuttles().has_one())
        return link.send_shuttle({first, second, third, payload, length});
    if (!link.has_room(size) && !link.find_room(size)) [[unlikely]]
        return nullptr;
    auto* const frame = static_cast<std::byte*>(link.writer_->body());
    // The reader takes the first line back as soon as it is touched, so that is written last.
    constexpr size_t in_first_line = line_size - sizeof(Stamp) - ShortFrame::header;
    link.writer_->copy(line_size, static_cast<const std::byte*>(payload) + in_first_line,
                       length - in_first_line);
    ShortFrame{first, second, third, payload, in_first_line}.write(frame);
    link.writer_->publish(Stamp::Kind::frame, size, size);
    link.announce();
    return frame + ShortFrame::header;
}

// Gives where the payload lies.
const void* Link::send_shuttle(const ShortFrame& frame) {
    Shuttles& shuttles = reader_->shuttles();
    const bool which = shuttles.give_one();
    frame.write(shuttles.frame(which));
    *static_cast<uint8_t*>(writer_->body()) = which;
    writer_->publish(Stamp::Kind::shuttle, frame.size(), 1);
    announce();
    return shuttles.frame(which) + ShortFrame::header;
}

weir_status Link::send_bulk(const weir_bulk& bulk, int& copied) {
    if (!reserve(heading_size(bulk))) return WEIR_AGAIN;
    writer_->begin_bulk(bulk);
    announce();
    token_ = bulk.token;
    attempt([&] { push_payload(); });
    copied = writer_ && writer_->payload_left() == 0;
    if (writer_ && !copied) endpoint_.stall(*this);
    return WEIR_OK;
}

bool Link::push_payload() {
    size_t pieces = 0;
    for (; pieces < lane_size / lane_piece && writer_->payload_left() > 0; ++pieces) {
        if (!writer_->piece_fits()) writer_->refresh();
        if (!writer_->piece_fits()) break;
        writer_->write_piece();
        announce();
    }
    return pieces > 0;
}

bool Link::can_resume() {
    writer_->refresh();
    return writer_->payload_left() > 0 ? writer_->piece_fits() : writer_->fits(room_wanted_);
}

// Goes on with a link that ran out of room, and says whether it could.
bool Link::resume() {
    if (!can_resume()) return false;
    const bool had_payload = push_payload();
    if (writer_->payload_left() > 0) return true;
    endpoint_.stalled_.remove(*this);
    std::atomic<uint8_t>& wants_room = writer_->channel().wants_room;
    if (wants_room.load(std::memory_order_relaxed)) wants_room.store(0, std::memory_order_relaxed);
    if (stage() == Stage::draining) {
        finish();
    } else if (had_payload) {
        endpoint_.core().done(owner(), token_);
    }
    return true;
}

// Without a fence this can miss a reader that stops polling at the same moment. So the endpoint looks again,
// behind one fence, when the burst is over.
[[gnu::always_inline]] inline void Link::announce() {
    just_written_ = has_spoken_ = true;
    if (!endpoint_.written_.contains(*this)) [[unlikely]] {
        endpoint_.written_.push_back(*this);
        endpoint_.hasten_chores();
    }
    ring_if_unwatched();
}

void Link::ring_if_unwatched() {
    if (!writer_->channel().polled.load(std::memory_order_relaxed)) [[unlikely]]
        ring();
}

[[gnu::noinline]] void Link::ring() {
    if (!peer_doorbell_) return;  // only if the dialler broke the protocol
    // A new reader may be choosing its button: it finds the record, or we find its choice.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    peer_doorbell_->press(writer_->channel().button.load(std::memory_order_relaxed));
    // Pairs with the fence in arm(): the reader sees the button, or we see its nap.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    wake();
}

// A socket too full to take the byte is readable already, and one that has ended is heard of elsewhere.
[[gnu::noinline]] void Link::wake() {
    const uint64_t nap = peer_doorbell_ ? peer_doorbell_->nap.load(std::memory_order_relaxed) : 0;
    if (nap == 0 || nap == last_nap_ended_) return;
    last_nap_ended_ = nap;
    ++endpoint_.wake_ups_sent_;
    ::send(socket(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace weir::shmem
