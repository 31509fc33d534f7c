#include "tests/mlx5/kernel.hpp"

#include <rdma/bnxt_re-abi.h>
#include <rdma/mlx5-abi.h>
#include <sys/mman.h>

namespace mlx5_rig {
namespace {

constexpr uint32_t first_queue_number = 16;
constexpr uint32_t page = 4096;

[[noreturn]] void refuse(int error) { throw std::system_error(error, std::generic_category()); }

// Reusing numbers at once is the harshest that an adapter can do.
template <typename Object>
uint32_t lowest_free(const std::map<uint32_t, Object>& objects) {
    uint32_t number = first_queue_number;
    for (auto each = objects.begin(); each != objects.end() && each->first == number; ++each) ++number;
    return number;
}

ib_uverbs_query_device_resp device_limits(Driver driver) {
    return {.max_qp = 1 << 17,
            .max_qp_wr = 32768,
            .device_cap_flags = driver == Driver::mlx5 ? uint32_t{IBV_DEVICE_XRC} : 0,
            .max_sge = 6,
            .max_cq = 1 << 20,
            .max_cqe = 4194303,
            .max_mr = 1 << 20,
            .max_qp_rd_atom = 16,
            .max_qp_init_rd_atom = 16,
            .max_ah = 1 << 20,
            .max_srq = 1 << 20,
            .max_srq_wr = 32767,
            .max_srq_sge = 6,
            .phys_port_cnt = 1};
}

constexpr ib_uverbs_query_port_resp port{.max_msg_sz = 1 << 30,
                                         .gid_tbl_len = 1,
                                         .pkey_tbl_len = 1,
                                         .lid = 1,
                                         .state = IBV_PORT_ACTIVE,
                                         .max_mtu = IBV_MTU_4096,
                                         .active_mtu = IBV_MTU_4096,
                                         .link_layer = IBV_LINK_LAYER_INFINIBAND};

constexpr bnxt_re_uctx_resp bnxt_re_context{
    .max_qp = 65536, .pg_size = page, .cqe_sz = 32, .max_cqd = 1 << 20};

constexpr mlx5_ib_alloc_ucontext_resp mlx5_context{.qp_tab_size = 1 << 17,
                                                   .bf_reg_size = 512,
                                                   .tot_bfregs = 16,
                                                   .cache_line_size = 64,
                                                   .max_sq_desc_sz = Adapter::longest_request,
                                                   .max_rq_desc_sz = 512,
                                                   .max_send_wqebb = 32768,
                                                   .max_recv_wr = 32768,
                                                   .max_srq_recv_wr = 32768,
                                                   .num_ports = 1,
                                                   .cqe_version = 1,
                                                   .log_uar_size = 12,
                                                   .num_uars_per_page = 1,
                                                   .num_dyn_bfregs = 1024};  // for thread domains

void attach_rings(QueuePair& qp, const mlx5_ib_create_qp& rings) {
    qp.receive_stride = 1U << rings.rq_wqe_shift;
    qp.receive_ring = {reinterpret_cast<const std::byte*>(rings.buf_addr),
                       rings.rq_wqe_count * qp.receive_stride};
    qp.send_ring = {qp.receive_ring.data() + qp.receive_ring.size(), rings.sq_wqe_count * MLX5_SEND_WQE_BB};
    qp.record = DoorbellRecord(rings.db_addr);
    qp.user_index = rings.uidx;
    qp.scatters = rings.flags & MLX5_QP_FLAG_SCATTER_CQE;
}

}  // namespace

// A request and its response each have a common part, and behind it the driver's.
class Kernel::Command {
public:
    Command(int from, Driver of, const ib_uverbs_cmd_hdr& header)
        : context(from),
          driver(of),
          request_(reinterpret_cast<const std::byte*>(&header + 1), header.in_words * 4 - sizeof header) {
        if (header.out_words == 0) return;
        response_ = {reinterpret_cast<std::byte*>(request<uint64_t>()), header.out_words * size_t{4}};
        std::memset(response_.data(), 0, response_.size());
    }

