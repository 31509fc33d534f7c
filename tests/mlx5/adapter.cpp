#include "tests/mlx5/adapter.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace mlx5_rig {
namespace {

constexpr uint32_t low_24_bits = 0xffffff;
constexpr uint32_t segment = 16;
constexpr uint32_t block = MLX5_SEND_WQE_BB;
constexpr uint32_t longest_scatter = 32;
constexpr uint8_t success = 0;

[[noreturn]] void die(const char* why) {
    std::fprintf(stderr, "mlx5 rig: %s\n", why);
    std::abort();
}

std::byte* memory_at(uint64_t address) { return reinterpret_cast<std::byte*>(address); }

bool can_receive(const QueuePair& qp) { return qp.state == IBV_QPS_RTR || qp.state == IBV_QPS_RTS; }

bool has_request(const QueuePair& qp) {
    return !qp.send_ring.empty() && (qp.state == IBV_QPS_RTS || qp.state == IBV_QPS_ERR) &&
           qp.sent != static_cast<uint16_t>(qp.record[MLX5_SND_DBR]);
}

mlx5_cqe64 completion(uint8_t opcode, uint32_t user_index, uint32_t qp, uint16_t place, uint32_t length) {
    mlx5_cqe64 entry{};
    entry.op_own = opcode << 4;
    entry.srqn_uidx = htobe32(user_index);
    entry.sop_drop_qpn = htobe32(qp);
    entry.wqe_counter = htobe16(place);
    entry.byte_cnt = htobe32(length);
    return entry;
}

// An arming bears the number of events that the provider has read, so one from before the last is spent.
void notify(CompletionQueue& cq) {
    if (!cq.channel || !cq.record) return;
    const uint32_t arming = cq.record[CompletionQueue::armed];
    if (arming >> 28 != cq.events % 4 || ((arming ^ cq.written) & low_24_bits) == 0) return;
    cq.events += cq.channel->post({cq.user_handle});
}

}  // namespace

// The next one in a send ring, which it may wrap around.
struct Adapter::Request {
    explicit Request(const QueuePair& qp) {
        const auto block_at = [&](uint32_t offset) {
            return &qp.send_ring[(qp.sent * block + offset) % qp.send_ring.size()];
        };
        std::memcpy(&control, block_at(0), sizeof control);
        size = be32toh(control.qpn_ds) % 64 * segment;
        for (uint32_t offset = 0; offset < size; offset += block)
            std::memcpy(&bytes[offset], block_at(offset), block);
        if (size == 0 || static_cast<uint16_t>(be32toh(control.opmod_idx_opcode) >> 8) != qp.sent)
            die("a doorbell was rung for a request that had not been written");

        opcode = be32toh(control.opmod_idx_opcode) & 0xff;
        if (!is_rdma() && opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_SEND_IMM)
            die("only sends, RDMA writes and RDMA reads are implemented");
        if (qp.type == IBV_QPT_UD) take(destination);
        if (qp.type == IBV_QPT_XRC_SEND) take(srq);
        if (is_rdma()) take(remote);
        if (parsed < size) take_data();
        if (parsed < size) die("only one piece for each request is implemented");
    }
    Request(const Request&) = delete;

    bool is_rdma() const { return opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_READ; }

    template <typename Segment>
    void take(Segment& into) {
        std::memcpy(&into, &bytes[parsed], sizeof into);
        parsed += (sizeof into + segment - 1) / segment * segment;
    }

    void take_data() {
        std::byte* inline_data = &bytes[parsed + sizeof(mlx5_wqe_inl_data_seg)];
        mlx5_wqe_data_seg piece;
        take(piece);
        length = be32toh(piece.byte_count);
        if (length & MLX5_INLINE_SEG) {
            length &= ~MLX5_INLINE_SEG;
            data = inline_data;
            parsed = size;
        } else {
            if (length == 0) die("a piece has length 0, which an adapter takes for 2 GiB");
            data = memory_at(be64toh(piece.addr));
            key = be32toh(piece.lkey);
        }
    }

