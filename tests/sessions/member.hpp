// What the parts of one process of a mix share: its worker, its operations under way, and their buffers.
#pragma once

#include <map>
#include <span>

#include "support/error.hpp"
#include "tests/sessions/ledger.hpp"
#include "tests/sessions/random.hpp"

namespace weir::test {

using Span = std::span<uint8_t>;

// Memory that is not in use holds paint, so that weir shows if it reads or writes there too late.
void paint(Span bytes);
bool is_painted(Span bytes);

class Member {
public:
    using Ending = std::function<void(const weir_completion&)>;
    static constexpr size_t longest = MiB + 64 * KiB;
    static constexpr uint32_t may_end_early = 1;  // a label: being canceled or timing out is no failure

    // Returns once every member has opened its worker.
    Member(Ledger& book, size_t own_rank, size_t member_count, uint64_t mix_seed, const Settings& settings);

    // False if weir said WEIR_AGAIN. `ending` gets each completion; a WEIR_QUIET operation must have none.
    bool post(uint32_t flags, const std::function<weir_status(void* user, weir_options&)>& call,
              Ending ending);
    size_t under_way() const { return endings_.size(); }
    uint64_t ended_early() const { return ended_early_; }
    size_t collect(int timeout_ms);
    void cancel_all();  // from now on WEIR_ERR_CANCELED is no failure

    // Painted. `used` is how much of it may have been written.
    Span borrow(size_t length);
    void give_back(Span buffer, size_t used);

    // Bytes that never change, and are the same in every member.
    Span contents(uint64_t choice, size_t length);
    void expect_contents(Span found, uint64_t choice, std::string_view what);

    std::vector<iovec> split(Span buffer);    // at random
    static inline bool favours_long = false;  // in every member, or in none
    static size_t pick_length(Random& source, size_t limit);
    size_t rank_of(weir_peer peer) const;

    template <typename... Args>
    void require(bool holds, fmt::format_string<Args...> format, const Args&... args) const {
        if (holds) return;
        fail(WEIR_ERR_INVALID, "member {}: {}", rank,
             fmt::vformat(format_text(format), fmt::make_format_args(args...)));
    }

    Ledger& ledger;
    const size_t rank, members;
    const uint64_t seed;
    Random random;

private:
    struct Idle {
        Span buffer;
        size_t used;
    };

    // These outlive the worker.
    Bytes contents_ = pattern(2 * longest);
    std::deque<Bytes> buffers_;
    std::map<size_t, std::deque<Idle>> idle_;  // by size

    std::unordered_map<void*, Ending> endings_;
    uintptr_t last_user_ = 0;  // never reused, so a second completion cannot pass for another's
    uint64_t ended_early_ = 0;
    bool canceling_ = false;
    Context context_;

public:
    Worker worker{context_};
    weir_region* region = nullptr;  // of its window; closes with the worker
    std::vector<weir_peer> peers;
};

}  // namespace weir::test
