// Settings, one to a line: either they are refused with a sentence, or a worker opens with them.
#include <sstream>

#include "tests/fuzz/target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace weir::fuzz;
    std::istringstream input(std::string(data, data + size));
    std::vector<std::string> lines;
    for (std::string line; std::getline(input, line);) lines.push_back(line);
    std::vector<const char*> settings(lines.size());
    std::transform(lines.begin(), lines.end(), settings.begin(),
                   [](const auto& line) { return line.c_str(); });

    weir_context* context = open_context(settings);
    if (!context) return 0;
    insist(accepted(weir_worker_close(open_worker(context), 0)), "an unused worker closes");
    insist(accepted(weir_context_close(context)), "a context closes");
    return 0;
}