    template <typename Part>
    Part request(size_t offset = 0) const {
        Part part{};
        std::memcpy(&part, request_.data() + offset, std::min(sizeof part, request_.size() - offset));
        return part;
    }

    template <typename Part>
    void respond(const Part& part, size_t offset = 0) const {
        std::memcpy(response_.data() + offset, &part, std::min(sizeof part, response_.size() - offset));
    }

    template <typename Common, typename Drivers>
    void respond_with(const Common& common, const Drivers& drivers) const {
        respond(common);
        respond(drivers, sizeof common);
    }

    const int context;
    const Driver driver;

private:
    std::span<const std::byte> request_;
    std::span<std::byte> response_;
};

void Kernel::destroy_objects(int context) {
    const auto is_its = [&](const auto& each) { return each.second.context == context; };
    std::erase_if(adapter.qps, is_its);
    std::erase_if(adapter.srqs, is_its);
    std::erase_if(adapter.cqs, is_its);
    std::erase_if(adapter.regions, is_its);
}

void Kernel::reset() {
    for (auto& [descriptor, context] : contexts_) {
        destroy_objects(descriptor);
        if (!std::exchange(context.is_cut_off, true) && context.async_file)
            context.async_file->post({0, IBV_EVENT_DEVICE_FATAL});
    }
}

void Kernel::close(int descriptor) {
    destroy_objects(descriptor);
    for (auto& [number, cq] : adapter.cqs) {
        if (cq.channel && cq.channel->reader() == descriptor) cq.channel = nullptr;
    }
    channels_.erase(descriptor);
    contexts_.erase(descriptor);
}

int Kernel::execute(int descriptor, const ib_uverbs_cmd_hdr& header) {
    if (contexts_.at(descriptor).is_cut_off) return EIO;
    if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED) return EOPNOTSUPP;
    try {
        dispatch(header.command, Command(descriptor, contexts_.at(descriptor).driver, header));
        return 0;
    } catch (const std::system_error& error) {
        return error.code().value();
    } catch (const std::out_of_range&) {
        return EINVAL;  // no object has that handle
    }
}

void Kernel::dispatch(uint32_t number, const Command& command) {
    switch (number) {
        case IB_USER_VERBS_CMD_GET_CONTEXT: return get_context(command);
        case IB_USER_VERBS_CMD_QUERY_DEVICE: return command.respond(device_limits(command.driver));
        case IB_USER_VERBS_CMD_QUERY_PORT: return command.respond(port);
        case IB_USER_VERBS_CMD_REG_MR: return register_memory(command);
        case IB_USER_VERBS_CMD_DEREG_MR:
            adapter.regions.erase(command.request<ib_uverbs_dereg_mr>().mr_handle);
            return;
        case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: return create_channel(command);
        case IB_USER_VERBS_CMD_CREATE_CQ: return create_cq(command);
        case IB_USER_VERBS_CMD_DESTROY_CQ: return destroy_cq(command);
        case IB_USER_VERBS_CMD_CREATE_SRQ: return create_srq<ib_uverbs_create_srq>(command, std::nullopt);
        case IB_USER_VERBS_CMD_CREATE_XSRQ:
            return create_srq<ib_uverbs_create_xsrq>(command,
                                                     command.request<ib_uverbs_create_xsrq>().cq_handle);
        case IB_USER_VERBS_CMD_DESTROY_SRQ:
            adapter.srqs.erase(command.request<ib_uverbs_destroy_srq>().srq_handle);
            return;
        case IB_USER_VERBS_CMD_CREATE_QP: return create_qp(command);
        case IB_USER_VERBS_CMD_OPEN_QP: return open_qp(command);
        case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(command);
        case IB_USER_VERBS_CMD_DESTROY_QP: return destroy_qp(command);
        // These are only handles, with which each response begins.
        case IB_USER_VERBS_CMD_ALLOC_PD:
        case IB_USER_VERBS_CMD_CREATE_AH:
        case IB_USER_VERBS_CMD_OPEN_XRCD: return command.respond(++last_handle_);
        case IB_USER_VERBS_CMD_DEALLOC_PD:
        case IB_USER_VERBS_CMD_DESTROY_AH:
        case IB_USER_VERBS_CMD_CLOSE_XRCD: return;
        default: refuse(EOPNOTSUPP);
    }
}

