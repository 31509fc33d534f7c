// Settings, from VERBS_MODEL_* variables and from control.h, and the seeded dice.
#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <cstring>
#include <string>
#include <variant>

#include "process.hpp"

namespace model {

ProcessSettings settings;

namespace {

constexpr std::string_view prefix = "VERBS_MODEL_";

bool environment_read;
std::bitset<max_nodes> nodes_configured;  // from this process's environment

std::string tidy(std::string_view text) {
    std::string result;
    for (const unsigned char letter : text)
        if (!isspace(letter)) result += static_cast<char>(tolower(letter));
    return result;
}

std::vector<std::string> table_entries(const std::string& text) {
    std::vector<std::string> entries(1);
    for (const char letter : text) letter == ',' ? entries.emplace_back() : entries.back() += letter;
    require(entries.size() <= table_size, EINVAL, "a table has at most 16 entries");
    entries.resize(table_size);
    return entries;
}

uint64_t parse_number(const std::string& text, uint64_t most) {
    char* unit = nullptr;
    const uint64_t number = strtoull(text.c_str(), &unit, text.starts_with("0x") ? 16 : 10);
    const std::string_view units[] = {"", "k", "m", "g", "b", "kib", "mib", "gib"};
    const size_t found = std::find(units, std::end(units), unit) - units, shift = found % 4 * 10;
    require(isdigit(text[0]) && found < std::size(units), EINVAL,
            "expected a number, with K, M or G if you like");
    require(number <= most >> shift, EINVAL, "the number is too large");
    return number << shift;
}

void parse(const std::string& text, uint32_t& value) { value = parse_number(text, INT32_MAX); }

void parse(const std::string& text, bool& value) { value = parse_number(text, 1) != 0; }

void parse(const std::string& text, double& value) {
    char* end = nullptr;
    const double parsed = strtod(text.c_str(), &end);
    require(!text.empty() && *end == 0 && parsed >= 0 && parsed <= 1, EINVAL,
            "expected a probability, 0 to 1");
    value = parsed;
}

Gid parse_gid(const std::string& text) {
    if (text.empty()) return {};
    Gid gid{.type = text.starts_with("v1/") ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2};
    std::string address = text.starts_with("v1/") || text.starts_with("v2/") ? text.substr(3) : text;
    if (const size_t at = address.find('@'); at != std::string::npos) {
        parse(address.substr(at + 1), gid.interface);
        address.resize(at);
    }
    if (address.find(':') == std::string::npos) address.insert(0, "::ffff:");
    require(inet_pton(AF_INET6, address.c_str(), &gid.value) == 1, EINVAL,
            "expected GIDs such as v2/10.0.0.1");
    return gid;
}

template <class Settings>
struct Field {
    std::string_view name;
    std::variant<bool Settings::*, uint32_t Settings::*, double Settings::*> member;
};

using P = ProcessSettings;
constexpr Field<P> process_fields[] = {
    {"log", &P::log},
    {"strict_cq", &P::strict_cq},
    {"delay_us", &P::delay_us},
    {"ud_loss", &P::ud_loss},
    {"ud_duplicate", &P::ud_duplicate},
    {"ud_reorder", &P::ud_reorder},
    {"rc_loss", &P::rc_loss},
    {"rc_break", &P::rc_break},
    {"fail_reg_mr", &P::fail_reg_mr},
    {"fail_create_qp", &P::fail_create_qp},
    {"fail_create_cq", &P::fail_create_cq},
    {"fail_create_srq", &P::fail_create_srq},
    {"fail_create_ah", &P::fail_create_ah},
};

using N = NodeSettings;
constexpr Field<N> node_fields[] = {
    {"grh_required", &N::grh_required},
    {"segment", &N::segment},
    {"xrc", &N::xrc},
    {"srq", &N::srq},
    {"ud", &N::ud},
    {"fatal", &N::fatal},
    {"hold_writes", &N::hold_writes},
    {"erase_completions", &N::erase_completions},
    {"last_wqe_event", &N::last_wqe_event},
    {"max_msg_sz", &N::max_msg_sz},
    {"max_inline", &N::max_inline},
    {"max_rd_atomic", &N::max_rd_atomic},
    {"max_qp", &N::max_qp},
    {"max_qp_wr", &N::max_qp_wr},
    {"max_srq_wr", &N::max_srq_wr},
    {"max_cqe", &N::max_cqe},
    {"max_mr", &N::max_mr},
    {"max_ah", &N::max_ah},
};

bool set_field(auto& target, const auto& fields, const std::string& name, const std::string& value) {
    for (const auto& field : fields) {
        if (field.name != name) continue;
        std::visit([&](auto member) { parse(value, target.*member); }, field.member);
        return true;
    }
    return false;
}

uint32_t mpi_rank() {
    for (const char* name : {"PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"})
        if (const char* rank = getenv(name)) return parse_number(rank, INT32_MAX);
    return 0;
}

bool set_for_process(const std::string& name, const std::string& value) {
    if (name == "node")
        settings.node = parse_number(value, max_nodes - 1);
    else if (name == "ranks_per_node")
        settings.node = mpi_rank() / std::max<uint64_t>(parse_number(value, INT32_MAX), 1) % max_nodes;
    else if (name == "adapters")
        settings.adapters = parse_number(value, VERBS_MODEL_MAX_ADAPTERS);
    else if (name == "memlock")
        settings.memlock = value == "unlimited" ? UINT64_MAX : parse_number(value, UINT64_MAX);
    else if (name == "seed")
        settings.seed = parse_number(value, UINT64_MAX) + (uint64_t{mpi_rank()} << 32);
    else
        return name == "fabric" || set_field(settings, process_fields, name, value);
    return true;
}

void set_for_node(NodeSettings& node, const std::string& name, const std::string& value) {
    if (name == "link") {
        require(value == "ib" || value == "infiniband" || value == "roce", EINVAL, "expected ib or roce");
        node.roce = value == "roce";
    } else if (name == "port") {
        require(value == "up" || value == "down", EINVAL, "expected up or down");
        node.port_up = value == "up";
    } else if (name == "mtu") {
        node.mtu = parse_number(value, 4096);
        require(node.mtu >= 256 && std::has_single_bit(node.mtu), EINVAL,
                "expected 256, 512, 1024, 2048 or 4096");
    } else if (name == "lid") {
        node.lid = parse_number(value, 0xbfff);
    } else if (name == "speed") {
        constexpr uint64_t gigabits[] = {10, 20, 40, 40, 56, 100, 200, 400};  // of four lanes, by bit
        const size_t bit = std::ranges::find(gigabits, parse_number(value, 400)) - gigabits;
        require(bit < std::size(gigabits), EINVAL, "expected 10, 20, 40, 56, 100, 200 or 400");
        node.lane_speed = 1U << bit;
    } else if (name == "gids") {
        const auto entries = table_entries(value);
        std::transform(entries.begin(), entries.end(), node.gids, parse_gid);
        node.custom_gids = true;
    } else if (name == "pkeys") {
        const auto entries = table_entries(value);
        std::transform(entries.begin(), entries.end(), node.pkeys,
                       [](const std::string& key) { return key.empty() ? 0 : parse_number(key, 0xffff); });
    } else {
        require(set_field(node, node_fields, name, value), EINVAL, "no such setting");
    }
}

void announce(int node, ibv_event_type event) {
    pool<Claim>().for_each([&](const Claim& claim) {
        if (claim.kind == Claim::context && claim.node == node)
            notify(ref(claim), Notice::async_event, event);
    });
}

void change_node(int node, const NodeSettings& after) {
    const NodeSettings& before = settings_of(node);
    if (before.port_up != after.port_up)
        announce(node, after.port_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    if (!before.fatal && after.fatal) announce(node, IBV_EVENT_DEVICE_FATAL);
    if (before.lid != after.lid) announce(node, IBV_EVENT_LID_CHANGE);
    if (!std::equal(before.pkeys, std::end(before.pkeys), after.pkeys)) announce(node, IBV_EVENT_PKEY_CHANGE);
    if (!std::equal(before.gids, std::end(before.gids), after.gids)) announce(node, IBV_EVENT_GID_CHANGE);
    edit(before) = after;
}

void explaining(const std::string& name, const std::string& value, auto action) try {
    action(tidy(name), tidy(value));
} catch (const Refusal& refusal) {
    complain("setting %s=%s: %s", name.c_str(), value.c_str(), refusal.why);
    throw;
}

void for_each_variable(auto action) {
    for (char** entry = environ; *entry; ++entry) {
        const char* equals = strchr(*entry, '=');
        if (equals && std::string_view(*entry).starts_with(prefix))
            explaining({static_cast<const char*>(*entry) + prefix.size(), equals}, equals + 1, action);
    }
}

NodeSettings with_environment(NodeSettings node) {
    const ProcessSettings kept = settings;
    for_each_variable([&](const std::string& name, const std::string& value) {
        if (!set_for_process(name, value)) set_for_node(node, name, value);
    });
    settings = kept;
    return node;
}

void read_environment() {
    if (environment_read) return;
    for_each_variable(set_for_process);
    environment_read = true;
}

}  // namespace

int adapter_count() {
    read_environment();
    return static_cast<int>(settings.adapters);
}

int chosen_node(int adapter) {
    read_environment();
    const int number = verbs_model_adapter(static_cast<int>(settings.node), adapter);
    require(number < max_nodes, ENODEV, "the node is too high to have this adapter");
    const Node& node = fabric->nodes[number];
    if (nodes_configured[number]) return number;
    if (!node.exists) edit(node) = {.exists = true};
    edit(fabric->node_limit) = std::max(fabric->node_limit, number + 1);
    change_node(number, with_environment(node.settings));
    commit();
    nodes_configured[number] = true;
    return number;
}

void apply_setting(const char* raw_name, const char* raw_value) {
    read_environment();
    explaining(raw_name, raw_value, [](const std::string& name, const std::string& value) {
        if (set_for_process(name, value)) return;
        const int node = chosen_node();
        NodeSettings changed = settings_of(node);
        set_for_node(changed, name, value);
        change_node(node, changed);
    });
}

void reset_settings() {
    settings = {};
    environment_read = false;
    read_environment();
    const NodeSettings defaults = with_environment({});
    for (int node = 0; node < fabric->node_limit; ++node)
        if (fabric->nodes[node].exists) change_node(node, defaults);
}

// SplitMix64.
double random_fraction() {
    uint64_t bits = settings.seed += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

bool strikes(int node, double probability) {
    if (probability == 0 || random_fraction() >= probability) return false;
    tally(node, &Counts::faults_injected);
    commit();  // the count outlives the refusal that may follow
    return true;
}

}  // namespace model
