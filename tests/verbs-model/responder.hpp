// The receiving adapter's half of an operation, which the sending process runs.
#pragma once

#include <sys/uio.h>

#include "process.hpp"

namespace model {

// Scattered bytes in one process.
class Buffers {
public:
    void append(const void* address, size_t length);
    // Appends registered memory. False unless the key covers it, with these rights, in this PD.
    bool append(Ref<Claim> pd, const ibv_sge& sge, uint32_t access);
    void append(const Buffers& local);

    uint64_t length() const { return length_; }
    // Copies as much as both hold. One side is in this process. False if the other has just died.
    bool copy_from(const Buffers& source) const;

private:
    pid_t pid_ = 0;  // 0 for this process
    size_t count_ = 0;
    uint64_t length_ = 0;
    iovec parts_[max_sges + 1];
};

struct Reply {
    enum Kind { none, acknowledged, not_ready } kind;
    ibv_wc_status status;  // if acknowledged
    const char* why;       // if it is not plain success
    const Rq* empty_queue;
    uint8_t rnr_timer;
};

inline bool is_atomic(ibv_wr_opcode opcode) {
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

inline bool fetches(ibv_wr_opcode opcode) { return opcode == IBV_WR_RDMA_READ || is_atomic(opcode); }

inline bool is_send(ibv_wr_opcode opcode) { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }

inline uint32_t packets_in(uint64_t length, ibv_mtu mtu) {
    return length == 0 ? 1 : (length - 1) / bytes_in(mtu) + 1;
}

Reply respond(const Qp& sender, const ibv_send_wr& wr, const Buffers& local);

// For a write that is already past every obstacle, and whose sender may be gone. True if it reached memory.
bool deliver_write(const Qp& sender, const ibv_send_wr& wr, const Buffers& payload);

// Returns why the datagram was dropped, or null.
const char* deliver_datagram(const Qp& sender, const Request& request, const Buffers& payload);

}  // namespace model
