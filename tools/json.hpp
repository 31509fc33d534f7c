// Reading the library's reports, and the fields of any.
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

// The item with this name, in one of the lists of a report on the host.
inline const Json& entry_of(const Json& host, const char* list, const char* name) {
    for (const Json& item : host.at(list)) {
        if (item.at("name") == name) return item;
    }
    fail(WEIR_ERR_PROTOCOL, "the library's report lacks {}: install weir's library and command together",
         name);
}

// What is wrong, without the JSON library's code for it.
inline std::string explain_json_error(const Json::exception& error) {
    const std::string_view sentence = error.what();
    return std::string(sentence.substr(sentence.find(' ') + 1));
}

inline std::string text_at(const Json& object, const char* key) { return object.at(key).get<std::string>(); }
inline uint64_t number_at(const Json& object, const char* key) { return object.at(key).get<uint64_t>(); }

}  // namespace weir::tool