void Kernel::get_context(const Command& command) {
    const AsyncFile& events = contexts_.at(command.context).async_file.emplace();
    const ib_uverbs_get_context_resp common{static_cast<uint32_t>(events.reader()), 1};
    if (command.driver == Driver::mlx5) return command.respond_with(common, mlx5_context);
    command.respond_with(common, bnxt_re_context);
}

// Nothing is pinned, but the memory must be mapped. Keys are never reused.
void Kernel::register_memory(const Command& command) {
    const auto request = command.request<ib_uverbs_reg_mr>();
    const uint64_t slack = request.start % getpagesize();
    if (msync(reinterpret_cast<void*>(request.start - slack), request.length + slack, MS_ASYNC) != 0)
        refuse(EFAULT);
    const uint32_t key = ++last_handle_;
    adapter.regions[key] = {command.context, request.pd_handle, request.start, request.start + request.length,
                            request.access_flags};
    command.respond(ib_uverbs_reg_mr_resp{key, key, key});
}

void Kernel::create_channel(const Command& command) {
    auto channel = std::make_unique<Channel>();
    newest_channel_ = channel->reader();
    channels_[newest_channel_] = std::move(channel);
    command.respond(newest_channel_);
}

void Kernel::create_cq(const Command& command) {
    const auto request = command.request<ib_uverbs_create_cq>();
    CompletionQueue cq{command.context, request.user_handle,
                       request.comp_channel < 0 ? nullptr : channels_.at(request.comp_channel).get(),
                       request.cqe + 1};
    if (command.driver == Driver::mlx5) {
        const auto rings = command.request<mlx5_ib_create_cq>(sizeof request);
        if (rings.cqe_size != sizeof(mlx5_cqe64)) refuse(EOPNOTSUPP);
        cq.ring = reinterpret_cast<mlx5_cqe64*>(rings.buf_addr);
        cq.record = DoorbellRecord(rings.db_addr);
        cq.record.set(CompletionQueue::armed,
                      UINT32_MAX);  // the first arming would look like the 0 that it has
    }
    const uint32_t number = lowest_free(adapter.cqs);
    adapter.cqs.emplace(number, cq);
    command.respond_with(ib_uverbs_create_cq_resp{number, request.cqe}, number);
}

// libibverbs waits until as many events have been acknowledged as it is told of here.
void Kernel::destroy_cq(const Command& command) {
    const uint32_t number = command.request<ib_uverbs_destroy_cq>().cq_handle;
    const CompletionQueue& cq = adapter.cqs.at(number);
    for (const auto& [ignored, qp] : adapter.qps) {
        if (qp.type != IBV_QPT_XRC_RECV && qp.send_cq == number) refuse(EBUSY);
    }
    command.respond(
        ib_uverbs_destroy_cq_resp{cq.events - (cq.channel ? cq.channel->withdraw(cq.user_handle) : 0)});
    adapter.cqs.erase(number);
}

template <typename Request>
void Kernel::create_srq(const Command& command, std::optional<uint32_t> cq) {
    const auto request = command.request<Request>();
    SharedQueue srq{command.context, request.pd_handle, cq};
    if (command.driver == Driver::mlx5) {
        if (request.max_sge != 1) refuse(EOPNOTSUPP);
        const auto rings = command.request<mlx5_ib_create_srq>(sizeof request);
        srq.ring = reinterpret_cast<SharedQueue::Entry*>(rings.buf_addr);
        srq.record = DoorbellRecord(rings.db_addr);
        srq.user_index = rings.uidx;
    }
    const uint32_t number = lowest_free(adapter.srqs);
    adapter.srqs.emplace(number, srq);
    command.respond_with(ib_uverbs_create_srq_resp{number, request.max_wr, request.max_sge, number}, number);
}

