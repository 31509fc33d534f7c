// What every C entry point does: check its arguments, enter the gate, and turn an exception into a status.
#pragma once

#include "lib/worker.hpp"

namespace weir {

// Inside a catch block: keeps the sentence for weir_last_error().
weir_status remember_exception() noexcept;
weir_status remember(weir_status status, const char* sentence) noexcept;

// Takes no lock and no memory.
inline weir_status refuse_interruption() noexcept { return remember(WEIR_ERR_INVALID, Gate::interruption); }

template <typename Body>
weir_status entry(Body&& body) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(body())>) {
            body();
            return WEIR_OK;
        } else {
            return body();
        }
    } catch (const std::exception&) {
        return remember_exception();
    }
}

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_null(const char* name) {
    fail(WEIR_ERR_INVALID, "`{}` must not be NULL", name);
}

template <typename T>
T& required(T* pointer, const char* name) {
    if (!pointer) [[unlikely]]
        refuse_null(name);
    return *pointer;
}

inline Worker& unwrap(weir_worker* worker) { return required(reinterpret_cast<Worker*>(worker), "worker"); }
inline Context& unwrap(weir_context* context) {
    return required(reinterpret_cast<Context*>(context), "context");
}

template <typename Body>
weir_status visit(weir_worker* handle, Body&& body) noexcept {
    return entry([&] {
        Worker& worker = unwrap(handle);
        const Visit visit(worker.gate, worker.sleep);
        return body(worker);
    });
}

// For a call that only reads. It leaves an armed worker armed.
template <typename Body>
weir_status inspect(weir_worker* handle, Body&& body) noexcept {
    return entry([&] {
        Worker& worker = unwrap(handle);
        worker.gate.lock();
        const Gate::Held held(&worker.gate);
        body(worker);
    });
}

// A struct from a newer header is longer, and is understood as long as it asks for nothing new.
void check_size(const void* object, size_t stated, size_t known, bool is_input);

template <typename T>
const T& sized(const T* given) {
    static constexpr T defaults{};
    if (!given) return defaults;
    if (given->size != sizeof(T)) [[unlikely]]
        check_size(given, given->size, sizeof(T), true);
    return *given;
}

// For a struct that had only `first_size` bytes in its first release.
template <typename T>
T grown(const T* given, size_t first_size) {
    if (!given || given->size != first_size) return sized(given);
    T whole{};
    std::memcpy(&whole, given, first_size);
    return whole;
}

template <typename T>
T& sized_output(T* given, const char* name) {
    check_size(given, required(given, name).size, sizeof(T), false);
    return *given;
}

// The same for one that had only `first_size` bytes in its first release.
template <typename T>
void fill_grown(T* given, const char* name, size_t first_size, T value) {
    value.size = required(given, name).size == first_size ? first_size : sized_output(given, name).size;
    std::memcpy(given, &value, std::min(value.size, sizeof value));
}

inline void check_flags(uint64_t flags, uint64_t allowed, const char* what) {
    if (flags & ~allowed) [[unlikely]]
        fail(WEIR_ERR_INVALID, "the flags {:#x} mean nothing for {}", flags & ~allowed, what);
}

inline Time deadline_after(int timeout_ms) {
    return timeout_ms < 0 ? never : now() + timeout_ms * millisecond;
}

inline Peer* peer_or_any(Worker& worker, weir_peer handle) {
    return handle == WEIR_ANY_PEER ? nullptr : &worker.peer(handle);
}

inline void check_memory(const void* data, size_t length) {
    if (!data && length > 0) [[unlikely]]
        fail(WEIR_ERR_INVALID, "the buffer is NULL, yet its length is {}", length);
    if (length > longest_message) [[unlikely]]
        fail(WEIR_ERR_INVALID, "a length of {} is beyond any buffer", length);
}

inline Buffer checked_buffer(const void* data, size_t length) {
    check_memory(data, length);
    return {data, length};
}

Buffer checked_vector(const iovec* segments, size_t count);

inline void check_inject(const weir_options& options, size_t length) {
    if ((options.flags & WEIR_INJECT) && length > WEIR_INJECT_SIZE) [[unlikely]] {
        fail(WEIR_ERR_INVALID, "WEIR_INJECT takes at most {} bytes, not {}", WEIR_INJECT_SIZE, length);
    }
}

// Ends a call that has queued an operation, or been told "again".
inline weir_status pushed(Worker& worker, weir_status status) {
    worker.engine.push();
    return status == WEIR_OK
               ? status
               : remember(status, "too many quiet operations wait; poll or wait, then try again");
}

}  // namespace weir
