// Reading JSON: the library's reports, and what earlier runs printed.
#pragma once

#include <fstream>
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

// Has `take` pick what it needs from a file that `weir COMMAND --json` wrote.
template <typename Take>
auto read_earlier_run(const std::string& path, const char* command, Take&& take) {
    std::ifstream file(path);
    if (!file) fail_errno("reading " + path);
    try {
        return take(Json::parse(file));
    } catch (const Error&) {
        throw;
    } catch (const std::exception&) {
        fail(WEIR_ERR_INVALID, "{} is no baseline: give a file that `weir {} --json` wrote, in UTF-8", path,
             command);
    }
}

// The item with this name, in one of the lists of a report on the host.
inline const Json& entry_of(const Json& host, const char* list, const char* name) {
    for (const Json& item : host.at(list)) {
        if (item.at("name") == name) return item;
    }
    fail(WEIR_ERR_PROTOCOL, "the library's report lacks {}: install weir's library and command together",
         name);
}

inline std::string text_at(const Json& object, const char* key) { return object.at(key).get<std::string>(); }
inline uint64_t number_at(const Json& object, const char* key) { return object.at(key).get<uint64_t>(); }

}  // namespace weir::tool
