// What the JSON reports share.
#pragma once

#include <nlohmann/json.hpp>

namespace weir {

using Json = nlohmann::ordered_json;

inline constexpr int report_schema = 1;

// Names come from anywhere, so bytes that are not UTF-8 are replaced and not refused.
inline std::string dump(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace weir
