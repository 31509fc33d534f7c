#include "tests/sessions/accesses.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::test {
namespace {

// Values of every type travel here in the first bytes of a zeroed word.
template <typename T>
uint64_t to_word(T value) {
    uint64_t word = 0;
    std::memcpy(&word, &value, sizeof value);
    return word;
}

template <typename T>
T from_word(uint64_t word) {
    T value;
    std::memcpy(&value, &word, sizeof value);
    return value;
}

struct Step {
    weir_atomic_op op;
    uint64_t operand, compare, result;
};

template <typename T>
Step pick_step(Random& random, uint64_t cell) {
    const T old = from_word<T>(cell);
    const T operand = static_cast<T>(static_cast<int64_t>(random.below(2001)) - 1000);
    const T compare = random.one_in(2) ? old : operand;
    auto op = static_cast<weir_atomic_op>(random.below(WEIR_ATOMIC_LOGICAL_XOR + 1));
    if (std::is_floating_point_v<T> && op >= WEIR_ATOMIC_AND && op <= WEIR_ATOMIC_XOR) op = WEIR_ATOMIC_ADD;

    Step step{op, to_word(operand), to_word(compare), cell};
    switch (op) {
        case WEIR_ATOMIC_ADD: step.result = to_word<T>(old + operand); break;
        case WEIR_ATOMIC_MIN: step.result = to_word(std::min(old, operand)); break;
        case WEIR_ATOMIC_MAX: step.result = to_word(std::max(old, operand)); break;
        case WEIR_ATOMIC_AND: step.result &= step.operand; break;
        case WEIR_ATOMIC_OR: step.result |= step.operand; break;
        case WEIR_ATOMIC_XOR: step.result ^= step.operand; break;
        case WEIR_ATOMIC_SWAP: step.result = step.operand; break;
        case WEIR_ATOMIC_COMPARE_SWAP: step.result = step.compare == cell ? step.operand : cell; break;
        case WEIR_ATOMIC_LOAD: break;
        case WEIR_ATOMIC_LOGICAL_AND: step.result = to_word<T>(old != 0 && operand != 0); break;
        case WEIR_ATOMIC_LOGICAL_OR: step.result = to_word<T>(old != 0 || operand != 0); break;
        case WEIR_ATOMIC_LOGICAL_XOR: step.result = to_word<T>((old != 0) != (operand != 0)); break;
    }
    return step;
}

// In the order of weir_type.
constexpr Step (*step_pickers[Window::types])(Random&, uint64_t) = {pick_step<int32_t>, pick_step<uint32_t>,
                                                                    pick_step<int64_t>, pick_step<uint64_t>,
                                                                    pick_step<float>,   pick_step<double>};

uint64_t offset_in(const Window& window, const void* place) {
    return static_cast<const uint8_t*>(place) - reinterpret_cast<const uint8_t*>(&window);
}

}  // namespace

struct Accesses::Stretch {
    ~Stretch() { paint(bytes); }

    size_t target;
    Span bytes;
    uint64_t contents;
};

Accesses::Accesses(Member& member) : member_(member) {
    for (size_t target = 0; target < member_.members; ++target) {
        for (auto& slot : window(target).slots[member_.rank]) paint(slot);
    }
}

Accesses::Hold Accesses::reserve(size_t target) {
    Random& random = member_.random;
    const size_t index = random.below(Window::slots_each);
    Slot& slot = targets_[target].slots[index];
    if (!slot.user.expired()) return nullptr;
    member_.require(is_painted(slot.last_used), "a put of {} bytes to {} landed after its flush",
                    slot.last_used.size(), target);

    const size_t length = Member::pick_length(random, Window::slot_size);
    slot.last_used = Span(window(target).slots[member_.rank][index])
                         .subspan(random.below(Window::slot_size - length + 1), length);
    Hold stretch(new Stretch{target, slot.last_used, random.next()});
    slot.user = stretch;
    return stretch;
}

