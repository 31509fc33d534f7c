// Owners of verbs objects. Declare them in the order of creation, so that they die in reverse.
#pragma once

#include <infiniband/verbs.h>
#include <sys/random.h>

#include <memory>
#include <string_view>

#include "support/error.hpp"

namespace weir::verbs {

template <typename Object, int (*destroy)(Object*)>
struct Destroyer {
    void operator()(Object* object) const { destroy(object); }
};

template <typename Object, int (*destroy)(Object*)>
using Handle = std::unique_ptr<Object, Destroyer<Object, destroy>>;

using AhHandle = Handle<ibv_ah, ibv_destroy_ah>;
using CqHandle = Handle<ibv_cq, ibv_destroy_cq>;
using MrHandle = Handle<ibv_mr, ibv_dereg_mr>;
using PdHandle = Handle<ibv_pd, ibv_dealloc_pd>;
using QpHandle = Handle<ibv_qp, ibv_destroy_qp>;
using SrqHandle = Handle<ibv_srq, ibv_destroy_srq>;

// Passes on what a verbs constructor returned, unless it failed. `what` reads as "a queue pair".
template <typename Object>
Object* created(Object* object, std::string_view what) {
    if (object) return object;
    const int error = errno;
    if (error != ENOMEM) fail_errno(fmt::format("creating {}", what), error);
    fail(WEIR_ERR_LIMIT,
         "creating {}: the device has no more, or the system will pin no more memory; raise `ulimit -l`, or "
         "lower WEIR_MAX_CONNECTIONS or WEIR_MAX_PINNED",
         what);
}

// A work request's id is the address of an object, with the object's kind in the low bits.
enum class Kind : uint64_t { frame, shared_frame, work, datagram };
inline constexpr uint64_t kind_mask = 3;

inline uint64_t request_id(const void* object, Kind kind) {
    return reinterpret_cast<uint64_t>(object) | static_cast<uint64_t>(kind);
}
inline Kind kind_of(uint64_t id) { return static_cast<Kind>(id & kind_mask); }
template <typename Object>
Object* object_of(uint64_t id) {
    return reinterpret_cast<Object*>(id & ~kind_mask);
}

inline uint64_t random_bits() {
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, 0) < 0) fail_errno("drawing a random number");
    return bits;
}

}  // namespace weir::verbs
