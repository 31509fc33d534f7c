// What every libfabric object here shares: its header, its lifetime and the way it fails.
#pragma once

#include <rdma/fabric.h>
#include <weir/weir.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "support/critical_section.hpp"
#include "support/error.hpp"
#include "support/per_process.hpp"

namespace weir::ofi {

// The negative libfabric code for a status.
int error_code(weir_status status);

// For a call to weir that has just failed. Hosts print the code alone, so this prints the cause.
[[gnu::cold]] int complain(weir_status status);

// Call inside a catch block.
[[gnu::cold]] int complain_of_exception() noexcept;

inline int checked(weir_status status) { return status == WEIR_OK ? 0 : complain(status); }

[[gnu::cold]] int refuse_with(int code, fmt::string_view format, fmt::format_args arguments) noexcept;

// For a call that the provider refuses itself. Prints the cause, and gives the negative code.
template <typename... Args>
[[gnu::cold, gnu::noinline]] int refuse(int code, fmt::format_string<Args...> format,
                                        const Args&... args) noexcept {
    return refuse_with(code, format_text(format), fmt::make_format_args(args...));
}

[[gnu::cold]] int refuse_flags(uint64_t flags, const char* call);
[[gnu::cold]] int refuse_command(int command);  // of fi_control

// Runs the body of an entry point that may throw.
template <typename Body>
auto attempt(Body&& body) noexcept -> decltype(body()) {
    try {
        return body();
    } catch (const std::exception&) {
        return complain_of_exception();
    }
}

template <size_t length>
struct CallName {
    constexpr CallName(const char (&name)[length]) { std::copy_n(name, length, text); }
    char text[length];
};

// Fills any slot of an operations table: libfabric calls most of them unchecked.
template <CallName call>
struct Unsupported {
    template <typename Result, typename... Args>
    using Function = Result (*)(Args...);

    template <typename Result, typename... Args>
    constexpr operator Function<Result, Args...>() const {
        return [](Args...) -> Result { return refuse(FI_ENOSYS, "{} is not offered", call.text); };
    }
};
template <CallName call>
inline constexpr Unsupported<call> unsupported;

// The base of `Self`, which the application knows as a `Handle`, such as fid_cq.
template <typename Self, typename Handle>
class Object : public Handle, public Origin {
public:
    // Keeps an object from being closed.
    class Use {
    public:
        explicit Use(Self& object) : object_(object) { ++object_.users_; }
        Use(const Use&) = delete;
        ~Use() { --object_.users_; }
        Self& operator*() const { return object_; }
        Self* operator->() const { return &object_; }

    private:
        Self& object_;
    };

    Object(const Object&) = delete;

    static Self& of(Handle* handle) { return *static_cast<Self*>(handle); }
    static Self& of(fid_t header) { return of(reinterpret_cast<Handle*>(header)); }

    // `Self` hides those that it serves.
    int bind(fid_t, uint64_t) { return refuse(FI_ENOSYS, "nothing can be bound to this kind of object"); }
    int control(int command, void*) { return refuse_command(command); }
    bool is_in_use() const { return users_ != 0; }
    int close() {
        if (static_cast<Self*>(this)->is_in_use())
            return refuse(FI_EBUSY, "an object cannot be closed while another, or a thread, still uses it");
        delete static_cast<Self*>(this);
        return 0;
    }

protected:
    Object(size_t kind, void* context) : Handle{} {
        static fi_ops table = {
            .size = sizeof table,
            .close = close_if_safe,
            .bind = [](fid_t self, fid_t other,
                       uint64_t flags) { return locked(self, [&] { return of(self).bind(other, flags); }); },
            .control =
                [](fid_t self, int command, void* value) {
                    return locked(self, [&] { return of(self).control(command, value); });
                },
            .ops_open = unsupported<"fi_open_ops">,
        };
        this->fid = {.fclass = kind, .context = context, .ops = &table};
    }

private:
    template <typename Body>
    static int locked(fid_t self, Body&& body) {
        [[maybe_unused]] const auto guard = of(self).guard();
        return attempt(body);
    }

    // Exit handlers close things, in a forked child and beneath a signal handler too.
    static int close_if_safe(fid_t self) {
        if (of(self).is_inherited()) return 0;
        if (CriticalSection::depth() > 0)
            return refuse(FI_EBUSY, "nothing can be closed while a signal has interrupted another call");
        return locked(self, [&] { return of(self).close(); });
    }

    size_t users_ = 0;
};

}  // namespace weir::ofi
