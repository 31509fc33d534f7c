// Reading the library's JSON reports.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/library.hpp"

namespace weir::tool {

// Runs one of the weir_report_*() calls, given where to put its text.
template <typename Call>
Json read_report(Call&& call) {
    char* text = nullptr;
    check(call(&text));
    const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
    return Json::parse(text);
}

inline std::string text_at(const Json& object, const char* key) { return object.at(key).get<std::string>(); }
inline uint64_t number_at(const Json& object, const char* key) { return object.at(key).get<uint64_t>(); }

}  // namespace weir::tool
