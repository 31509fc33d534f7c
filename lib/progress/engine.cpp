#include "lib/progress/engine.hpp"

#include <malloc.h>

#include "lib/base/best_effort.hpp"
#include "lib/base/rivals.hpp"

namespace weir {
namespace {

constexpr uint64_t rivals_per_slowdown = 8;
constexpr uint64_t most_slowdown = 10;
constexpr Time shrink_period = second;
constexpr size_t worth_a_trim = 4 << 20;

}  // namespace

// What fails here for want of memory is tried again, and must not keep the application from its completions.
[[gnu::noinline, gnu::flatten]] bool Engine::advance() noexcept {
    bool moved = false;
    best_effort([&] {
        to_.dialer.route_wanted();
        moved = to_.links.advance();
    });
    return moved;
}

size_t Engine::poll(weir_completion* to, size_t capacity) {
    Pace& pace = to_.pace;
    const bool look = pace.is_look_due();
    pace.count_poll();
    if (look) {
        const Time time = now();
        keep_house(time, pace.look(time, to_.links.is_unsettled(time)), true);
        attend(time);
        progress_thread_.note_poll(time);
    }
    const bool moved = progress();
    if (moved && to_.completions.empty()) progress();  // as in weir_poll()
    if (moved || (capacity > 0 && !to_.completions.empty())) pace.note_work();
    return to_.completions.take(to, capacity);
}

[[gnu::noinline]] void Engine::keep_house(Time time, bool descriptors, bool by_owner) {
    to_.pace.set_clock(time);
    // A goodbye that waits at a listener must be heard before a keep-alive finds its sender gone.
    const bool sweeping = sweep_due() <= time;
    if ((descriptors || sweeping) && to_.watches.dispatch()) to_.pace.note_event();
    to_.rails.on_time(time);
    to_.links.on_time(time);
    to_.dialer.on_time(time);
    to_.exchange.on_time(time);
    to_.promotions.on_time(time);
    to_.holds.on_time(time);
    to_.buffering.on_time(time);
    to_.closings.on_time(time);
    best_effort([&] { to_.receiver.on_time(time); });
    to_.operations.complete_ended();
    if (to_.operations.due() <= time) best_effort([&] { to_.endings.expire(time); });
    if (sweeping) best_effort([&] { sweep(time, by_owner); });
}

[[gnu::noinline]] void Engine::attend(Time time) noexcept {
    best_effort([&] { to_.receiver.attend(time); });
}

Time Engine::sweep_due() const {
    return to_.keep_alives.due(
        to_.operations.gauge.used > to_.operations.undirected || to_.operations.has_copies(),
        to_.pace.slowdown());
}

void Engine::sweep(Time time, bool by_owner) {
    const uint64_t slowdown = by_owner ? rivals::count() / rivals_per_slowdown : to_.pace.slowdown() / 2;
    to_.pace.set_slowdown(std::clamp<uint64_t>(slowdown, 1, most_slowdown));
    to_.operations.offer_room();
    to_.keep_alives.sweep(time);
    to_.paths.refresh();
    to_.stripes.sweep(time);
    to_.links.sweep();
    to_.initiator.call_for_usage();
    if (to_.promotions.close_idle_links(time)) to_.retained.free_spares();
    // A handle must last until the application has had the completions that hold it.
    if (to_.completions.empty() && (by_owner || !has_events_)) to_.sessions.forget_departed();
    to_.link_store.shrink();
    to_.session_store.shrink();
    to_.pins.sweep();
    if (time < next_shrink_) return;
    next_shrink_ = time + shrink_period;
    to_.endings.shrink();
    // The heap would keep what lies below a block that is still in use.
    if (to_.operations.shrink() + to_.receiver.shrink() + to_.completions.shrink() > worth_a_trim)
        malloc_trim(0);
}

Time Engine::due() const {
    return std::min({to_.operations.due(), to_.rails.due(), to_.links.due(), to_.dialer.due(),
                     to_.exchange.due(), to_.promotions.due(), to_.holds.due(), to_.buffering.due(),
                     to_.receiver.due(), to_.closings.due(), sweep_due()});
}

// A link that is left with work after a push is full, and its transport will say when it has room.
bool Engine::arm() {
    to_.pace.alert(Pace::descriptors);
    return !push() && to_.rails.arm();
}

bool Engine::run_until(const std::function<bool()>& done, Time deadline, Time period) {
    to_.rails.expect_any();
    while (!done()) {
        const Time time = now();
        keep_house(time, true, false);
        const bool moved = progress();
        if (done()) break;
        if (time >= deadline) return false;
        if (!moved && arm())
            to_.watches.wait(std::min({deadline, due(), period == never ? never : time + period}));
    }
    return true;
}

}  // namespace weir
