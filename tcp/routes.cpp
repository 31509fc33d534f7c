#include "tcp/routes.hpp"

#include <span>
#include <tuple>

namespace weir::tcp {
namespace {

constexpr size_t record_count = 2048;
constexpr size_t most_refusals = 4096;
constexpr Time failure_span = 30 * second;

size_t slot_of(const IpAddress& ip) {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(ip.data()), ip.size()}) %
           record_count;
}

}  // namespace

Routes::Record Routes::recall(const Address& address) const {
    Record record = records_[slot_of(address.mapped())];
    if (record.ip != address.mapped()) return {};
    if (now() - record.failed_at > failure_span) record.failed_at = 0;
    return record;
}

Routes::Record* Routes::place_for(const Address& address) noexcept {
    weir_reason no_memory;
    if (own_.size() > 1) guarded(&no_memory, [&] { records_.resize(record_count); });
    if (records_.empty()) return nullptr;
    Record& record = records_[slot_of(address.mapped())];
    if (record.ip != address.mapped()) record = {address.mapped()};
    return &record;
}

bool Routes::has_refused(const Address& address) const {
    const auto found = refused_at_.find({address.mapped(), address.port()});
    return found != refused_at_.end() && now() - found->second <= failure_span;
}

bool Routes::note_refusal(const Address& address) noexcept {
    const Time time = now();
    if (refused_at_.size() == most_refusals)
        std::erase_if(refused_at_, [&](const auto& each) { return time - each.second > failure_span; });
    weir_reason no_memory;
    return refused_at_.size() < most_refusals && guarded(&no_memory, [&] {
                                                     refused_at_[{address.mapped(), address.port()}] = time;
                                                 }) == WEIR_OK;
}

bool Routes::is_on_own_subnet(const Address& address) const {
    return std::ranges::any_of(own_, [&](const Interface& each) {
        return common_bits(each.address.mapped(), address.mapped()) >= each.prefix_bits;
    });
}

bool Routes::is_own(const Address& address) const {
    return std::ranges::any_of(
        own_, [&](const Interface& each) { return each.address.mapped() == address.mapped(); });
}

bool Routes::has_spare_network() const {
    return std::ranges::any_of(own_, [&](const Interface& each) { return each.name != own_.front().name; });
}

Routes::Choice Routes::choose(const weir_part& part) {
    std::vector<Address> addresses = Address::all_in(part);
    if (addresses.size() == 1) return {addresses.front()};
    records_.resize(record_count);
    // Guests behind NAT all have the same IP there, which leads each to itself.
    const auto is_ours = [&](const Address& each) { return is_own(each); };
    if (!std::ranges::all_of(addresses, is_ours)) std::erase_if(addresses, is_ours);
    std::ranges::stable_sort(addresses, {}, [&](const Address& each) {
        const Record record = recall(each);
        return std::tuple(record.failed_at, !is_likely(each), has_refused(each), !record.has_answered,
                          !is_on_own_subnet(each));
    });
    Choice choice{addresses.front(), addresses.size() == 1};
    for (const Address& rival : std::span(addresses).subspan(1)) {
        const Record record = recall(rival);
        choice.has_untried_rival |= record.failed_at == 0;
        const bool is_fresh = record.failed_at == 0 && !has_refused(rival);
        choice.has_fresh_rival |= is_fresh;
        choice.has_likely_rival |= is_fresh && is_likely(rival);
        choice.has_silent_rival |= record.failed_at != 0 && record.was_silent;
    }
    return choice;
}

void Routes::note_answer(const Address& address) noexcept {
    if (Record* record = place_for(address)) record->has_answered = true, record->failed_at = 0;
    refused_at_.erase({address.mapped(), address.port()});
}

void Routes::note_failure(const Address& address, bool was_silent) noexcept {
    if (Record* record = place_for(address)) record->failed_at = now(), record->was_silent = was_silent;
}

// An IP that has never answered may be a stranger's here, so its refusal counts only if all the others agree.
// That of one which has may be a firewall's, so the other likely ways are asked first.
weir_status Routes::judge(const Choice& choice, weir_status status) noexcept {
    const bool is_refusal = status == WEIR_ERR_NOT_FOUND;
    if (choice.is_sole || status == WEIR_AGAIN || status == WEIR_ERR_LIMIT) return status;
    if (is_refusal && recall(choice.address).has_answered)
        return choice.has_likely_rival && note_refusal(choice.address) ? WEIR_AGAIN : status;
    note_failure(choice.address, !is_refusal);
    if (choice.has_untried_rival) return WEIR_AGAIN;
    return is_refusal && choice.has_silent_rival ? WEIR_ERR_UNREACHABLE : status;
}

}  // namespace weir::tcp