    std::array<std::byte, longest_request> bytes;
    mlx5_wqe_ctrl_seg control;
    uint32_t size;
    uint32_t parsed = sizeof control;
    uint8_t opcode;
    mlx5_wqe_av destination{};
    __be32 srq = 0;
    mlx5_wqe_raddr_seg remote{};
    std::byte* data = bytes.data();
    uint32_t length = 0;
    std::optional<uint32_t> key;  // unless the data is inline
};

void Adapter::run() {
    for (auto& [number, qp] : qps) {
        while (has_request(qp) && execute_next(number, qp)) continue;
    }
    for (auto& [number, cq] : cqs) notify(cq);
}

void Adapter::stop(QueuePair& qp) {
    if (std::exchange(qp.state, IBV_QPS_ERR) != IBV_QPS_ERR && qp.srq)
        qp.events += qp.async_file->post({qp.user_handle, IBV_EVENT_QP_LAST_WQE_REACHED});
}

bool Adapter::execute_next(uint32_t number, QueuePair& qp) {
    const Request request(qp);
    const Outcome outcome = execute(number, qp, request);
    if (!outcome) return false;
    const bool failed = *outcome != success;
    if (failed || (request.control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)) {
        mlx5_cqe64 entry = completion(failed ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ, qp.user_index,
                                      request.opcode << 24 | number, qp.sent, request.length);
        reinterpret_cast<uint8_t*>(&entry)[offsetof(mlx5_err_cqe, syndrome)] = *outcome;
        complete(qp.send_cq, entry);
    }
    if (failed) stop(qp);
    qp.sent += (request.size + block - 1) / block;
    return true;
}

Adapter::Outcome Adapter::execute(uint32_t number, QueuePair& qp, const Request& request) {
    if (qp.state == IBV_QPS_ERR) return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    if (request.key && !allows(*request.key, qp.pd, reinterpret_cast<uint64_t>(request.data), request.length,
                               request.opcode == MLX5_OPCODE_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0))
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    if (qp.type == IBV_QPT_UD) return send_datagram(request);

    QueuePair* responder = responder_of(number, qp);
    if (!responder) {
        if (!qp.unanswered_since) qp.unanswered_since = Clock::now();
        if (Clock::now() < *qp.unanswered_since + qp.retry_window) return std::nullopt;
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    }
    qp.unanswered_since.reset();

    const bool is_xrc = qp.type == IBV_QPT_XRC_SEND;
    const auto srq = srqs.find(is_xrc ? be32toh(request.srq) : responder->srq.value_or(0));
    Outcome outcome;
    if (srq == srqs.end() || srq->second.cq.has_value() != is_xrc) {
        outcome = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    } else if (request.is_rdma()) {
        outcome = access(request, is_xrc ? srq->second.pd : responder->pd);
    } else {
        outcome = send(request, qp.peer, *responder, srq->second);
    }
    if (outcome && *outcome != success) stop(*responder);
    return outcome;
}

// No packets are numbered, but the two ends must have agreed on where the numbers begin.
QueuePair* Adapter::responder_of(uint32_t number, const QueuePair& requester) {
    const auto found = qps.find(requester.peer);
    if (found == qps.end()) return nullptr;
    QueuePair& qp = found->second;
    const ibv_qp_type type = requester.type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : requester.type;
    const bool is_paired = qp.type == type && qp.peer == number && qp.receive_psn == requester.send_psn;
    return is_paired && can_receive(qp) ? &qp : nullptr;
}

