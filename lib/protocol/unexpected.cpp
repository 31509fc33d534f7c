#include "lib/protocol/unexpected.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr size_t worth_scanning = 8;
constexpr size_t senders_front = 32;

// A view keeps its pattern until it has gone unused for so many searches, since a change costs a full pass.
constexpr uint64_t view_tenure = 16;

}  // namespace

void Unexpected::remove(Envelope& envelope) {
    List<Envelope>::remove(envelope);
    for (View& view : views_) {
        if (view.index.holds(envelope)) view.index.remove(envelope, view.hash(envelope));
    }
}

void Unexpected::forget_indexes() {
    for (View& view : views_) view.index.clear();
}

size_t Unexpected::shrink() noexcept {
    size_t freed = 0;
    for (View& view : views_) freed += view.index.shrink();
    return freed;
}

[[gnu::noinline]] Envelope* Unexpected::search(const Selector& selector) {
    if (Envelope* near = scan(selector, worth_scanning)) return near;
    View* view = view_for(selector.pattern());
    if (!view) return scan(selector, SIZE_MAX);

    index_newcomers(*view);
    return view->index.find(selector.hash(), [&](const Envelope& envelope) {
        return selector.accepts(envelope.peer, envelope.tag);
    });
}

// One view by sender alone serves every mask.
Envelope* Unexpected::find_near_front(const Selector& selector) {
    if (Envelope* near = scan(selector, worth_scanning)) return near;
    const Selector by_sender{selector.peer, 0, UINT64_MAX};
    View* view = view_for(by_sender.pattern());
    if (!view) return nullptr;
    index_newcomers(*view);
    size_t left = senders_front;
    Envelope* found = view->index.find(by_sender.hash(), [&](const Envelope& envelope) {
        return selector.accepts(envelope.peer, envelope.tag) || --left == 0;
    });
    return left > 0 ? found : nullptr;
}

void Unexpected::index_newcomers(View& view) {
    Envelope* first = nullptr;
    for (Envelope* at = envelopes_.last(); at && !view.index.holds(*at); at = envelopes_.before(*at))
        first = at;
    for (Envelope* at = first; at; at = envelopes_.after(*at))
        view.index.insert(*at, [&](const Envelope& envelope) { return view.hash(envelope); });
}

Envelope* Unexpected::scan(const Selector& selector, size_t most) {
    for (Envelope* at = envelopes_.first(); at && most-- > 0; at = envelopes_.after(*at)) {
        if (selector.accepts(at->peer, at->tag)) return at;
    }
    return nullptr;
}

Unexpected::View* Unexpected::view_for(const Pattern& pattern) {
    ++searches_;
    auto* view =
        std::find_if(views_.begin(), views_.end(), [&](const View& each) { return each.pattern == pattern; });
    if (view == views_.end()) {
        view = std::min_element(views_.begin(), views_.end(), [](const View& left, const View& right) {
            return left.last_search < right.last_search;
        });
        if (view->last_search != 0 && searches_ - view->last_search < view_tenure) return nullptr;
        view->index.clear();
        view->pattern = pattern;
    }
    view->last_search = searches_;
    return view;
}

}  // namespace weir
