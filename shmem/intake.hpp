// Hands the core the bulk frames of one link, piece by piece.
#pragma once

#include <weir/transport.h>

#include "shmem/copy.hpp"
#include "shmem/layout.hpp"

namespace weir::shmem {

// The body of the record that begins a bulk frame.
inline size_t heading_size(const weir_bulk& bulk) { return sizeof(uint64_t) + bulk.header_length; }
void write_heading(void* body, const weir_bulk& bulk);

class Intake {
public:
    // A malformed record fails with `on_corruption`.
    Intake(const weir_core& core, weir_status on_corruption) : core_(core), on_corruption_(on_corruption) {}

    // No payload is under way, so a frame may come.
    bool is_idle() const { return payload_left_ == 0; }
    bool expects(size_t piece) const { return piece > 0 && piece <= payload_left_; }

    // A heading or a piece; throws for any other record. Gives the length of the payload that it begins, or
    // 0.
    uint64_t take(Stamp stamp, const std::byte* body, weir_owner* owner);
    // A piece that is expected.
    void land(const std::byte* piece, size_t length, weir_owner* owner, Stores way);
    [[noreturn]] void reject(Stamp stamp) const;
    // How many bytes have landed one behind another.
    size_t run_length() const { return run_end_ - run_start_; }

private:
    size_t payload_left_ = 0;
    const weir_core& core_;
    const std::byte* run_start_ = nullptr;
    const std::byte* run_end_ = nullptr;
    const weir_status on_corruption_;
};

}  // namespace weir::shmem
