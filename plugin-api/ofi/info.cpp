#include "info.hpp"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <tuple>
#include <vector>

#include "abi.hpp"
#include "host.hpp"
#include "names.hpp"
#include "provider.hpp"

namespace weir::ofi {
namespace {

constexpr uint64_t messaging = FI_MSG | FI_TAGGED;
constexpr uint64_t one_sided = FI_RMA | FI_ATOMIC;
constexpr uint64_t interfaces = messaging | one_sided;
constexpr uint64_t message_directions = FI_SEND | FI_RECV;
constexpr uint64_t one_sided_directions = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t reach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t transmit_capabilities = interfaces | FI_SEND | FI_READ | FI_WRITE;
constexpr uint64_t receive_capabilities = interfaces | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |
                                          FI_DIRECTED_RECV | tagged_directed_receive | FI_MULTI_RECV |
                                          FI_SOURCE;
constexpr uint64_t capabilities = transmit_capabilities | receive_capabilities | reach;

constexpr uint64_t message_order =
    FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
constexpr int basic_registration = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr uint32_t protocol = provider_specific | 0x77656972;  // "weir"
constexpr uint32_t protocol_version = 1;
constexpr uint64_t unstructured_tag = 0xaaaa'aaaa'aaaa'aaaa;
constexpr size_t largest_message = size_t{1} << 47;
constexpr size_t longest_sentence = 512;

// Queues and tables grow on demand, so these are mostly what applications plan by.
constexpr size_t usual_queue_size = 1024;
constexpr size_t largest_queue_size = size_t{1} << 20;
constexpr size_t object_count = 1024;
constexpr size_t region_count = size_t{1} << 20;

struct Check {
    const char* field;
    bool fits;
};

const char* first_misfit(std::initializer_list<Check> checks) {
    for (const Check& check : checks) {
        if (!check.fits) return check.field;
    }
    return nullptr;
}

bool within(uint64_t bits, uint64_t allowed) { return (bits & ~allowed) == 0; }

// A missing group of attributes asks for nothing.
template <typename Attributes>
Attributes or_blank(const Attributes* attributes) {
    return attributes ? *attributes : Attributes{};
}

template <typename Value>
Value or_else(Value asked, Value usual) {
    return asked != Value{} ? asked : usual;
}

int registration_mode(const fi_info* hints) {
    if (!hints || !hints->domain_attr) return basic_registration;
    const int allowed = hints->domain_attr->mr_mode;
    return allowed == basic_mode || allowed == scalable_mode ? allowed : allowed & basic_registration;
}

void describe(const fi_info& hints, fi_info& info) {
    const fi_tx_attr transmit = or_blank(hints.tx_attr);
    const fi_rx_attr receive = or_blank(hints.rx_attr);
    const fi_domain_attr domain = or_blank(hints.domain_attr);
    info.caps = complete_capabilities(hints.caps ? hints.caps | transmit.caps | receive.caps : 0);

    info.tx_attr->caps = info.caps & transmit_capabilities;
    info.tx_attr->op_flags = transmit.op_flags;
    info.tx_attr->msg_order = message_order;
    info.tx_attr->inject_size = WEIR_INJECT_SIZE;
    info.tx_attr->size = queue_size(transmit.size);
    info.tx_attr->iov_limit = WEIR_MAX_SEGMENTS;
    info.tx_attr->rma_iov_limit = 1;

    info.rx_attr->caps = info.caps & receive_capabilities;
    info.rx_attr->op_flags = receive.op_flags;
    info.rx_attr->msg_order = message_order;
    info.rx_attr->size = queue_size(receive.size);
    info.rx_attr->iov_limit = WEIR_MAX_SEGMENTS;

    fi_ep_attr& endpoint = *info.ep_attr;
    endpoint.type = FI_EP_RDM;
    endpoint.protocol = protocol;
    endpoint.protocol_version = protocol_version;
    endpoint.max_msg_size = largest_message;
    endpoint.max_order_raw_size = endpoint.max_order_war_size = endpoint.max_order_waw_size =
        sizeof(uint64_t);
    endpoint.mem_tag_format = or_else(or_blank(hints.ep_attr).mem_tag_format, unstructured_tag);
    endpoint.tx_ctx_cnt = endpoint.rx_ctx_cnt = 1;

    fi_domain_attr& ours = *info.domain_attr;
    ours.threading = or_else(domain.threading, FI_THREAD_SAFE);
    ours.control_progress = or_else(domain.control_progress, FI_PROGRESS_AUTO);
    ours.data_progress = domain.data_progress == FI_PROGRESS_AUTO ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
    ours.resource_mgmt = FI_RM_ENABLED;
    ours.av_type = domain.av_type;
    ours.mr_key_size = ours.cq_data_size = sizeof(uint64_t);
    ours.cq_cnt = ours.ep_cnt = ours.tx_ctx_cnt = ours.rx_ctx_cnt = ours.cntr_cnt = object_count;
    ours.max_ep_tx_ctx = ours.max_ep_rx_ctx = ours.mr_iov_limit = 1;
    ours.caps = reach;
    ours.max_err_data = longest_sentence;
    ours.mr_cnt = region_count;
    DomainTail{.max_cntr_value = UINT64_MAX, .max_err_cntr_value = UINT64_MAX}.append_to(info.domain_attr);
}

// What libfabric's structures may grow to: it copies as much as its own version has.
constexpr size_t structure_room = 1024;

// An answer, whose members libfabric will free with free().
class Answer {
public:
    Answer() : info_(allocate<fi_info>()) {
        info_->tx_attr = allocate<fi_tx_attr>();
        info_->rx_attr = allocate<fi_rx_attr>();
        info_->ep_attr = allocate<fi_ep_attr>();
        info_->domain_attr = allocate<fi_domain_attr>();
        info_->fabric_attr = allocate<fi_fabric_attr>();
        for (char** name : {&info_->domain_attr->name, &info_->fabric_attr->name})
            std::memcpy(*name = allocate<char>(sizeof our_name), our_name, sizeof our_name);
    }

