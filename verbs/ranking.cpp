#include "verbs/ranking.hpp"

#include <numa.h>
#include <sched.h>

#include <algorithm>
#include <climits>

#include "verbs/sizes.hpp"

namespace weir::verbs {
namespace {

int distance_to(int node) {
    if (node < 0 || numa_available() < 0) return 0;
    return numa_distance(numa_node_of_cpu(sched_getcpu()), node);
}

// No attribute tells. A want of resources says nothing, and will be reported by what needs them.
bool refuses_datagrams(ibv_context& context) {
    const PdHandle pd(ibv_alloc_pd(&context));
    const CqHandle cq(ibv_create_cq(&context, Sizes::least_cq_entries, nullptr, nullptr, 0));
    if (!pd || !cq) return false;
    ibv_qp_init_attr attributes{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    errno = 0;
    const QpHandle qp(ibv_create_qp(pd.get(), &attributes));
    return !qp && (errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL);
}

const char* lack_of(ibv_context& context, const ibv_device_attr& limits) {
    if (context.device->transport_type != IBV_TRANSPORT_IB) return "InfiniBand's RC and UD queue pairs";
    if (limits.max_srq < 1) return "shared receive queues (SRQ)";
    if (limits.max_qp_rd_atom < 1) return "RDMA reads";
    if (limits.max_cqe < static_cast<int>(Sizes::least_cq_entries)) return "large enough completion queues";
    return refuses_datagrams(context) ? "datagram queue pairs (UD)" : nullptr;
}

bool may_be_chosen(const Selection& selection, const std::string& device) {
    for (int port = 1; port <= UINT8_MAX; ++port) {
        if (selection.may_choose({device, rail_name(device, port)})) return true;
    }
    return false;
}

}  // namespace

Ranking::Ranking(const Settings& settings) : wanted_(settings.device) {
    const DeviceList list;
    if (list.all().empty()) return;
    const Selection selection = settings.selection();
    for (ibv_device* device : list.all()) {
        const std::string name = ibv_get_device_name(device);
        devices_ += " " + name;
        try {
            if (may_be_chosen(selection, name)) consider(*device, settings, selection);
        } catch (const Error& error) {
            reject(name, error);
        }
    }
    std::ranges::stable_sort(rails_, std::greater{}, &Rail::standing);
    keep_best(settings);
}

void Ranking::consider(ibv_device& device, const Settings& settings, const Selection& selection) {
    const std::string name = ibv_get_device_name(&device);
    const Adapter adapter = open_adapter(device);
    const ibv_device_attr limits = query_limits(*adapter);
    if (const char* lack = lack_of(*adapter, limits))
        fail(WEIR_ERR_UNSUPPORTED, "{} lacks {}; choose another with WEIR_VERBS_DEVICE, or use tcp", name,
             lack);
    if (settings.port > limits.phys_port_cnt || limits.phys_port_cnt == 0) {
        fail(WEIR_ERR_INVALID, "{} has no port {}; set WEIR_VERBS_PORT between 1 and {}", name, settings.port,
             limits.phys_port_cnt);
    }
    for (int number = 1; number <= limits.phys_port_cnt; ++number) {
        if (settings.port > 0 && number != settings.port) {
            passed_over_[rail_name(name, number)] = "WEIR_VERBS_PORT names another port";
            continue;
        }
        if (!selection.may_choose({name, rail_name(name, number)})) continue;
        try {
            Port port(*adapter, number, settings);
            const std::optional<size_t> place = port.choose_sources(selection);
            if (!place) continue;
            // A queue pair uses one member of a bond, so a bond is as many rails as it has members.
            for (int member = 0; member < port.bond_members(); ++member)
                rails_.push_back({name,
                                  port.number(),
                                  numa_node_of(device),
                                  {-static_cast<ptrdiff_t>(*place), port.merit()},
                                  port.describe_merit() + (port.bond_members() > 1 ? ", a bond" : ""),
                                  member});
        } catch (const Error& error) {
            reject(rail_name(name, number), error);
        }
    }
}

// A fault that can be mended outranks a device that will never do.
void Ranking::reject(const std::string& name, const Error& error) {
    if (status_ == WEIR_ERR_UNSUPPORTED) status_ = error.status();
    faults_ += (faults_.empty() ? "" : "; ") + std::string(error.what());
    passed_over_[name] = error.what();
}

// Of equals, the furthest goes, and of those the last.
void Ranking::keep_best(const Settings& settings) {
    const auto [most, setting] = Share::most_rails(settings);
    while (rails_.size() > most) {
        const auto worst =
            std::min_element(rails_.rbegin(), rails_.rend(), [](const Rail& one, const Rail& other) {
                return std::pair(one.standing, -distance_to(one.numa_node)) <
                       std::pair(other.standing, -distance_to(other.numa_node));
            });
        passed_over_[worst->name()] =
            fmt::format("{} leaves room for only {}, and others are as good or better", setting, most);
        rails_.erase(std::next(worst).base());
    }
}

void Ranking::require_rail() const {
    if (!rails_.empty()) return;
    if (devices_.empty()) {
        fail(WEIR_ERR_UNSUPPORTED,
             "no RDMA device was found; if there is one, load its driver and ib_uverbs, "
             "install ibverbs-providers, and give a container /dev/infiniband");
    }
    if (!faults_.empty()) throw Error(status_, faults_);
    fail(WEIR_ERR_INVALID,
         "no RDMA device is named \"{}\", or has such an address; set WEIR_VERBS_DEVICE to one of:{}",
         wanted_, devices_);
}

uint32_t Ranking::best() const {
    uint32_t bits = 0;
    int least = INT_MAX;
    for (size_t position = 0; position < rails_.size(); ++position) {
        if (rails_[position].standing != rails_.front().standing) break;
        const int distance = distance_to(rails_[position].numa_node);
        if (distance < least) least = distance, bits = 0;
        if (distance == least) bits |= 1U << position;
    }
    return bits;
}

std::optional<size_t> Ranking::position_of(const std::string& device, uint8_t port) const {
    const auto rail = std::ranges::find(rails_, rail_name(device, port), &Rail::name);
    return rail == rails_.end() ? std::nullopt : std::optional<size_t>(rail - rails_.begin());
}

std::string Ranking::verdict(const std::string& device, uint8_t port) const {
    const std::optional<size_t> found = position_of(device, port);
    if (!found) {
        auto why = passed_over_.find(rail_name(device, port));
        if (why == passed_over_.end()) why = passed_over_.find(device);
        return "passed over: " +
               (why == passed_over_.end() ? "WEIR_VERBS_DEVICE leaves it out" : why->second);
    }
    const size_t position = *found;
    const auto& [first_place, first_merit] = rails_.front().standing;
    const auto& [place, merit] = rails_[position].standing;
    const char* why = "is further from this CPU than another";
    if (merit[2] != first_merit[2]) why = "has a smaller MTU than the first";
    if (merit[1] != first_merit[1]) why = "has a worse kind of GID than the first";
    if (merit[0] != first_merit[0]) why = "is slower than the first";
    if (place != first_place) why = "comes later in WEIR_VERBS_DEVICE";
    return fmt::format("position {} ({}): {}", position, rails_[position].merits,
                       best() >> position & 1 ? "second to none, so workers advertise it"
                                              : fmt::format("for striping and failover, since it {}", why));
}

}  // namespace weir::verbs
