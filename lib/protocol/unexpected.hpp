// Messages that wait for a receive, indexed on demand for the patterns that the application uses.
#pragma once

#include <array>

#include "lib/protocol/frames.hpp"
#include "lib/protocol/index.hpp"
#include "lib/protocol/pattern.hpp"
#include "support/list.hpp"

namespace weir {

struct SmallBlock;

// What a request to send brought, where it came with an offer.
struct OfferedSend : Hook<> {
    uint64_t send;
    wire::Offer offer;
};

struct Envelope : Hook<> {
    static constexpr size_t indexes = 3;

    // Where the payload is.
    enum class Place : uint8_t { within, block, heap, sender, withdrawn };

    Chain<Envelope> chains[indexes];
    Peer* peer = nullptr;
    uint64_t tag = 0;
    uint64_t data = 0;
    uint64_t arrival = 0;  // its number among all that have come
    uint64_t length : 48 = 0;
    Place place : 8 = Place::within;
    uint8_t flags : 5 = 0;  // the frame's
    bool is_offered : 1 = false;
    bool after_gap : 1 = false;
    bool claimed : 1 = false;
    union {
        std::byte within[8];
        SmallBlock* block;
        std::byte* heap;
        OfferedSend* offered;
        uint64_t bare_send = 0;
    };

    uint64_t send() const { return is_offered ? offered->send : bare_send; }
    wire::Offer offer() const { return is_offered ? offered->offer : wire::Offer{}; }
};

// An index that has just doubled has two buckets for so many items.
inline constexpr size_t envelope_load = 3;
static_assert(sizeof(Envelope) + Envelope::indexes * 2 * sizeof(void*) / envelope_load <= 128);

class Unexpected {
public:
    List<Envelope>& all() { return envelopes_; }

    void add(Envelope& envelope) { envelopes_.push_back(envelope); }
    void remove(Envelope& envelope);
    // Before envelopes' peers are changed.
    void forget_indexes();
    size_t shrink() noexcept;

    // The oldest that the selector accepts.
    Envelope* find(const Selector& selector) {
        Envelope* oldest = envelopes_.first();
        if (!oldest || selector.accepts(oldest->peer, oldest->tag)) return oldest;
        return search(selector);
    }

    // The same for a directed selector, but null unless that is among its sender's first few.
    Envelope* find_near_front(const Selector& selector);

private:
    struct View {
        Index<Envelope> index;
        Pattern pattern{};
        uint64_t last_search = 0;

        uint64_t hash(const Envelope& envelope) const { return pattern.hash(envelope.peer, envelope.tag); }
    };

    Envelope* search(const Selector& selector);
    Envelope* scan(const Selector& selector, size_t most);
    View* view_for(const Pattern& pattern);
    void index_newcomers(View& view);

    List<Envelope> envelopes_;  // for each view, those in its index come first
    std::array<View, Envelope::indexes> views_{{{Index<Envelope>(0, envelope_load)},
                                                {Index<Envelope>(1, envelope_load)},
                                                {Index<Envelope>(2, envelope_load)}}};
    uint64_t searches_ = 0;
};

}  // namespace weir
