// Failures off the hot path are exceptions, and become a status and a sentence at each C boundary.
#pragma once

#include <fmt/format.h>
#include <weir/transport.h>

#include <cerrno>
#include <cstdio>
#include <new>
#include <stdexcept>
#include <string>
#include <system_error>

namespace weir {

class Error : public std::runtime_error {
public:
    Error(weir_status status, const std::string& sentence) : std::runtime_error(sentence), status_(status) {}
    weir_status status() const { return status_; }

private:
    weir_status status_;
};

// Of a fmt::format_string. fmt 9 has only the conversion, which fmt 12 deprecates.
template <typename Format>
fmt::string_view format_text(const Format& format) {
#if FMT_VERSION >= 100000
    return format.get();
#else
    return format;
#endif
}

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(weir_status status, fmt::format_string<Args...> format,
                                                 const Args&... args) {
    throw Error(status, fmt::vformat(format_text(format), fmt::make_format_args(args...)));
}

inline std::string describe_errno(int error) { return std::generic_category().message(error); }

// `doing` reads as "creating a socket". Running out of descriptors is a limit, with a remedy.
[[noreturn, gnu::cold]] inline void fail_errno(std::string_view doing, int error = errno) {
    if (error == EMFILE || error == ENFILE) {
        throw Error(WEIR_ERR_LIMIT, fmt::format("{}: out of descriptors; raise `ulimit -n` or lower "
                                                "WEIR_MAX_CONNECTIONS",
                                                doing));
    }
    throw Error(error == ENOMEM ? WEIR_ERR_NO_MEMORY : WEIR_ERR_SYSTEM,
                fmt::format("{}: {}", doing, describe_errno(error)));
}

// Call inside a catch block.
[[gnu::cold]] inline weir_status explain_exception(weir_reason& reason) noexcept {
    const auto explain = [&](weir_status status, const char* sentence) {
        std::snprintf(reason.text, sizeof reason.text, "%s", sentence);
        return status;
    };
    try {
        throw;
    } catch (const Error& error) {
        return explain(error.status(), error.what());
    } catch (const std::bad_alloc&) {
        return explain(WEIR_ERR_NO_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        return explain(WEIR_ERR_SYSTEM, error.what());
    }
}

// Runs the body of a transport's entry point.
template <typename Body>
weir_status guarded(weir_reason* reason, Body&& body) noexcept {
    try {
        body();
        return WEIR_OK;
    } catch (const std::exception&) {
        return explain_exception(*reason);
    }
}

}  // namespace weir
