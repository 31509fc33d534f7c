// Text for people: quantities in and out, and names from elsewhere made harmless where they are shown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weir::tool {

// Each takes what people type, in any case and with spaces, or throws an error that shows what would do.
uint64_t parse_size(std::string_view text);                // 4096, 64k, 1.5 MiB; every unit is binary
std::vector<uint64_t> parse_sizes(std::string_view text);  // 8,4k and doubling ranges such as 8:1M
uint64_t parse_count(std::string_view text);               // 5000, 1e6, 10k, 1,000,000
double parse_seconds(std::string_view text);               // 5, 250ms, 2 min
double parse_rate(std::string_view text);  // 10GiB/s or 80Gb/s, as bytes a second; here b is not B

std::string show_bytes(double bytes);  // 1.5 MiB
std::string show_rate(double bytes_per_second);
std::string show_time(double nanoseconds);
std::string counted(uint64_t count, std::string_view noun);  // 1 cable, 2 cables

std::string lower_case(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// Spells as \xNN whatever is not plain UTF-8, could command a terminal, or reorders the text around it.
std::string printable(std::string_view text);
std::string for_markup(std::string_view text);  // in HTML or SVG, attributes included
std::string for_dot(std::string_view text);     // between DOT's double quotes
std::string for_shell(std::string_view text);   // as one word

}  // namespace weir::tool