Adapter::Outcome Adapter::send_datagram(const Request& request) {
    if (request.length > mtu) return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    const auto found = qps.find(be32toh(request.destination.dqp_dct) & low_24_bits);
    if (found == qps.end()) return success;
    auto& [number, qp] = *found;
    if (qp.type != IBV_QPT_UD || !can_receive(qp) || qp.qkey != be32toh(request.destination.key.qkey.qkey) ||
        qp.received == static_cast<uint16_t>(qp.record[MLX5_RCV_DBR]))
        return success;

    mlx5_wqe_data_seg buffer;
    std::memcpy(&buffer, &qp.receive_ring[qp.received * qp.receive_stride % qp.receive_ring.size()],
                sizeof buffer);
    const uint32_t length = sizeof(ibv_grh) + request.length;
    if (!has_room(buffer, qp.pd, length)) die("a datagram's buffer is too short, or is not registered");
    std::memcpy(memory_at(be64toh(buffer.addr)) + sizeof(ibv_grh), request.data, request.length);
    complete(qp.receive_cq, completion(MLX5_CQE_RESP_SEND, qp.user_index, number, qp.received++, length));
    return success;
}

Adapter::Outcome Adapter::access(const Request& request, uint32_t pd) const {
    if (request.length == 0) return success;
    const bool writes = request.opcode == MLX5_OPCODE_RDMA_WRITE;
    const uint64_t address = be64toh(request.remote.raddr);
    if (!allows(be32toh(request.remote.rkey), pd, address, request.length,
                writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ))
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    std::byte* remote = memory_at(address);
    std::memmove(writes ? remote : request.data, writes ? request.data : remote, request.length);
    return success;
}

// With no buffer posted it waits for ever, as weir asks it to.
Adapter::Outcome Adapter::send(const Request& request, uint32_t number, const QueuePair& responder,
                               SharedQueue& srq) {
    if (srq.taken == static_cast<uint16_t>(srq.record[0])) return std::nullopt;
    const uint16_t place = srq.next;
    const mlx5_wqe_data_seg buffer = srq.ring[place].buffer;
    if (!has_room(buffer, srq.pd, request.length)) die("a receive buffer is too short, or is not registered");
    srq.next = be16toh(srq.ring[place].link.next_wqe_index);
    ++srq.taken;

    mlx5_cqe64 entry =
        completion(request.opcode == MLX5_OPCODE_SEND_IMM ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_RESP_SEND,
                   srq.cq ? srq.user_index : responder.user_index, number, place, request.length);
    entry.imm_inval_pkey = request.control.imm;
    const bool scatters = responder.scatters && request.length <= longest_scatter;
    if (scatters) entry.op_own |= MLX5_INLINE_SCATTER_32;
    std::memcpy(scatters ? reinterpret_cast<std::byte*>(&entry) : memory_at(be64toh(buffer.addr)),
                request.data, request.length);
    complete(srq.cq.value_or(responder.receive_cq), entry);
    return success;
}

bool Adapter::allows(uint32_t key, uint32_t pd, uint64_t address, uint32_t length, uint32_t access) const {
    const auto found = regions.find(key);
    if (found == regions.end()) return false;
    const MemoryRegion& region = found->second;
    return region.pd == pd && (region.access & access) == access && address >= region.begin &&
           address <= region.end && length <= region.end - address;
}

bool Adapter::has_room(const mlx5_wqe_data_seg& buffer, uint32_t pd, uint32_t length) const {
    return length <= be32toh(buffer.byte_count) &&
           allows(be32toh(buffer.lkey), pd, be64toh(buffer.addr), length, IBV_ACCESS_LOCAL_WRITE);
}

// The last byte hands an entry over. Its low bit flips with each round of the ring.
void Adapter::complete(uint32_t number, mlx5_cqe64 entry) {
    CompletionQueue& cq = cqs.at(number);
    if (((cq.written - cq.record[CompletionQueue::consumed]) & low_24_bits) >= cq.size)
        die("a completion queue has overrun");
    mlx5_cqe64& place = cq.ring[cq.written % cq.size];
    std::memcpy(&place, &entry, offsetof(mlx5_cqe64, op_own));
    __atomic_store_n(&place.op_own, entry.op_own | (cq.written / cq.size % 2), __ATOMIC_RELEASE);
    ++cq.written;
}

}  // namespace mlx5_rig
