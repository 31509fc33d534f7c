#include "tests/sessions/messages.hpp"

#include <algorithm>
#include <cstring>

namespace weir::test {
namespace {

constexpr int topic_shift = 48;
constexpr uint64_t number_bits = (uint64_t{1} << topic_shift) - 1;
constexpr uint64_t most_untaken = 200;  // from one member to another
constexpr size_t most_receives = 10;

}  // namespace

Messages::Shape Messages::shape_of(size_t from, size_t to, uint64_t number) const {
    Random source{member_.seed, from, to, number};
    return {Topic{source.below(untagged + 1)}, Member::pick_length(source, Member::longest), source.next(),
            source.one_in(2)};
}

weir_peer Messages::peer_of(Pattern wanted) const {
    return wanted.from == anyone ? WEIR_ANY_PEER : member_.peers[wanted.from];
}

uint32_t Messages::flags_of(Pattern wanted) { return wanted.topic == untagged ? WEIR_UNTAGGED : 0; }

uint64_t Messages::ignored_by(Pattern wanted) {
    return wanted.topic == any_tagged ? UINT64_MAX >> 1 : number_bits;
}

bool Messages::send(size_t to) {
    Ledger::Account& account = member_.ledger.accounts[to];
    const uint64_t number = account.sent_by[member_.rank];
    if (number >= account.taken_from[member_.rank] + most_untaken) return false;

    Random& random = member_.random;
    const Shape shape = shape_of(member_.rank, to, number);
    uint32_t flags = flags_of({to, shape.topic}) | (shape.has_data ? WEIR_WITH_DATA : 0);
    if (shape.length <= WEIR_INJECT_SIZE && random.one_in(3)) flags |= WEIR_INJECT;
    if (random.one_in(4)) flags |= WEIR_QUIET;
    if (random.one_in(8)) flags |= WEIR_DELIVERED;
    if (random.one_in(12)) flags |= WEIR_MATCHED;
    if (random.one_in(4)) flags |= WEIR_NO_CANCEL;

    // Nothing says when a quiet send's buffer is free. Any other is painted over at the first moment.
    const Span contents = member_.contents(shape.contents, shape.length);
    const bool free_on_return = flags & WEIR_INJECT, free_at_end = !(flags & (WEIR_INJECT | WEIR_QUIET));
    const Span buffer = free_on_return || free_at_end ? member_.borrow(shape.length) : contents;
    std::memmove(buffer.data(), contents.data(), shape.length);

    const auto call = [&](void* user, weir_options& options) {
        const weir_peer peer = member_.peers[to];
        const uint64_t tag = shape.topic << topic_shift | number;
        options.data = shape.contents;
        if (!random.one_in(5))
            return weir_send(member_.worker, peer, tag, buffer.data(), buffer.size(), user, &options);
        const std::vector<iovec> segments = member_.split(buffer);
        return weir_sendv(member_.worker, peer, tag, segments.data(), segments.size(), user, &options);
    };
    const bool accepted = member_.post(flags, call, [=, this](const weir_completion&) {
        if (free_at_end) member_.give_back(buffer, buffer.size());
    });
    if (free_on_return) member_.give_back(buffer, buffer.size());
    account.sent_by[member_.rank] += accepted;
    return accepted;
}

void Messages::receive() {
    Random& random = member_.random;
    const Pattern wanted{random.one_in(2) ? anyone : random.below(member_.members),
                         Topic{random.below(any_tagged + 1)}};
    if (random.one_in(3)) return probe(wanted, !random.one_in(3));
    if (posted_ < most_receives) post_receive(wanted);
}

void Messages::keep_receiving() {
    for (const Topic topic : {untagged, any_tagged}) {
        while (posted_for_[anyone][topic] < 2) post_receive({anyone, topic});
    }
}

bool Messages::all_taken() const {
    const Ledger::Account& account = member_.ledger.accounts[member_.rank];
    return std::equal(account.sent_by, account.sent_by + member_.members, account.taken_from);
}

void Messages::post_receive(Pattern wanted) {
    Random& random = member_.random;
    const bool multiple = random.one_in(10);
    const Span buffer = member_.borrow(Member::longest + (multiple ? 2 * KiB : 0));
    const uint32_t flags = flags_of(wanted) | (multiple           ? WEIR_MULTIPLE
                                               : random.one_in(4) ? WEIR_NO_CANCEL
                                                                  : 0);

    const auto call = [&](void* user, weir_options& options) {
        const uint64_t tag = wanted.topic << topic_shift;
        options.ignore = ignored_by(wanted);
        options.min_space = multiple ? Member::longest : 0;
        if (multiple || !random.one_in(5)) {
            return weir_receive(member_.worker, peer_of(wanted), tag, buffer.data(), buffer.size(), user,
                                &options);
        }
        const std::vector<iovec> segments = member_.split(buffer);
        return weir_receivev(member_.worker, peer_of(wanted), tag, segments.data(), segments.size(), user,
                             &options);
    };
    member_.post(flags, call,
                 [=, this, turn = ++turns_, used = size_t{0}](const weir_completion& done) mutable {
                     if (done.status == WEIR_OK && !(done.flags & WEIR_NO_MESSAGE)) {
                         uint8_t* place = multiple ? static_cast<uint8_t*>(done.buffer) : buffer.data();
                         take(turn, wanted, done, place);
                         used = std::max<size_t>(used, place + done.length - buffer.data());
                     }
                     if (done.flags & WEIR_MORE) return;
                     member_.give_back(buffer, used);
                     --posted_;
                     --posted_for_[wanted.from][wanted.topic];
                 });
    ++posted_;
    ++posted_for_[wanted.from][wanted.topic];
}

void Messages::probe(Pattern wanted, bool claim) {
    auto message = sized<weir_message>();
    const auto how = sized<weir_options>(
        {.flags = flags_of(wanted) | (claim ? WEIR_CLAIM : 0), .ignore = ignored_by(wanted)});
    const weir_status status =
        weir_probe(member_.worker, peer_of(wanted), wanted.topic << topic_shift, &message, &how);
    if (status == WEIR_ERR_NOT_FOUND) return;
    check(status);
    record(++turns_, wanted, message, nullptr, false);
    if (!claim) return;

    const Span buffer = member_.borrow(message.length);
    const auto call = [&](void* user, weir_options& options) {
        const std::vector<iovec> segments = member_.split(buffer);
        return weir_receive_claimed(member_.worker, message.claim, segments.data(), segments.size(), user,
                                    &options);
    };
    member_.post(0, call, [=, this, turn = ++turns_](const weir_completion& done) {
        member_.require(done.tag == message.tag && done.peer == message.peer, "a claim gave another message");
        take(turn, wanted, done, buffer.data());
        member_.give_back(buffer, buffer.size());
    });
}

Messages::Shape Messages::record(uint64_t turn, Pattern wanted, const weir_message& message,
                                 const void* place, bool taken) {
    const size_t from = member_.rank_of(message.peer);
    const uint64_t number = message.tag & number_bits;
    const Shape shape = shape_of(from, member_.rank, number);
    const bool has_data = message.flags & WEIR_HAS_DATA;
    member_.require(wanted.from == anyone || wanted.from == from, "a receive from {} matched {}", wanted.from,
                    from);
    member_.require(message.tag >> topic_shift == shape.topic && message.length == shape.length &&
                        has_data == shape.has_data && (!has_data || message.data == shape.contents),
                    "message {} from {} has another envelope than was sent", number, from);
    matches_.push_back({turn, wanted.topic, from, number, place, taken});
    return shape;
}

void Messages::take(uint64_t turn, Pattern wanted, const weir_completion& done, uint8_t* place) {
    const weir_message message{
        .peer = done.peer, .tag = done.tag, .data = done.data, .length = done.length, .flags = done.flags};
    const Shape shape = record(turn, wanted, message, place, true);
    member_.expect_contents({place, shape.length}, shape.contents, "a message");
    const size_t from = matches_.back().from;
    Ledger& ledger = member_.ledger;
    ++ledger.accounts[member_.rank].taken_from[from];
    if (from == member_.rank) return;
    const Time time = ledger.crossed_at = now(), before = std::exchange(taken_at_[from], time);
    if (time - before > ledger.longest_pause) ledger.longest_pause = time - before;
}

void Messages::check_order() {
    probe({anyone, untagged}, true);
    probe({anyone, any_tagged}, true);

    std::deque<uint64_t> untaken[anyone][untagged + 1];
    for (size_t from = 0; from < member_.members; ++from) {
        for (uint64_t number = 0; number < member_.ledger.accounts[member_.rank].sent_by[from]; ++number) {
            untaken[from][shape_of(from, member_.rank, number).topic].push_back(number);
        }
    }
    std::sort(matches_.begin(), matches_.end(), [](const Match& one, const Match& other) {
        return std::tie(one.turn, one.place, one.number) < std::tie(other.turn, other.place, other.number);
    });
    for (const Match& match : matches_) {
        std::deque<uint64_t>* oldest = nullptr;
        for (uint64_t topic = 0; topic <= untagged; ++topic) {
            std::deque<uint64_t>& queue = untaken[match.from][topic];
            const bool matches = match.topic == any_tagged ? topic != untagged : topic == match.topic;
            if (matches && !queue.empty() && (!oldest || queue.front() < oldest->front())) oldest = &queue;
        }
        member_.require(oldest, "message {} from {} came twice", match.number, match.from);
        member_.require(oldest->front() == match.number, "message {} from {} matched where {} was due",
                        match.number, match.from, oldest->front());
        if (match.taken) oldest->pop_front();
    }
}

}  // namespace weir::test
