#include "lib/api/boundary.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/base/per_thread.hpp"

namespace weir {
namespace {

thread_local weir_reason last_error{};  // needs no heap

// Preferred, since a sentence may list several causes.
thread_local struct WholeError* whole_error = nullptr;
struct WholeError {
    ~WholeError() { whole_error = nullptr; }  // the destructor of a later key may still ask
    std::string text;
};

}  // namespace

[[gnu::noinline]] weir_status remember_exception() noexcept {
    whole_error = nullptr;
    try {
        throw;
    } catch (const std::exception& error) {
        auto* whole = per_thread<WholeError>();
        if (whole && best_effort([&] { whole->text = printable(error.what()); })) whole_error = whole;
        return explain_exception(last_error);
    }
}

[[gnu::noinline]] weir_status remember(weir_status status, const char* sentence) noexcept {
    whole_error = nullptr;
    const size_t length = strnlen(sentence, sizeof last_error.text - 1);
    std::memcpy(last_error.text, sentence, length);
    last_error.text[length] = '\0';
    return status;
}

[[gnu::noinline]] void check_size(const void* object, size_t stated, size_t known, bool is_input) {
    constexpr size_t largest = 4096;
    if (stated < known || stated > largest) {
        fail(WEIR_ERR_INVALID, "a struct's `size` is {}; set it to the struct's sizeof, which is {} here",
             stated, known);
    }
    const auto* bytes = static_cast<const uint8_t*>(object);
    if (is_input && std::any_of(bytes + known, bytes + stated, [](uint8_t byte) { return byte != 0; })) {
        fail(WEIR_ERR_UNSUPPORTED, "a struct sets fields that weir {} does not know; upgrade the library",
             weir_version());
    }
}

Buffer checked_vector(const iovec* segments, size_t count) {
    if (count > WEIR_MAX_SEGMENTS)
        fail(WEIR_ERR_INVALID, "a vector has at most {} segments, not {}", WEIR_MAX_SEGMENTS, count);
    if (count > 0) required(segments, "segments");
    size_t length = 0;
    for (const iovec& segment : std::span(segments, count)) {
        check_memory(segment.iov_base, segment.iov_len);
        length += segment.iov_len;
    }
    check_memory(segments, length);
    return {{segments, count}, length};
}

}  // namespace weir

const char* weir_last_error(void) {
    return weir::whole_error ? weir::whole_error->text.c_str() : weir::last_error.text;
}

const char* weir_version(void) { return WEIR_VERSION_TEXT; }

const char* weir_status_name(weir_status status) {
    constexpr const char* names[] = {"WEIR_OK",
                                     "WEIR_AGAIN",
                                     "WEIR_ERR_INVALID",
                                     "WEIR_ERR_NO_MEMORY",
                                     "WEIR_ERR_LIMIT",
                                     "WEIR_ERR_UNSUPPORTED",
                                     "WEIR_ERR_SYSTEM",
                                     "WEIR_ERR_UNREACHABLE",
                                     "WEIR_ERR_PEER_LOST",
                                     "WEIR_ERR_PEER_CLOSED",
                                     "WEIR_ERR_PROTOCOL",
                                     "WEIR_ERR_ACCESS",
                                     "WEIR_ERR_TRUNCATED",
                                     "WEIR_ERR_CANCELED",
                                     "WEIR_ERR_TIMEOUT",
                                     "WEIR_ERR_NOT_FOUND",
                                     "WEIR_ERR_PARTIAL"};
    static_assert(std::size(names) == 1 - WEIR_ERR_PARTIAL);
    const auto index = static_cast<size_t>(-static_cast<int64_t>(status));
    return index < std::size(names) ? names[index] : "an unknown status";
}
