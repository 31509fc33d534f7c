// The one reader of JSON files, all of which `weir COMMAND --json` wrote.
#pragma once

#include <functional>
#include <string>

#include "tools/report.hpp"

namespace weir::tool {

// Each has `take` pick what it needs from a document. If that finds a part missing, the file is refused by
// name, as it is when it is too large or too deep.
using TakeRun = std::function<void(const Json& run)>;

// The file may hold several, one after another, as a parallel shell leaves them.
void read_saved_reports(const std::string& path, const char* command, const TakeRun& take);
void read_saved_baseline(const std::string& path, const char* command, const TakeRun& take);

}  // namespace weir::tool
