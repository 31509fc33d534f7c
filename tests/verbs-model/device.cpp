// The devices that a process sees, and what they report about themselves.
#include <endian.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <utility>

#include "process.hpp"

#undef ibv_query_port

using namespace model;

namespace {

// Providers look behind an ibv_device to see whether it is theirs, and must find zeroes.
struct Adapter {
    ibv_device device{.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};
    char provider_part[256] = {};
};

auto& adapters() {
    static auto all = [] {
        std::array<Adapter, VERBS_MODEL_MAX_ADAPTERS> named;
        for (size_t index = 0; index < named.size(); ++index)
            snprintf(named[index].device.name, sizeof named[index].device.name, "model%zu", index);
        return named;
    }();
    return all;
}

int index_of(ibv_device* device) {
    return static_cast<int>(reinterpret_cast<Adapter*>(device) - adapters().data());
}

int node_of(ibv_context* context, uint32_t port) {
    require(port == 1, EINVAL, "the device has one port");
    return device_of(context).node;
}

ibv_gid_entry gid_entry(int node, uint32_t index) {
    require(index < table_size, EINVAL, "the index is past the GID table");
    const Gid gid = gid_at(node, index);
    return {gid.value, index, 1, gid.type, gid.interface};
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* out, size_t size) {
    return call(__func__, [&] {
        const int node = node_of(context, number);
        const NodeSettings& port = settings_of(node);
        const ibv_port_attr attr{
            .state = port.port_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
            .max_mtu = IBV_MTU_4096,
            .active_mtu = static_cast<ibv_mtu>(std::countr_zero(port.mtu / 128)),
            .gid_tbl_len = table_size,
            .max_msg_sz = port.max_msg_sz,
            .pkey_tbl_len = table_size,
            .lid = lid_of(node),
            .sm_lid = !port.roce,
            .max_vl_num = 4,
            .active_width = 2,  // 4X
            .active_speed = port.lane_speed,
            .phys_state = static_cast<uint8_t>(port.port_up ? 5 : 3),
            .link_layer =
                static_cast<uint8_t>(port.roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND),
            .flags = static_cast<uint8_t>(port.roce || port.grh_required ? IBV_QPF_GRH_REQUIRED : 0)};
        memcpy(out, &attr, std::min(size, sizeof attr));
    });
}

// As the kernel does. Their handles leak, as they do in libibverbs.
void release_leftovers(const Context& device) {
    for (Ref<Claim> claim = self->newest_claim; device.users != 0;) {
        const Claim& newest = *std::exchange(claim, claim->older);
        Handle& handle = *newest.handle;
        if (handle.device != &device) continue;
        if (newest.kind == Claim::qp) abandon_sends(static_cast<QueuePair&>(handle));
        handle.users = 0;
        handle.close();
        tally(device.node, &Counts::objects_leaked);
        commit();
    }
}

}  // namespace

