// What the core's fuzz targets share. They open no transport but "script", so nothing leaves the process.
#pragma once

#include <weir/weir.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace weir::fuzz {

inline void insist(bool holds, const char* rule) {
    if (holds) return;
    std::fprintf(stderr, "this no longer holds: %s (weir last said: %s)\n", rule, weir_last_error());
    std::abort();
}

// Text may quote a peer or a user, and must still be one plain line.
inline void insist_on_a_sentence(const std::string& text) {
    const auto control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
    insist(!text.empty() && std::none_of(text.begin(), text.end(), control), "a message is one plain line");
}

inline bool accepted(weir_status status) {
    if (status != WEIR_OK) insist_on_a_sentence(weir_last_error());
    return status == WEIR_OK;
}

// NULL if the settings are refused.
inline weir_context* open_context(std::vector<const char*> settings = {}) {
    settings.insert(settings.end(), {"TRANSPORTS=script", "TRANSPORT_PATH=" SCRIPT_FOLDER, nullptr});
    const weir_context_options options{
        .size = sizeof options,
        .settings = settings.data(),
        .log = [](void*, weir_log_level, const char* line) { insist_on_a_sentence(line); }};
    weir_context* context = nullptr;
    return accepted(weir_context_open(&options, &context)) ? context : nullptr;
}

inline weir_worker* open_worker(weir_context* context) {
    const weir_worker_options options{
        .size = sizeof options, .flags = WEIR_WORKER_EVENTS | WEIR_WORKER_PUBLIC, .listen = "worker:1"};
    weir_worker* worker = nullptr;
    insist(accepted(weir_worker_open(context, &options, &worker)), "a worker opens");
    return worker;
}

}  // namespace weir::fuzz