void Kernel::create_qp(const Command& command) {
    const auto request = command.request<ib_uverbs_create_qp>();
    QueuePair qp{command.context,       static_cast<ibv_qp_type>(request.qp_type),
                 request.user_handle,   &*contexts_.at(command.context).async_file,
                 request.pd_handle,     request.send_cq_handle,
                 request.recv_cq_handle};
    if (request.is_srq) qp.srq = request.srq_handle;
    const bool is_requester = qp.type == IBV_QPT_RC || qp.type == IBV_QPT_XRC_SEND;
    if (is_requester) {
        ++counts.connected_queue_pairs;
        counts.inline_bytes = request.max_inline_data;
    }
    const uint32_t number = lowest_free(adapter.qps);
    // bnxt_re is told the number again, and mlx5 which doorbell to use.
    uint32_t for_driver = command.driver == Driver::bnxt_re ? number : 0;
    if (command.driver == Driver::mlx5 && qp.type != IBV_QPT_XRC_RECV) {
        const auto rings = command.request<mlx5_ib_create_qp>(sizeof request);
        attach_rings(qp, rings);
        const bool has_own_doorbell = rings.flags & MLX5_QP_FLAG_BFREG_INDEX;
        counts.in_thread_domains += is_requester && has_own_doorbell;
        for_driver = has_own_doorbell ? rings.bfreg_index : 1;
    }
    adapter.qps.emplace(number, qp);
    command.respond_with(
        ib_uverbs_create_qp_resp{number, number, request.max_send_wr, request.max_recv_wr,
                                 request.max_send_sge, request.max_recv_sge, request.max_inline_data},
        for_driver);
}

void Kernel::open_qp(const Command& command) {
    const uint32_t number = command.request<ib_uverbs_open_qp>().qpn;
    QueuePair& qp = adapter.qps.at(number);
    if (qp.type != IBV_QPT_XRC_RECV) refuse(EINVAL);
    ++qp.holders;
    command.respond(ib_uverbs_create_qp_resp{number, number});
}

// Which attributes each move needs is for the verbs model to check.
void Kernel::modify_qp(const Command& command) {
    const auto request = command.request<ib_uverbs_modify_qp>();
    QueuePair& qp = adapter.qps.at(request.qp_handle);
    const uint32_t mask = request.attr_mask;
    if (mask & IBV_QP_DEST_QPN) qp.peer = request.dest_qp_num;
    if (mask & IBV_QP_QKEY) qp.qkey = request.qkey;
    if (mask & IBV_QP_SQ_PSN) qp.send_psn = request.sq_psn;
    if (mask & IBV_QP_RQ_PSN) qp.receive_psn = request.rq_psn;
    if (mask & IBV_QP_TIMEOUT)
        qp.retry_window =
            std::chrono::nanoseconds(int64_t{4096} << request.timeout) * (request.retry_cnt + 1);
    if (!(mask & IBV_QP_STATE)) return;
    if (request.qp_state == IBV_QPS_ERR) return Adapter::stop(qp);
    qp.state = static_cast<ibv_qp_state>(request.qp_state);
    if (qp.state == IBV_QPS_RESET) qp.sent = qp.received = 0;
}

void Kernel::destroy_qp(const Command& command) {
    const uint32_t number = command.request<ib_uverbs_destroy_qp>().qp_handle;
    QueuePair& qp = adapter.qps.at(number);
    if (--qp.holders > 0) return;
    if (qp.events > 0)
        command.respond(ib_uverbs_destroy_qp_resp{qp.events - qp.async_file->withdraw(qp.user_handle)});
    adapter.qps.erase(number);
}

}  // namespace mlx5_rig
