// The application's memory for one operation: one piece, or a vector of them.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "support/copy.hpp"

namespace weir {

class Buffer {
public:
    Buffer() = default;
    Buffer(const void* data, size_t length) { point_at(data, length); }

    // `length` is the segments' sum.
    Buffer(std::span<const iovec> segments, size_t length) : length_(length) {
        if (segments.size() == 1) data_ = static_cast<std::byte*>(segments[0].iov_base);
        if (segments.size() > 1) vector_.reset(new Vector{{segments.begin(), segments.end()}});
    }

    // For a buffer that holds no vector.
    void point_at(const void* data, size_t length) {
        data_ = static_cast<std::byte*>(const_cast<void*>(data));
        length_ = length;
    }

    bool is_vector() const { return vector_ != nullptr; }
    size_t size() const { return length_; }
    std::byte* data() const { return data_; }  // null for a vector

    // The contiguous bytes from `offset`, which is below size(). Cheap when offsets only grow.
    std::span<std::byte> piece(size_t offset) {
        if (!vector_) return {data_ + offset, length_ - offset};
        auto& [segments, index, start] = *vector_;
        if (offset < start) index = start = 0;
        while (offset - start >= segments[index].iov_len) start += segments[index++].iov_len;
        return std::span(static_cast<std::byte*>(segments[index].iov_base), segments[index].iov_len)
            .subspan(offset - start);
    }

    void read(size_t offset, std::byte* to, size_t length) {
        if (!vector_ && is_tiny(length)) return copy_bytes(to, data_ + offset, length);
        each_piece(offset, length,
                   [&](std::byte* at, size_t done, size_t n) { std::memcpy(to + done, at, n); });
    }

    void write(size_t offset, const std::byte* from, size_t length) {
        if (!vector_ && is_tiny(length)) return copy_bytes(data_ + offset, from, length);
        each_piece(offset, length,
                   [&](std::byte* at, size_t done, size_t n) { std::memcpy(at, from + done, n); });
    }

private:
    template <typename Copy>
    void each_piece(size_t offset, size_t length, Copy&& copy) {
        for (size_t done = 0; done < length;) {
            const std::span<std::byte> next = piece(offset + done);
            const size_t count = std::min(next.size(), length - done);
            copy(next.data(), done, count);
            done += count;
        }
    }

    struct Vector {
        std::vector<iovec> segments;
        size_t index = 0;  // the segment last used,
        size_t start = 0;  // and its offset
    };

    std::byte* data_ = nullptr;
    size_t length_ = 0;
    std::unique_ptr<Vector> vector_;
};

}  // namespace weir
