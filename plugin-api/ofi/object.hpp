// What every libfabric object here shares: its header, its lifetime and the way it fails.
#pragma once

#include <rdma/fabric.h>
#include <weir/weir.h>

#include <exception>
#include <memory>

namespace weir::ofi {

// The negative libfabric code for a status.
int error_code(weir_status status);

// For a call to weir that has just failed. Hosts print the code alone, so this prints the cause.
[[gnu::cold]] int complain(weir_status status);

// Call inside a catch block.
[[gnu::cold]] int complain_of_exception() noexcept;

// What a call that posts an operation returns.
inline int posted(weir_status status) {
    if (status == WEIR_OK) [[likely]]
        return 0;
    return status == WEIR_AGAIN ? -FI_EAGAIN : complain(status);
}

// Runs the body of an entry point that may throw.
template <typename Body>
auto attempt(Body&& body) noexcept -> decltype(body()) {
    try {
        return body();
    } catch (const std::exception&) {
        return complain_of_exception();
    }
}

// Fills any slot of an operations table: libfabric calls most of them unchecked.
inline constexpr struct Unsupported {
    template <typename Result, typename... Args>
    using Function = Result (*)(Args...);

    template <typename Result, typename... Args>
    constexpr operator Function<Result, Args...>() const {
        return [](Args...) -> Result { return -FI_ENOSYS; };
    }
} unsupported;

// The base of `Self`, which the application knows as a `Handle`, such as fid_cq.
template <typename Self, typename Handle>
class Object : public Handle {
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
    int bind(fid_t, uint64_t) { return -FI_ENOSYS; }
    int control(int, void*) { return -FI_ENOSYS; }
    int close() {
        if (users_ != 0) return -FI_EBUSY;
        delete static_cast<Self*>(this);
        return 0;
    }

protected:
    Object(size_t kind, void* context) : Handle{} {
        static fi_ops table = {
            .size = sizeof table,
            .close = [](fid_t self) { return locked(self, [&] { return of(self).close(); }); },
            .bind = [](fid_t self, fid_t other,
                       uint64_t flags) { return locked(self, [&] { return of(self).bind(other, flags); }); },
            .control =
                [](fid_t self, int command, void* value) {
                    return locked(self, [&] { return of(self).control(command, value); });
                },
            .ops_open = unsupported,
        };
        this->fid = {.fclass = kind, .context = context, .ops = &table};
    }

private:
    template <typename Body>
    static int locked(fid_t self, Body&& body) {
        [[maybe_unused]] const auto guard = of(self).guard();
        return attempt(body);
    }

    size_t users_ = 0;
};

}  // namespace weir::ofi
