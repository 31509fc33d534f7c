// A setting that chooses among a host's interfaces or devices, in a way that all hosts of a job can share.
//
// It lists names, which may have wildcards, addresses and subnets, the preferred first. Whatever follows a ^
// is excluded, to the end of the list. With only exclusions, or nothing, all else is chosen.
#pragma once

#include <arpa/inet.h>
#include <fnmatch.h>

#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include "support/error.hpp"
#include "support/text.hpp"

namespace weir {

// An IPv4 one is mapped, as in a RoCE GID.
using IpAddress = std::array<uint8_t, 16>;

inline int common_bits(const IpAddress& one, const IpAddress& other) {
    const auto [here, there] = std::mismatch(one.begin(), one.end(), other.begin());
    if (here == one.end()) return 128;
    return static_cast<int>(8 * (here - one.begin())) +
           std::countl_zero(static_cast<uint8_t>(*here ^ *there));
}

class Selection {
public:
    // `setting` is its name, for a message.
    Selection(std::string_view typed, const char* setting) {
        bool excludes = false;
        for (std::string& item : split(typed, ",; \t\r\n")) {
            if (item.starts_with('^')) excludes = true, item.erase(0, 1);
            if (!item.empty()) (excludes ? excluded_ : listed_).push_back(parse(std::move(item), setting));
        }
    }

    // It names what is wanted, and not only what is not.
    bool is_explicit() const { return !listed_.empty(); }

    // The place in the list of something that has any of these names and addresses, or nothing if it is not
    // chosen.
    std::optional<size_t> place(const std::vector<std::string>& names,
                                const std::vector<IpAddress>& addresses) const {
        const auto matches = [&](const Item& item) {
            const auto is_named = [&](const std::string& name) {
                return fnmatch(item.text.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
            };
            const auto is_within = [&](const IpAddress& address) {
                return common_bits(address, item.address) >= item.bits;
            };
            return item.bits < 0 ? std::ranges::any_of(names, is_named)
                                 : std::ranges::any_of(addresses, is_within);
        };
        if (std::ranges::any_of(excluded_, matches)) return std::nullopt;
        const auto found = std::ranges::find_if(listed_, matches);
        if (is_explicit() && found == listed_.end()) return std::nullopt;
        return found - listed_.begin();
    }

    // Whether it could be, before its addresses are known.
    bool may_choose(const std::vector<std::string>& names) const {
        const auto is_subnet = [](const Item& item) { return item.bits >= 0; };
        return place(names, {}) || (std::ranges::any_of(listed_, is_subnet));
    }

private:
    struct Item {
        std::string text;
        IpAddress address{};
        int bits = -1;  // of a subnet; negative for a name
    };

    static Item parse(std::string text, const char* setting) {
        const size_t slash = text.find('/');
        std::string host = text.substr(0, slash);
        if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
        const bool is_v4 = host.find(':') == std::string::npos;
        Item item{std::move(text)};
        const bool is_address =
            inet_pton(AF_INET6, ((is_v4 ? "::ffff:" : "") + host).c_str(), item.address.data()) == 1;
        if (slash == std::string::npos) return item.bits = is_address ? 128 : -1, item;

        const char* const end = item.text.data() + item.text.size();
        unsigned bits = 0;
        const auto parsed = std::from_chars(item.text.data() + slash + 1, end, bits);
        if (!is_address || parsed.ec != std::errc{} || parsed.ptr != end || bits > (is_v4 ? 32 : 128))
            fail(WEIR_ERR_INVALID, "{} has \"{}\", which is no subnet; write one as 192.0.2.0/24", setting,
                 item.text.substr(0, 60));
        item.bits = static_cast<int>(bits) + (is_v4 ? 96 : 0);
        return item;
    }

    std::vector<Item> listed_;
    std::vector<Item> excluded_;
};

}  // namespace weir
