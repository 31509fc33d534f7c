// One member's random puts, gets, atomics and flushes, checked by looking straight into the target's window.
#pragma once

#include "tests/sessions/member.hpp"

namespace weir::test {

class Accesses {
public:
    explicit Accesses(Member& member);

    // Each is false if it found no room.
    bool put(size_t target);
    bool get(size_t target);
    bool atomic(size_t target);
    bool draw_ticket(size_t target);
    void flush(size_t target);
    void flush_all();

    // At the end: each atomic must have run once, and no put a second time.
    void check_windows();
    // And each put and get must count once in its region's traffic.
    void check_traffic();

private:
    // A stretch of a target's window, which is painted again when the last operation on it lets go.
    struct Stretch;
    using Hold = std::shared_ptr<Stretch>;
    struct Slot {
        std::weak_ptr<Stretch> user;
        Span last_used;
    };
    struct Target {
        Slot slots[Window::slots_each];
        std::vector<Hold> unflushed;
        uint64_t cells[Window::types] = {};  // as they will be when every atomic posted has run
    };

    Hold reserve(size_t target);
    void count(const Stretch& stretch);
    void read(const Hold& stretch);
    void post_flush(weir_peer peer, std::vector<Hold> puts);
    bool post_atomic(size_t target, const uint64_t& cell, weir_atomic_args args,
                     std::function<void(uint64_t)> fetched);
    Window& window(size_t target) const { return member_.ledger.accounts[target].window; }

    Member& member_;
    Target targets_[Ledger::max_members];
};

}  // namespace weir::test
