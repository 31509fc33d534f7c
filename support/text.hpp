// Small helpers for text that people type or that weir shows.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

inline std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// From 0 to 65535, in decimal.
inline std::optional<uint16_t> parse_port(std::string_view typed) {
    const std::string_view digits = trim(typed);
    const char* const last = digits.data() + digits.size();
    uint16_t port = 0;
    const auto [end, error] = std::from_chars(digits.data(), last, port);
    return error == std::errc{} && end == last ? std::optional(port) : std::nullopt;
}

// ASCII only, whatever locale the application has chosen.
inline std::string lower_case(std::string_view text) {
    std::string result(text);
    for (char& letter : result) {
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
    return result;
}

// The pieces that are not empty.
inline std::vector<std::string> split(std::string_view text, std::string_view separators) {
    std::vector<std::string> pieces;
    while (!text.empty()) {
        const size_t end = std::min(text.find_first_of(separators), text.size());
        if (end > 0) pieces.emplace_back(text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return pieces;
}

// Keeps foreign text from forging a log line or steering a terminal.
inline std::string printable(std::string_view text) {
    std::string result(text);
    for (size_t at = 0; at < result.size(); ++at) {
        const auto byte = static_cast<unsigned char>(text[at]);
        const bool utf8_control = at > 0 && text[at - 1] == '\xc2' && byte >= 0x80 && byte < 0xa0;
        if (utf8_control) result[at - 1] = '?';
        if (utf8_control || byte < ' ' || byte == 0x7f) result[at] = '?';
    }
    return result;
}

}  // namespace weir
