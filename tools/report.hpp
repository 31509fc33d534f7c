// What a subcommand tells its user: lines as it goes, or with --json one document at the end.
#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace weir::tool {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

enum ExitStatus { exit_fine = 0, exit_fault = 1, exit_usage = 2 };

class Report {
public:
    enum class Style {
        text,
        json,
        borrowed,  // standard output is another format's or another process's: faults go to standard error
    };

    Report(const std::string& command, Style style);
    ~Report();

    Json& json() { return *document_; }
    bool is_fine() const;  // no problem and no error so far
    bool wants_json() const { return style_ == Style::json; }
    void leave_standard_output() { style_ = Style::borrowed; }

    // Arguments may come from anywhere: the line is made printable.
    template <typename... Args>
    void line(fmt::format_string<Args...> format, const Args&... args) {
        print(fmt::vformat(format_text(format), fmt::make_format_args(args...)));
    }

    // A line with weir's version and the time at which the command began.
    void stamp();

    // `alignment` has a '<' or a '>' for each column.
    void table(std::string_view alignment, std::vector<Row> rows);

    // A fault that the command found, as opposed to an error that stopped it.
    void problem(const std::string& problem, const std::string& fix);
    void error(const std::string& sentence);

    // Prints the problems, or the document.
    ExitStatus finish();

private:
    void print(std::string_view text);

    Style style_;
    std::unique_ptr<Json> document_;
};

// One line on standard error that the next overwrites; nothing unless that is a terminal.
void show_progress(std::string_view doing, double fraction);
void clear_progress();

// A remark on standard error, which --json leaves alone.
void remark(std::string_view text);

// Opened before long work, so that a bad path fails at once. An empty path opens nothing.
class OutputFile {
public:
    explicit OutputFile(std::string path);
    explicit operator bool() const { return file_ != nullptr; }
    void write(std::string_view content);

private:
    std::string path_;
    std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
};

}  // namespace weir::tool
