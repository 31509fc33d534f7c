// The frames of one-sided operations.
#pragma once

#include "lib/base/wire.hpp"

namespace weir::wire {

// A flag of a Put or a Get that began by RDMA, so that a Usage frame counts it.
inline constexpr uint8_t in_usage = 0x1;

// One piece follows. Each names the whole range, so a put that is out of bounds writes nothing.
struct Put {
    Head<Kind::put> head;
    uint64_t operation;
    uint64_t key;
    uint64_t offset;
    uint64_t length;
    uint64_t sent;  // before this piece
};

struct Get {
    Head<Kind::get> head;
    uint64_t operation;
    uint64_t key;
    uint64_t offset;
    uint64_t length;
};

struct Atomic {
    static constexpr uint8_t fetch = 0x1;
    static constexpr uint8_t guarded = 0x2;
    static constexpr uint8_t unaligned = 0x4;  // the value may be
    Head<Kind::atomic> head;
    uint32_t op;    // a weir_atomic_op
    uint32_t type;  // a weir_type
    uint64_t operation;
    uint64_t key;
    uint64_t offset;
    uint64_t operand;
    uint64_t compare;
};

// Asks for a Result, which shows that the RDMA writes before it are in place.
struct Fence {
    Head<Kind::fence> head;
    uint64_t operation;
};

enum class Refusal : uint16_t { none, unknown_key, no_right, out_of_bounds, misaligned, guarded, no_storage };

// head.code is a Refusal.
struct Result {
    Head<Kind::result> head;
    uint64_t operation;
    uint64_t value;  // of an atomic, or of a get that fits; for a refused put, how much of it came before
};

struct AskLease {
    Head<Kind::ask_lease> head;
    uint64_t key;
};

// How to reach a region by RDMA, for as long as this connection lasts. head.code is the access that RDMA has.
struct Lease {
    static constexpr uint8_t unknown_key = 0x1;
    static constexpr uint8_t striped = 0x2;  // the Keys just before it are for that region
    Head<Kind::lease> head;
    uint64_t key;
    uint64_t base;
    uint64_t length;
    uint64_t address;
    uint64_t remote_key;
};

struct Revoke {
    Head<Kind::revoke> head;
    uint64_t key;
};

struct Revoked {
    Head<Kind::revoked> head;
    uint64_t key;  // of the latest Revoke
};

// What its sender has done to a region by RDMA or by slices since it last said.
struct Usage {
    Head<Kind::usage> head;
    uint64_t key;
    uint64_t puts;
    uint64_t gets;
    uint64_t bytes_written;
    uint64_t bytes_read;
};

}  // namespace weir::wire
