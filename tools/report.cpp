#include "tools/report.hpp"

#include <fmt/chrono.h>
#include <unistd.h>
#include <weir/weir.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr int schema_version = 1;
bool progress_shown = false;

size_t characters(std::string_view text) {
    return std::count_if(text.begin(), text.end(), [](unsigned char c) { return (c & 0xc0) != 0x80; });
}

std::string utc_time() { return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))); }

void put_line(FILE* stream, std::string_view text) {
    clear_progress();
    std::fputs((printable(text) + "\n").c_str(), stream);
    std::fflush(stream);
}

}  // namespace

Report::Report(const std::string& command, Style style) : style_(style), document_(std::make_unique<Json>()) {
    json() = {{"schema", schema_version}, {"command", command}, {"version", weir_version()},
              {"time", utc_time()},       {"ok", true},         {"problems", Json::array()}};
}

Report::~Report() = default;

bool Report::is_fine() const { return document_->at("ok").get<bool>(); }

void Report::stamp() { line("weir {}, {}", weir_version(), json()["time"].get<std::string>()); }

void Report::print(std::string_view text) {
    if (style_ == Style::text) put_line(stdout, text);
}

void Report::table(std::string_view alignment, std::vector<Row> rows) {
    std::vector<size_t> widths(alignment.size());
    for (Row& row : rows) {
        row.resize(alignment.size());
        for (size_t column = 0; column < row.size(); ++column) {
            row[column] = printable(row[column]);
            widths[column] = std::max(widths[column], characters(row[column]));
        }
    }
    for (const Row& row : rows) {
        std::string text;
        for (size_t column = 0; column < row.size(); ++column) {
            const std::string padding(widths[column] - characters(row[column]), ' ');
            text += "  " + (alignment[column] == '>' ? padding + row[column] : row[column] + padding);
        }
        print(text.erase(text.find_last_not_of(' ') + 1));
    }
}

void Report::problem(const std::string& problem, const std::string& fix) {
    json()["ok"] = false;
    json()["problems"].push_back({{"problem", problem}, {"fix", fix}});
}

void Report::error(const std::string& sentence) {
    json()["ok"] = false;
    json()["error"] = sentence;
}

ExitStatus Report::finish() {
    clear_progress();
    if (style_ == Style::json) {
        std::puts(json().dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace).c_str());
    } else {
        FILE* stream = style_ == Style::text ? stdout : stderr;
        for (const Json& item : json()["problems"]) {
            put_line(stream, "");
            put_line(stream, "PROBLEM: " + item["problem"].get<std::string>());
            put_line(stream, "    Fix: " + item["fix"].get<std::string>());
        }
        if (json().contains("error")) remark(json()["error"].get<std::string>());
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
        remark("standard output could not be written");
        return exit_fault;
    }
    return is_fine() ? exit_fine : exit_fault;
}

void show_progress(std::string_view doing, double fraction) {
    static const bool terminal = isatty(STDERR_FILENO);
    if (!terminal) return;
    constexpr int width = 24;
    fraction = std::clamp(fraction, 0.0, 1.0);
    const std::string bar(static_cast<size_t>(fraction * width), '#');
    std::fputs(
        fmt::format("\r[{:<{}}] {:3.0f}% {}\x1b[K", bar, width, 100 * fraction, printable(doing)).c_str(),
        stderr);
    progress_shown = true;
}

void clear_progress() {
    if (std::exchange(progress_shown, false)) std::fputs("\r\x1b[K", stderr);
}

void remark(std::string_view text) { put_line(stderr, fmt::format("weir: {}", text)); }

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
    if (path_.empty()) return;
    file_.reset(std::fopen(path_.c_str(), "we"));
    if (!file_) fail_errno("creating " + path_);
}

void OutputFile::write(std::string_view content) {
    if (std::fwrite(content.data(), 1, content.size(), file_.get()) != content.size() ||
        std::fflush(file_.get()) != 0) {
        fail_errno("writing " + path_);
    }
}

}  // namespace weir::tool
