// Pinned memory: its charge to the process's budget, and the pools that hold it.
#pragma once

#include <utility>

#include "verbs/device.hpp"

namespace weir::verbs {

class Charge {
public:
    Charge(const weir_host& host, size_t bytes) : host_(host) { resize(bytes); }
    Charge(const Charge&) = delete;
    ~Charge() { host_.release_pinned(&host_, bytes_); }

    void resize(size_t bytes);
    void shrink(size_t bytes) noexcept;
    size_t room() const { return host_.pinned_room(&host_); }

private:
    const weir_host& host_;
    size_t bytes_ = 0;
};

// Registered pages on the device's NUMA node, handed out once, front to back.
class Pool {
public:
    Pool(const Device& device, size_t bytes, unsigned access);

    std::byte* carve(size_t bytes) { return std::exchange(next_, next_ + bytes); }
    const ibv_mr& region() const { return *region_; }

private:
    struct Unmapper {
        size_t bytes;
        void operator()(std::byte* pages) const;
    };

    std::unique_ptr<std::byte, Unmapper> pages_;
    MrHandle region_;
    std::byte* next_ = nullptr;
};

}  // namespace weir::verbs
