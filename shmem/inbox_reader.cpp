#include "shmem/inbox_reader.hpp"

#include "shmem/cold_link.hpp"

namespace weir::shmem {
namespace {

constexpr Time sweep_period = 150 * millisecond;

// Any neighbour could have done it, so the link breaks and its session goes on.
[[noreturn]] void reject() { fail(WEIR_ERR_PEER_LOST, "this worker's shared inbox was found corrupt"); }

}  // namespace

InboxReader::InboxReader(const weir_core& core, uint64_t incarnation)
    : core_(core),
      incarnation_(incarnation),
      memory_(create_memory("weir-inbox", sizeof(Inbox))),
      inbox_(map<Inbox>(memory_)),
      knocker_(incarnation),
      watch_(core, *this) {
    place_here(inbox_.get(), sizeof(Inbox));
    watch_.set(knocker_.descriptor(), EPOLLIN);
}

// ---- Seats ----

uint32_t InboxReader::seat(ColdLink& link) {
    const size_t index = std::ranges::find(places_, nullptr, &Place::link) - places_.begin();
    if (index == Inbox::link_count) fail(WEIR_AGAIN, "the inbox has no free seat");
    if (index == places_.size()) places_.emplace_back();
    generations_ = generations_ % (UINT32_MAX / Inbox::link_count) + 1;
    const auto name = static_cast<uint32_t>(generations_ * Inbox::link_count + index);
    places_[index] = {&link, name};
    inbox_->seats[index] = name;
    return name;
}

void InboxReader::unseat(uint32_t name) noexcept {
    inbox_->seats[name % Inbox::link_count] = 0;
    places_[name % Inbox::link_count] = {};
}

InboxReader::Place* InboxReader::find(uint32_t name) {
    return link_named(name) ? &places_[name % Inbox::link_count] : nullptr;
}

void InboxReader::suspect(uint32_t name) {
    inbox_->leavers.set(name);
    inbox_->doorbell.any = 1;
    core_.wake_at(&core_, 0);
}

// ---- Reading ----

bool InboxReader::poll() {
    const bool moved = take_filled();
    inbox_->leavers.take([&](size_t index) {
        if (index < places_.size() && places_[index].link) see_off(places_[index]);
    });
    if (!moved) return false;
    show_life();
    // Pairs with the fence in arm(): a writer sees what was taken, or we see that it sleeps.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    inbox_->sleepers.take([&](size_t index) {
        if (index < places_.size() && places_[index].link) places_[index].link->wake();
    });
    return true;
}

// Each block and its link are asked for several turns ahead, so that their waits for memory overlap.
bool InboxReader::take_filled() {
    constexpr size_t lead = 3;
    std::array<uint16_t, Inbox::block_count + Inbox::link_count> blocks;
    size_t count = 0;
    inbox_->filled.take([&](size_t block) { blocks[count++] = block; });
    const auto link_at = [&](size_t at) -> const ColdLink* {
        if (at >= count) return nullptr;
        return link_named(inbox_->label(blocks[at]).contents.load(std::memory_order_relaxed).link);
    };
    for (size_t at = 0; at < count; ++at) {
        if (at + 3 * lead < count) inbox_->prefetch(blocks[at + 3 * lead]);
        if (const ColdLink* link = link_at(at + 2 * lead)) link->prefetch();
        if (const ColdLink* link = link_at(at + lead)) link->prefetch_owner();
        take(blocks[at]);
    }
    return count > 0;
}

void InboxReader::ring(size_t block) {
    inbox_->filled.set(block);
    inbox_->doorbell.any = 1;
}

// A link's earlier blocks were all finished before this one was begun, though their bits may come later.
void InboxReader::take(size_t block) {
    std::atomic<Inbox::Contents>& label = inbox_->label(block).contents;
    Inbox::Contents contents = label.load(std::memory_order_acquire);
    if (contents == Inbox::Contents{}) return;
    if (Place* place = find(contents.link)) {
        place->link->attempt([&] {
            for (size_t earlier = 0; contents.sequence != place->sequence; ++earlier) {
                if (earlier == Inbox::blocks_per_link || !take_next(*place)) reject();
            }
            take_in_turn(*place, block, contents);
        });
    }
    if (!find(contents.link)) label.compare_exchange_strong(contents, {});
}

// False unless that emptied a block.
bool InboxReader::take_next(Place& place) {
    for (size_t index = 0; index <= Inbox::block_count; ++index) {
        const size_t block = index == 0 ? Inbox::cell_of(place.name) : index - 1;
        const Inbox::Contents contents = inbox_->label(block).contents.load(std::memory_order_acquire);
        if (contents.link == place.name && contents.sequence == place.sequence)
            return take_in_turn(place, block, contents);
    }
    return false;
}

// If the writer has added to the block meanwhile, it stays, and the writer rings again.
bool InboxReader::take_in_turn(Place& place, size_t block, Inbox::Contents contents) {
    const size_t end = size_t{contents.end} * 8;
    if (end > inbox_->bytes(block).size()) reject();
    const std::byte* const bytes = inbox_->bytes(block).data();
    for (size_t at = std::max<size_t>(contents.begin, place.read) * 8; at < end;) {
        const Stamp stamp =
            reinterpret_cast<const std::atomic<Stamp>*>(bytes + at)->load(std::memory_order_relaxed);
        const std::byte* const body = bytes + at + sizeof stamp;
        at += inbox_record_size(stamp.length);
        if (at > end) reject();
        place.link->receive(stamp, body);
    }
    place.read = contents.end;
    if (!inbox_->label(block).contents.compare_exchange_strong(contents, {})) return false;
    ++place.sequence;
    place.read = 0;
    return true;
}

void InboxReader::see_off(Place& place) {
    ColdLink& link = *place.link;
    link.attempt([&] {
        if (!link.has_peer_left()) return;
        for (size_t count = 0; count < Inbox::blocks_per_link && take_next(place);) ++count;
        link.break_off(WEIR_ERR_PEER_LOST, "the shmem link was closed");
    });
}

// ---- What writers leave behind ----

void InboxReader::sweep() {
    if (const Time time = now(); time - swept_ >= sweep_period) {
        swept_ = time;
    } else {
        return;
    }
    show_life();
    for (size_t block = 0; block < Inbox::block_count + places_.size(); ++block) {
        Inbox::Label& label = inbox_->label(block);
        uint64_t writer = label.writer.load(std::memory_order_relaxed);
        const bool is_abandoned = writer != 0 && knocker_.knock(writer) == Knocker::Answer::gone &&
                                  label.writer.compare_exchange_strong(writer, 0);
        if (!is_abandoned && label.contents.load(std::memory_order_relaxed) == Inbox::Contents{}) continue;
        ring(block);
        core_.wake_at(&core_, 0);
    }
}

}  // namespace weir::shmem
