#include "tests/sessions/member.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace weir::test {
namespace {

constexpr uint8_t paint_byte = 0xdd;
constexpr size_t guard_bytes = 64;

size_t rounded_size(size_t length) {
    return guard_bytes + (length > MiB ? Member::longest + 64 * KiB : std::bit_ceil(length));
}

}  // namespace

void paint(Span bytes) { std::memset(bytes.data(), paint_byte, bytes.size()); }

bool is_painted(Span bytes) {
    return bytes.empty() ||
           (bytes[0] == paint_byte && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

Member::Member(Ledger& book, size_t own_rank, size_t member_count, uint64_t mix_seed,
               const Settings& settings)
    : ledger(book),
      rank(own_rank),
      members(member_count),
      seed(mix_seed),
      random{seed, rank},
      context_(settings) {
    Ledger::Account& account = ledger.accounts[rank];
    check(weir_region_open(worker, &account.window, sizeof account.window, read_write, nullptr, &region));
    check(weir_region_key(region, &account.key));
    account.address = worker.address();
    ++ledger.opened;
    eventually([&] { return usleep(1000), ledger.opened == members; });
    for (size_t other = 0; other < members; ++other)
        peers.push_back(worker.add(ledger.accounts[other].address));
}

bool Member::post(uint32_t flags, const std::function<weir_status(void*, weir_options&)>& call,
                  Ending ending) {
    void* user = reinterpret_cast<void*>(++last_user_);
    auto options = sized<weir_options>({.flags = flags});
    const weir_status status = call(user, options);
    if (status == WEIR_AGAIN && (flags & WEIR_QUIET)) return false;
    check(status);
    if (!(flags & WEIR_QUIET)) endings_.emplace(user, std::move(ending));
    return true;
}

size_t Member::collect(int timeout_ms) {
    weir_completion completions[32];
    size_t count = 0;
    const weir_status status =
        timeout_ms ? weir_wait(worker, completions, std::size(completions), &count, timeout_ms)
                   : weir_poll(worker, completions, std::size(completions), &count);
    if (status != WEIR_ERR_TIMEOUT) check(status);
    for (const weir_completion& done : std::span(completions, count)) {
        const bool was_canceled = done.status == WEIR_ERR_CANCELED;
        if (done.label == may_end_early && (was_canceled || done.status == WEIR_ERR_TIMEOUT)) {
            ++ended_early_;
        } else if (done.status != WEIR_OK && !(canceling_ && was_canceled)) {
            require(false, "an operation of kind {} ended with {}: {}", done.kind,
                    weir_status_name(done.status), done.error);
        }
        const auto found = endings_.find(done.user);
        require(found != endings_.end(), "an operation of kind {} completed once too often", done.kind);
        ledger.completed += done.label != may_end_early;
        found->second(done);
        if (!(done.flags & WEIR_MORE)) endings_.erase(done.user);
    }

    return count;
}

void Member::cancel_all() {
    canceling_ = true;
    for (const auto& [user, ending] : endings_) check(weir_cancel(worker, user));
}

Span Member::borrow(size_t length) {
    const size_t size = rounded_size(length);
    std::deque<Idle>& idle = idle_[size];
    // A few rest, to give a late write the time to land.
    if (idle.size() < 3) return Span(buffers_.emplace_back(size, paint_byte)).first(length);
    const auto [buffer, used] = idle.front();
    idle.pop_front();
    require(is_painted(buffer.first(used)), "a buffer of {} bytes was written after its completion", used);
    return buffer.first(length);
}

void Member::give_back(Span buffer, size_t used) {
    const size_t size = rounded_size(buffer.size());
    const Span whole(buffer.data(), size);
    require(is_painted(whole.subspan(used, guard_bytes)), "a buffer was written past its {} bytes", used);
    paint(whole.first(used));
    idle_[size].push_back({whole, used});
}

Span Member::contents(uint64_t choice, size_t length) {
    return Span(contents_).subspan(choice % longest, length);
}

void Member::expect_contents(Span found, uint64_t choice, std::string_view what) {
    const Span expected = contents(choice, found.size());
    if (std::memcmp(found.data(), expected.data(), found.size()) == 0) return;
    const size_t at = std::mismatch(found.begin(), found.end(), expected.begin()).first - found.begin();
    require(false, "{} of {} bytes is wrong from byte {}, which is {:#x}", what, found.size(), at, found[at]);
}

std::vector<iovec> Member::split(Span buffer) {
    std::vector<iovec> segments;
    for (size_t cuts = random.below(6); cuts > 0; --cuts) {
        const size_t length = pick_length(random, buffer.size());
        segments.push_back({buffer.data(), length});
        buffer = buffer.subspan(length);
    }
    segments.push_back({buffer.data(), buffer.size()});
    return segments;
}

// Mostly short. Protocols change at about a power of two, so many lie near one.
size_t Member::pick_length(Random& source, size_t limit) {
    const uint64_t share = favours_long && source.one_in(4) ? 199 : source.below(200);
    const size_t bits = share < 130   ? source.below(9)
                        : share < 188 ? 9 + source.below(6)
                        : share < 199 ? 15 + source.below(3)
                                      : 18 + source.below(3);
    const size_t power = size_t{1} << bits;
    const size_t length =
        source.one_in(3) ? std::max<size_t>(power + source.below(72), 64) - 64 : source.below(power + 1);
    return std::min(length, limit);
}

size_t Member::rank_of(weir_peer peer) const {
    const size_t found = std::find(peers.begin(), peers.end(), peer) - peers.begin();
    require(found < members, "a message came from the unknown peer {}", peer);
    return found;
}

}  // namespace weir::test