    fi_info& info() const { return *info_; }

    // `address` may be null.
    void keep(const void* address, void*& copy, size_t& length) {
        if (!address) return;
        length = sizeof(weir_address);
        std::memcpy(copy = allocate<void>(length), address, length);
    }

    fi_info* release() {
        for (Block& block : blocks_) std::ignore = block.release();
        return info_;
    }

private:
    using Block = std::unique_ptr<void, void (*)(void*)>;

    template <typename T>
    T* allocate(size_t size = structure_room) {
        Block block(std::calloc(1, size), std::free);
        if (!block) throw std::bad_alloc();
        return static_cast<T*>(blocks_.emplace_back(std::move(block)).get());
    }

    std::vector<Block> blocks_;
    fi_info* info_;
};

// Those who ask expect that some providers decline, so the cause is only logged.
int decline(std::string_view what) {
    log(FI_LOG_INFO, fmt::format("cannot serve the requested {}; see fi_weir(7)", what));
    return -FI_ENODATA;
}

const char* find_misfit_of_version(const fi_info& request, uint32_t version) {
    const DomainTail tail = DomainTail::of(request.domain_attr, version);
    // MPICH and its kin first ask with version 0, to learn what there is.
    return first_misfit({{"version", version == 0 || version >= FI_VERSION(1, 5)},
                         {"max_ep_auth_key", tail.max_ep_auth_key == 0},
                         {"max_group_id", tail.max_group_id == 0}});
}

int answer_request(uint32_t version, const char* node, const char* service, uint64_t flags,
                   const fi_info* hints, fi_info*& result) {
    fi_info request = or_blank(hints);
    const bool is_source = flags & FI_SOURCE;
    // Programs that trade addresses by other means still name a port for their own end.
    const bool is_named = node || (service && !is_source);
    void*& replaced = is_source ? request.src_addr : request.dest_addr;
    if (is_named) replaced = nullptr;
    if (const char* field = find_misfit_of_version(request, version)) return decline(field);
    if (const char* field = find_misfit(request)) return decline(field);

    weir_address named{};
    if (is_named) {
        weir_reason reason;
        if (guarded(&reason, [&] { named = resolve(node, service, flags); }) != WEIR_OK)
            return decline(fmt::format("node or service ({})", reason.text));
        replaced = &named;
    }

    Answer answer;
    fi_info& info = answer.info();
    describe(request, info);
    info.domain_attr->mr_mode = registration_mode(hints);
    answer.keep(request.src_addr, info.src_addr, info.src_addrlen);
    answer.keep(request.dest_addr, info.dest_addr, info.dest_addrlen);
    result = answer.release();
    return 0;
}

}  // namespace

uint64_t complete_capabilities(uint64_t requested) {
    // FI_SOURCE costs a table, and MPICH demands whatever is offered, so it comes only on request.
    uint64_t result = requested | reach;
    if (!(requested & interfaces)) result |= interfaces | FI_DIRECTED_RECV;
    if ((result & messaging) && !(result & message_directions)) result |= message_directions;
    if ((result & one_sided) && !(result & one_sided_directions)) result |= one_sided_directions;
    if ((result & FI_MSG) && (result & FI_RECV)) result |= FI_MULTI_RECV;
    return result;
}

size_t queue_size(size_t requested) { return std::max(requested, usual_queue_size); }

const char* place_to_listen(const fi_info& request) {
    if (!request.src_addr || request.src_addrlen != sizeof(weir_address)) return nullptr;
    return name_in(*static_cast<const weir_address*>(request.src_addr));
}

const char* find_misfit(const fi_info& request) {
    const fi_tx_attr transmit = or_blank(request.tx_attr);
    const fi_rx_attr receive = or_blank(request.rx_attr);
    const fi_ep_attr endpoint = or_blank(request.ep_attr);
    const fi_domain_attr domain = or_blank(request.domain_attr);
    return first_misfit({
        {"endpoint type", endpoint.type == FI_EP_UNSPEC || endpoint.type == FI_EP_RDM},
        {"caps", within(request.caps | transmit.caps | receive.caps | domain.caps, capabilities)},
        {"addr_format", request.addr_format == FI_FORMAT_UNSPEC},
        {"src_addr", !request.src_addr || place_to_listen(request)},
        {"dest_addr", !request.dest_addr || request.dest_addrlen == sizeof(weir_address)},
        {"fabric name", is_our_name(or_blank(request.fabric_attr).name)},
        {"domain name", is_our_name(domain.name)},
        {"op_flags", within(transmit.op_flags, transmit_flags) && within(receive.op_flags, receive_flags)},
        {"msg_order", within(transmit.msg_order | receive.msg_order, message_order)},
        {"comp_order", transmit.comp_order == 0 && receive.comp_order == 0},
        {"inject_size", transmit.inject_size <= WEIR_INJECT_SIZE},
        {"queue size", std::max(transmit.size, receive.size) <= largest_queue_size},
        {"iov_limit", std::max(transmit.iov_limit, receive.iov_limit) <= WEIR_MAX_SEGMENTS},
        {"rma_iov_limit", transmit.rma_iov_limit <= 1},
        // A named class is a wish, but a code point is a demand, which only WEIR_DSCP can meet.
        {"tclass", !((transmit.tclass | domain.tclass) & FI_TC_DSCP)},
        {"protocol", or_else(endpoint.protocol, protocol) == protocol},
        {"protocol_version", endpoint.protocol_version <= protocol_version},
        {"max_msg_size", endpoint.max_msg_size <= largest_message},
        {"max_order size", std::max({endpoint.max_order_raw_size, endpoint.max_order_war_size,
                                     endpoint.max_order_waw_size}) <= sizeof(uint64_t)},
        {"contexts per endpoint", std::max({endpoint.tx_ctx_cnt, endpoint.rx_ctx_cnt, domain.max_ep_tx_ctx,
                                            domain.max_ep_rx_ctx}) <= 1},
        {"shared contexts", domain.max_ep_stx_ctx == 0 && domain.max_ep_srx_ctx == 0},
        {"auth_key", endpoint.auth_key_size == 0 && domain.auth_key_size == 0},
        {"threading", domain.threading <= FI_THREAD_ENDPOINT},
        {"av_type", domain.av_type <= FI_AV_TABLE},
        {"mr_key_size", domain.mr_key_size <= sizeof(uint64_t)},
        {"cq_data_size", domain.cq_data_size <= sizeof(uint64_t)},
        {"mr_iov_limit", domain.mr_iov_limit <= 1},
        {"mr_cnt", domain.mr_cnt <= region_count},
        {"count of objects", std::max({domain.cq_cnt, domain.ep_cnt, domain.tx_ctx_cnt, domain.rx_ctx_cnt,
                                       domain.cntr_cnt}) <= object_count},
    });
}

int get_info(uint32_t version, const char* node, const char* service, uint64_t flags, const fi_info* hints,
             fi_info** info) {
    return attempt([&] { return answer_request(version, node, service, flags, hints, *info); });
}

}  // namespace weir::ofi