bool Accesses::put(size_t target) {
    const Hold stretch = reserve(target);
    if (!stretch) return false;
    Random& random = member_.random;
    const size_t length = stretch->bytes.size();
    uint32_t flags = random.one_in(3) ? WEIR_QUIET : random.one_in(2) ? WEIR_DELIVERED : 0;
    if (length <= WEIR_INJECT_SIZE && random.one_in(3)) flags |= WEIR_INJECT;

    const Span contents = member_.contents(stretch->contents, length);
    const bool free_on_return = flags & WEIR_INJECT, free_at_end = !(flags & (WEIR_INJECT | WEIR_QUIET));
    const Span buffer = free_on_return || free_at_end ? member_.borrow(length) : contents;
    std::memmove(buffer.data(), contents.data(), length);

    const auto call = [&](void* user, weir_options& options) {
        const weir_peer peer = member_.peers[target];
        const uint64_t key = member_.ledger.accounts[target].key;
        const uint64_t offset = offset_in(window(target), stretch->bytes.data());
        if (!random.one_in(4))
            return weir_put(member_.worker, peer, key, offset, buffer.data(), length, user, &options);
        const std::vector<iovec> segments = member_.split(buffer);
        return weir_putv(member_.worker, peer, key, offset, segments.data(), segments.size(), user, &options);
    };
    const bool accepted = member_.post(flags, call, [=, this](const weir_completion&) {
        if (flags & WEIR_DELIVERED)
            member_.expect_contents(stretch->bytes, stretch->contents, "a delivered put");
        if (free_at_end) member_.give_back(buffer, length);
    });
    if (free_on_return) member_.give_back(buffer, length);
    if (accepted) count(*stretch);
    if (accepted && !(flags & WEIR_DELIVERED)) targets_[target].unflushed.push_back(stretch);
    return accepted;
}

bool Accesses::get(size_t target) {
    const Hold stretch = reserve(target);
    if (!stretch) return false;
    const Span contents = member_.contents(stretch->contents, stretch->bytes.size());
    std::memcpy(stretch->bytes.data(), contents.data(), contents.size());
    read(stretch);
    return true;
}

void Accesses::read(const Hold& stretch) {
    const Span buffer = member_.borrow(stretch->bytes.size());
    const auto call = [&](void* user, weir_options& options) {
        const weir_peer peer = member_.peers[stretch->target];
        const uint64_t key = member_.ledger.accounts[stretch->target].key;
        const uint64_t offset = offset_in(window(stretch->target), stretch->bytes.data());
        if (!member_.random.one_in(4))
            return weir_get(member_.worker, peer, key, offset, buffer.data(), buffer.size(), user, &options);
        const std::vector<iovec> segments = member_.split(buffer);
        return weir_getv(member_.worker, peer, key, offset, segments.data(), segments.size(), user, &options);
    };
    const bool accepted = member_.post(0, call, [=, this](const weir_completion&) {
        member_.expect_contents(buffer, stretch->contents, "a get");
        member_.give_back(buffer, buffer.size());
    });
    if (accepted) count(*stretch);
}

void Accesses::count(const Stretch& stretch) {
    Ledger::Account& account = member_.ledger.accounts[stretch.target];
    ++account.accesses;
    account.bytes_accessed += stretch.bytes.size();
}

void Accesses::flush(size_t target) {
    const std::vector<Hold> puts = std::exchange(targets_[target].unflushed, {});
    post_flush(member_.peers[target], puts);
    // It starts after the flush, so it must see the put.
    if (!puts.empty() && member_.random.one_in(2)) read(puts.back());
}

void Accesses::flush_all() {
    std::vector<Hold> puts;
    for (Target& target : targets_) {
        for (Hold& put : std::exchange(target.unflushed, {})) puts.push_back(std::move(put));
    }
    post_flush(WEIR_ANY_PEER, std::move(puts));
}

void Accesses::post_flush(weir_peer peer, std::vector<Hold> puts) {
    const auto call = [&](void* user, weir_options& options) {
        return weir_flush(member_.worker, peer, user, &options);
    };
    member_.post(0, call, [this, puts = std::move(puts)](const weir_completion&) {
        for (const Hold& put : puts) member_.expect_contents(put->bytes, put->contents, "a flushed put");
    });
}

bool Accesses::post_atomic(size_t target, const uint64_t& cell, weir_atomic_args args,
                           std::function<void(uint64_t)> fetched) {
    const auto word = std::make_shared<uint64_t>(0);
    args.fetched = fetched ? word.get() : nullptr;
    args = sized(args);
    const auto call = [&](void* user, weir_options& options) {
        return weir_atomic(member_.worker, member_.peers[target], member_.ledger.accounts[target].key,
                           offset_in(window(target), &cell), &args, user, &options);
    };
    const uint32_t flags = !fetched && member_.random.one_in(2) ? WEIR_QUIET : 0;
    return member_.post(flags, call, [word, fetched = std::move(fetched)](const weir_completion&) {
        if (fetched) fetched(*word);
    });
}

bool Accesses::atomic(size_t target) {
    const auto type = static_cast<weir_type>(member_.random.below(Window::types));
    uint64_t& predicted = targets_[target].cells[type];
    const Step step = step_pickers[type](member_.random, predicted);
    std::function<void(uint64_t)> fetched;
    if (step.op == WEIR_ATOMIC_LOAD || !member_.random.one_in(3)) {
        fetched = [=, this](uint64_t found) {
            member_.require(found == predicted, "an atomic at {} fetched {:#x} where {:#x} was due", target,
                            found, predicted);
        };
    }
    const weir_atomic_args args{
        .op = step.op, .type = type, .operand = &step.operand, .compare = &step.compare};
    if (!post_atomic(target, window(target).cells[member_.rank][type], args, std::move(fetched)))
        return false;
    predicted = step.result;
    return true;
}

bool Accesses::draw_ticket(size_t target) {
    const uint64_t one = 1;
    Ledger::Account& account = member_.ledger.accounts[target];
    return post_atomic(target, account.window.next_ticket,
                       {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one},
                       [&account](uint64_t ticket) {
                           ++account.tickets_drawn;
                           account.ticket_sum += ticket;
                       });
}

void Accesses::check_windows() {
    for (size_t target = 0; target < member_.members; ++target) {
        member_.require(std::ranges::equal(window(target).cells[member_.rank], targets_[target].cells),
                        "the atomics at {} left other values than were due", target);
        for (auto& slot : window(target).slots[member_.rank]) {
            member_.require(is_painted(slot), "a put to {} landed late, or in the wrong place", target);
        }
    }
    const Ledger::Account& own = member_.ledger.accounts[member_.rank];
    const uint64_t drawn = own.tickets_drawn;
    member_.require(own.window.next_ticket == drawn, "{} additions counted as {}", drawn,
                    own.window.next_ticket);
    member_.require(own.ticket_sum == drawn * (drawn - 1) / 2, "two additions fetched the same value");
}

void Accesses::check_traffic() {
    const Ledger::Account& own = member_.ledger.accounts[member_.rank];
    auto traffic = sized(weir_region_info{});
    eventually([&] {
        member_.collect(1);
        check(weir_region_query(member_.region, &traffic));
        return traffic.puts + traffic.gets >= own.accesses;
    });
    const uint64_t accesses = traffic.puts + traffic.gets, bytes = traffic.bytes_written + traffic.bytes_read;
    member_.require(accesses == own.accesses && bytes == own.bytes_accessed,
                    "{} accesses of {} bytes counted as {} of {}", own.accesses.load(),
                    own.bytes_accessed.load(), accesses, bytes);
}

}  // namespace weir::test
