#include "lib/protocol/copy_choice.hpp"

#include <utility>

namespace weir {
namespace {

constexpr uint64_t least_lap = 1 << 20;
constexpr uint8_t most_to_follow = 64;  // a usual burst; older word may be out of date

}  // namespace

void CopyChoice::follow(uint64_t length, Copying way) {
    SizeClass& own = sizes_[class_of(length)];
    own.peers_way = way;
    own.to_follow += own.to_follow < most_to_follow;
}

std::optional<Copying> CopyChoice::way_to_follow(uint64_t length) {
    SizeClass& own = sizes_[class_of(length)];
    if (own.to_follow == 0) return std::nullopt;
    return --own.to_follow, own.peers_way;
}

// Messages overlap, so only a sum over all that were under way together says what they cost. A lap therefore
// goes on until one has come that was matched after its start.
void CopyChoice::note(uint64_t length, Time matched, Time time) {
    auto& [policy, began, bytes, spent, peers_way, to_follow] = sizes_[class_of(length)];
    bytes += length;
    spent += time - std::max(matched, std::exchange(last_end_, time));
    // A trial must stay short where each message waits for a sender that computes.
    const bool is_long_enough = bytes >= least_lap || (bytes > 0 && spent / 4 > policy.least_cost());
    if (matched < began || !is_long_enough) return;
    policy.end_lap(static_cast<Time>(static_cast<double>(spent) * least_lap / static_cast<double>(bytes)));
    began = time;
    bytes = spent = 0;
}

}  // namespace weir