ibv_device** ibv_get_device_list(int* count) {
    int found = 0;
    if (fabric && call(__func__, [&] { found = adapter_count(); }) != 0) return nullptr;
    if (count) *count = found;
    auto** list = new ibv_device*[found + 1]();
    for (int index = 0; index < found; ++index) list[index] = &adapters()[index].device;
    return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

int ibv_get_device_index(ibv_device* device) { return index_of(device); }

__be64 ibv_get_device_guid(ibv_device* device) {
    __be64 guid = 0;
    call(__func__, [&] { guid = guid_of(chosen_node(index_of(device))); });
    return guid;
}

ibv_context* ibv_open_device(ibv_device* device) {
    Context* opened = create(__func__, [&] {
        const int node = chosen_node(index_of(device));
        require(!settings_of(node).fatal, EIO, "the adapter has failed");
        enrol_process();
        auto made = std::make_unique<Context>();
        made->node = node;
        made->open(*made, {.kind = Claim::context, .gauge = &Counts::contexts});
        made->query_port = query_port;
        made->open_qp = open_qp;
        made->create_qp_ex = create_qp_ex;
        made->get_srq_num = get_srq_num;
        made->create_srq_ex = create_srq_ex;
        made->open_xrcd = open_xrcd;
        made->close_xrcd = close_xrcd;
        made->sz = sizeof(verbs_context);
        made->verbs_context::context = {.device = device,
                                        .ops = {.poll_cq = poll_cq,
                                                .req_notify_cq = req_notify_cq,
                                                .post_srq_recv = post_srq_recv,
                                                .post_send = post_send,
                                                .post_recv = post_recv},
                                        .cmd_fd = -1,
                                        .async_fd = made->events.descriptor(),
                                        .num_comp_vectors = 4,
                                        .abi_compat = __VERBS_ABI_IS_EXTENDED};
        return made;
    });
    return opened ? &opened->context : nullptr;
}

int ibv_close_device(ibv_context* context) {
    const int error = call(__func__, [&] {
        Context& device = device_of(context);
        release_leftovers(device);
        device.close();
        delete &device;
    });
    return error != 0 ? -1 : 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
    return call(__func__, [&] {
        const int node = device_of(context).node;
        const NodeSettings& limits = settings_of(node);
        *attr = {.fw_ver = "1.0", .node_guid = guid_of(node), .sys_image_guid = guid_of(node)};
        attr->max_mr_size = UINT64_MAX;
        attr->page_size_cap = ~uint64_t{4095};
        attr->device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT |
                                 IBV_DEVICE_SYS_IMAGE_GUID | (limits.xrc ? IBV_DEVICE_XRC : 0);
        attr->max_qp = limits.max_qp;
        attr->max_qp_wr = limits.max_qp_wr;
        attr->max_sge = attr->max_sge_rd = attr->max_srq_sge = max_sges;
        attr->max_cq = attr->max_pd = Cq::capacity - 1;
        attr->max_srq = limits.srq ? attr->max_cq : 0;
        attr->max_cqe = limits.max_cqe;
        attr->max_mr = limits.max_mr;
        attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = limits.max_rd_atomic;
        attr->max_res_rd_atom = limits.max_rd_atomic * limits.max_qp;
        attr->atomic_cap = IBV_ATOMIC_HCA;
        attr->max_ah = limits.max_ah;
        attr->max_srq_wr = limits.max_srq_wr;
        attr->max_pkeys = table_size;
        attr->local_ca_ack_delay = 16;
        attr->phys_port_cnt = 1;
    });
}

int ibv_query_port(ibv_context* context, uint8_t port, _compat_ibv_port_attr* attr) {
    return query_port(context, port, reinterpret_cast<ibv_port_attr*>(attr), offsetof(ibv_port_attr, flags));
}

int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
    return call(__func__, [&] { *gid = gid_entry(node_of(context, port), index).gid; }) != 0 ? -1 : 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry, uint32_t,
                      size_t) {
    return call(__func__, [&] {
        const int node = node_of(context, port);
        *entry = gid_entry(node, index);
        require(!is_gap(gid_at(node, index)), ENODATA, "the entry is empty");
    });
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t room, uint32_t, size_t) {
    size_t count = 0;
    const int error = call(__func__, [&] {
        const int node = device_of(context).node;
        for (uint32_t index = 0; index < table_size; ++index) {
            if (is_gap(gid_at(node, index))) continue;
            require(count < room, EINVAL, "the table does not fit");
            entries[count++] = gid_entry(node, index);
        }
    });
    return error != 0 ? -error : static_cast<ssize_t>(count);
}

// Private to rdma-core, whose ibv_devinfo calls it. The type is 1 for RoCE v2, else 0.
extern "C" int ibv_query_gid_type(ibv_context* context, uint8_t port, unsigned int index, int* type) {
    const auto body = [&] {
        *type = gid_entry(node_of(context, port), index).gid_type == IBV_GID_TYPE_ROCE_V2;
    };
    return call(__func__, body) != 0 ? -1 : 0;
}

int ibv_query_pkey(ibv_context* context, uint8_t port, int index, __be16* pkey) {
    const int error = call(__func__, [&] {
        require(index >= 0 && index < table_size, EINVAL, "the index is past the pkey table");
        *pkey = htobe16(settings_of(node_of(context, port)).pkeys[index]);
    });
    return error != 0 ? -1 : 0;
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port, __be16 wanted) {
    __be16 pkey = 0;
    for (int index = 0; ibv_query_pkey(context, port, index, &pkey) == 0; ++index)
        if (pkey == wanted) return index;
    return -1;
}

int ibv_fork_init() { return 0; }

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }
