// One operation, from acceptance to completion.
#pragma once

#include <weir/weir.h>

#include "lib/memory/registrar.hpp"
#include "lib/protocol/buffer.hpp"
#include "lib/protocol/coverage.hpp"
#include "lib/protocol/frames.hpp"
#include "lib/protocol/index.hpp"
#include "lib/protocol/pledge.hpp"
#include "support/clock.hpp"
#include "support/list.hpp"

namespace weir {

struct Operation;
struct Peer;

// Room for an injected payload, or for a control frame that waits its turn.
struct SmallBlock : Hook<> {
    std::byte bytes[WEIR_INJECT_SIZE];
};

// Where an operation stands, and which of its peer's queues holds it.
enum class Step : uint8_t {
    free,
    posted,      // a receive, in the matcher
    unsent,      // a send, in `messages`
    unstarted,   // a one-sided operation, in `requests`
    announced,   // a send that waits to be cleared, in Buffering's list at first
    streaming,   // a send or the answer to a get, in `streams` unless a transfer's pin is out
    confirming,  // all of it has gone, and its buffer is kept in case some must go again
    fetching,    // a matched receive that reads its sender's buffer, in `fetches`
    clearing,    // a matched receive that has a ClearToSend to post, in `control`
    receiving,   // a receive or a get that waits for bytes; in `fetches` if it reads others meanwhile
    accessing,   // a put or a get with more to move, in `streams` unless a transfer's pin is out
    awaiting,    // waits for a result
    noting,      // a control frame, in `control`
    ending,      // waits only for its transfers or children
    ended        // waits only for memory for its completion
};

// A peer's remote keys. Its adapter may have been reset before a later stripe opened, so those may not use
// them.
struct HeldKeys : wire::Keys {
    uint32_t stripes_opened;
};

// What only an operation that takes several steps needs.
struct Transfer {
    uint64_t done = 0;                 // bytes moved
    uint64_t cleared = 0;              // bytes that may be moved so far
    uint64_t remote = 0;               // the operation at the other end
    uint64_t rdma_link = 0;            // the serial of the connection on which a rendezvous may use RDMA
    uint64_t unreported = 0;           // bytes written or sliced that no Written frame has told of
    uint64_t remote_address = 0;       // of the buffer's first byte
    uint64_t remote_key = 0;           // of a fetch: where the pledge is
    uint64_t fetched = 0;              // bytes, from `cleared` on
    Time matched_at = 0;               // of a receive whose copying is timed
    std::unique_ptr<HeldKeys> keys;    // of that clearance, for stripes
    std::unique_ptr<Coverage> sliced;  // of a receive or a get
    uint64_t region = 0;               // the serial of the one in which a put's slices have landed
    Pledge pledge;
    uint64_t compare = 0;
    Time deadline = never;
    Pin pin;
    std::pair<uint64_t, size_t> pinned;  // the offset and length that it was taken for
    SmallBlock* block = nullptr;
    std::unique_ptr<std::byte[]> copy;  // of a message that has yet to go, though its send has completed
    Operation* parent = nullptr;
    uint32_t* readers = nullptr;    // counts it, in the region whose bytes answer a get
    uint32_t out = 0;               // transfers with the transport, or children
    weir_status verdict = WEIR_OK;  // why it is ending early
    uint32_t advances = 0;          // its link's, when its grace began
    uint8_t graces = 0;
    uint8_t atomic_op = 0;
    uint8_t atomic_type = 0;
    bool pin_in_use = false;  // by the transport
    bool matched = false;
    bool is_tentative = false;  // a wildcard receive that a client would lose by stalling
    bool is_unwanted = false;   // a cancel came too late, and takes effect if the match is undone
    bool last_clearance = false;
    bool in_window = false;  // counts in its peer's `awaiting`
    bool owed = false;       // counts in its peer's `owed`
    bool sent_data = false;  // a put that needs its result
    bool may_fault = false;  // the answer to a get from such a region
    bool is_leased = false;  // a put or get that has begun by slices, or by RDMA at that address and key
    bool in_usage = false;   // a put or get that its target will be told of, however it goes on
    bool wrote = false;      // a put of which RDMA or a slice may have placed something
};

// Aligned, so that a plain receive touches two cache lines.
struct alignas(64) Operation : Hook<> {
    static constexpr uint8_t internal = 0;         // a kind that gives no completion
    static constexpr uint32_t was_put = 1U << 31;  // a flag of the send that a put with data goes on as

    ~Operation() { transfer.pledge.withdraw(); }  // before a copy that it stands for is freed

    // On the wire. The generation tells a late frame from one for the slot's next use.
    uint64_t id() const { return uint64_t{generation} << 32 | index; }

    Peer* peer = nullptr;  // null: any
    uint64_t tag = 0;      // one-sided: the key
    uint64_t ignore = 0;   // one-sided: the offset
    void* user = nullptr;
    // The options' flags and label lie apart, or one wide load would copy both, and wait for the caller's
    // stores.
    uint32_t flags = 0;
    Step step = Step::free;
    uint8_t kind = internal;  // a weir_kind
    bool plain = false;       // `transfer` is untouched and `buffer` is one piece
    bool has_data = false;
    uint32_t label = 0;
    uint32_t generation = 0;
    Buffer buffer;
    Chain<Operation> chains[1];
    uint64_t rank = 0;  // among indexed receives
    uint32_t hash = 0;  // in their index
    uint32_t index = 0;
    Time began = 0;       // as of the worker's last look at the clock
    uint64_t data = 0;    // atomic: the operand; WEIR_MULTIPLE: the least space
    uint64_t length = 0;  // of the message that a receive matched
    Transfer transfer;

    // The application knows of it.
    bool is_visible() const { return kind != internal && !transfer.copy; }
    uint64_t key() const { return tag; }
    uint64_t offset() const { return ignore; }
};

}  // namespace weir
