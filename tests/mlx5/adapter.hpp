// The adapter: it reads the requests that libmlx5 writes in its rings, moves the bytes, and writes
// completions.
#pragma once

#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_verbs.h>

#include <chrono>
#include <map>
#include <optional>
#include <span>

#include "tests/mlx5/event_file.hpp"

namespace mlx5_rig {

using AsyncFile = EventFile<ib_uverbs_async_event_desc>;
using Channel = EventFile<ib_uverbs_comp_event_desc>;
using Clock = std::chrono::steady_clock;

// Two big-endian words in the provider's memory, by which it says how far it has got.
class DoorbellRecord {
public:
    DoorbellRecord() = default;
    explicit DoorbellRecord(uint64_t address) : words_(reinterpret_cast<uint32_t*>(address)) {}

    explicit operator bool() const { return words_; }
    uint32_t operator[](int word) const { return be32toh(__atomic_load_n(&words_[word], __ATOMIC_ACQUIRE)); }
    void set(int word, uint32_t value) const { words_[word] = htobe32(value); }

private:
    uint32_t* words_ = nullptr;
};

// In each of these `context` is the descriptor that made it. Broadcom's have no rings and no records.

struct MemoryRegion {
    int context;
    uint32_t pd;
    uint64_t begin, end;
    uint32_t access;
};

struct CompletionQueue {
    static constexpr int consumed = 0, armed = 1;  // the words of its record

    int context;
    uint64_t user_handle;
    const Channel* channel;
    uint32_t size;
    mlx5_cqe64* ring = nullptr;
    DoorbellRecord record;
    uint32_t written = 0;
    uint32_t events = 0;
};

struct SharedQueue {
    struct Entry {
        mlx5_wqe_srq_next_seg link;
        mlx5_wqe_data_seg buffer;
    };

    int context;
    uint32_t pd;
    std::optional<uint32_t> cq;  // only XRC's has one
    Entry* ring = nullptr;
    DoorbellRecord record;
    uint32_t user_index = 0;
    uint16_t next = 0;
    uint16_t taken = 0;
};

struct QueuePair {
    int context;
    ibv_qp_type type;
    uint64_t user_handle;
    const AsyncFile* async_file;
    uint32_t pd, send_cq, receive_cq;
    std::optional<uint32_t> srq;
    uint32_t holders = 1;  // more for an XRC target that others have opened
    uint32_t events = 0;

    std::span<const std::byte> receive_ring, send_ring;
    uint32_t receive_stride = 0;
    DoorbellRecord record;
    uint32_t user_index = 0;
    bool scatters = false;  // a short message comes inside its completion
    uint16_t sent = 0;      // in blocks of the send ring
    uint16_t received = 0;

    ibv_qp_state state = IBV_QPS_RESET;
    uint32_t peer = 0, qkey = 0, send_psn = 0, receive_psn = 0;
    Clock::duration retry_window{};
    std::optional<Clock::time_point> unanswered_since;
};

class Adapter {
public:
    static constexpr uint32_t longest_request = 1024;
    static constexpr uint32_t mtu = 4096;

    // Carries out what has been posted.
    void run();
    static void stop(QueuePair& qp);

    std::map<uint32_t, MemoryRegion> regions;  // by key
    std::map<uint32_t, CompletionQueue> cqs;
    std::map<uint32_t, SharedQueue> srqs;
    std::map<uint32_t, QueuePair> qps;

private:
    struct Request;
    // A syndrome, which is 0 for success, or nothing if the request must be tried again.
    using Outcome = std::optional<uint8_t>;

    bool execute_next(uint32_t number, QueuePair& qp);
    Outcome execute(uint32_t number, QueuePair& qp, const Request& request);
    Outcome send_datagram(const Request& request);
    Outcome access(const Request& request, uint32_t pd) const;
    Outcome send(const Request& request, uint32_t number, const QueuePair& responder, SharedQueue& srq);
    QueuePair* responder_of(uint32_t number, const QueuePair& requester);
    bool allows(uint32_t key, uint32_t pd, uint64_t address, uint32_t length, uint32_t access) const;
    bool has_room(const mlx5_wqe_data_seg& buffer, uint32_t pd, uint32_t length) const;
    void complete(uint32_t cq, mlx5_cqe64 entry);
};

}  // namespace mlx5_rig
