#include "tools/saved_run.hpp"

#include <algorithm>
#include <utility>

#include "tools/json.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

// The largest sweep writes under 400 MiB.
constexpr size_t largest_file = 512 << 20;
// Copying a value recurses, so depth costs stack. No report has ten levels.
constexpr int deepest_nesting = 32;

struct SavedFile {
    const std::string& path;
    const char* command;
    const char* purpose;

    [[noreturn]] void refuse(std::string_view why) const {
        fail(WEIR_ERR_INVALID, "{} is no {}: {}; give a file that `weir {} --json` wrote, in UTF-8", path,
             purpose, why, command);
    }

    // A pipe has no size to ask for.
    std::string read() const {
        const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
        if (!file) fail_errno("reading " + path);
        std::string text;
        char block[1 << 16];
        while (const size_t count = std::fread(block, 1, sizeof block, file.get())) {
            if (text.size() + count > largest_file)
                fail(WEIR_ERR_LIMIT, "{} is over {}, the most that weir reads of one file", path,
                     show_bytes(largest_file));
            text.append(block, count);
        }
        if (std::ferror(file.get())) fail_errno("reading " + path);
        return text;
    }

    // Where the bracket closes that opens first. The parser has no limit on depth, and judges all else.
    size_t end_of_document(std::string_view text) const {
        int depth = 0;
        bool quoted = false;
        for (size_t at = 0; at < text.size(); ++at) {
            const char c = text[at];
            if (c == '"') {
                quoted = !quoted;
            } else if (quoted) {
                at += c == '\\';
            } else if (c == '{' || c == '[') {
                if (++depth > deepest_nesting)
                    refuse(fmt::format("it is nested over {} deep", deepest_nesting));
            } else if ((c == '}' || c == ']') && --depth <= 0) {
                return at + 1;
            }
        }
        return text.size();
    }

    void for_each_run(const TakeRun& take) const {
        const std::string text = read();
        const auto is_blank = [](std::string_view part) {
            return part.find_first_not_of(" \t\r\n") == part.npos;
        };
        if (is_blank(text)) refuse("it is empty");
        for (std::string_view rest = text; !is_blank(rest);) {
            const std::string_view document = rest.substr(0, end_of_document(rest));
            try {
                const Json run = Json::parse(document);
                if (run.contains("command") && run.at("command") != command)
                    refuse("another command wrote it");
                take(run);
            } catch (const Json::parse_error& error) {
                const size_t offset = text.size() - rest.size() + std::min(error.byte, document.size());
                refuse(
                    fmt::format("line {} is not valid JSON",
                                1 + std::ranges::count(std::string_view(text).substr(0, offset - 1), '\n')));
            } catch (const Json::exception& error) {
                refuse(explain_json_error(error));
            } catch (const std::out_of_range&) {
                refuse("a number is out of range");
            }
            rest.remove_prefix(document.size());
        }
    }
};

}  // namespace

void read_saved_reports(const std::string& path, const char* command, const TakeRun& take) {
    SavedFile{path, command, "report"}.for_each_run(take);
}

void read_saved_baseline(const std::string& path, const char* command, const TakeRun& take) {
    const SavedFile file{path, command, "baseline"};
    bool is_first = true;
    file.for_each_run([&](const Json& run) {
        if (!std::exchange(is_first, false)) file.refuse("it holds more than one run");
        take(run);
    });
}

}  // namespace weir::tool
