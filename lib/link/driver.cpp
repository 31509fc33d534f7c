#include "lib/link/driver.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "support/error.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

constexpr size_t most_transports = 16;

// Taken at load, since the path by which this library was found may be relative.
const std::string_view own_folder = []() noexcept {
    Dl_info self{};
    dladdr(&most_transports, &self);
    static char path[PATH_MAX];
    const std::string_view file = realpath(self.dli_fname, path) ? path : "./";
    return file.substr(0, file.rfind('/'));
}();

std::string find_module(const std::string& name, const Settings& settings) {
    std::vector<std::string> folders = split(settings.text("TRANSPORT_PATH"), ":");
    folders.push_back(fmt::format("{}/weir", own_folder));
    std::string searched;
    for (const std::string& folder : folders) {
        std::string path = fmt::format("{}/libweir-{}.so", trim(folder), name);
        if (access(path.c_str(), F_OK) == 0) return path;
        searched += (searched.empty() ? "" : ", ") + folder;
    }
    fail(WEIR_ERR_UNSUPPORTED,
         "there is no transport '{}': libweir-{}.so is not in {}; check WEIR_TRANSPORTS (the "
         "usual ones are shmem, verbs and tcp) and WEIR_TRANSPORT_PATH",
         name, name, searched);
}

bool makes_links(const weir_transport& table) {
    return table.connect && table.accept && table.refuse && table.close && table.reserve && table.commit &&
           !table.send_kept == !table.mute && !table.deposit == !table.admit_deposits;
}

bool is_complete(const weir_transport& table) {
    const bool rdma = table.register_memory;
    return table.id != 0 && table.domain_open && table.domain_close && table.endpoint_open &&
           table.endpoint_close && makes_links(table) && table.poll && table.arm &&
           (!table.cold || makes_links(known_part(*table.cold))) &&
           (!table.count_domains || (table.domain_open_at && table.list_rails)) &&
           (!rdma || (table.deregister_memory && table.write && table.read));
}

}  // namespace

weir_transport known_part(const weir_transport& offered) {
    weir_transport table{};
    std::memcpy(&table, &offered, std::min(offered.size, sizeof table));
    return table;
}

std::vector<std::string> chosen_transports(const Settings& settings) {
    std::vector<std::string> names;
    for (std::string& name : split(lower_case(settings.text("TRANSPORTS")), ",; \t\r\n")) {
        if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
            fail(WEIR_ERR_INVALID,
                 "WEIR_TRANSPORTS has '{}', which is not a name; write a list such as shmem,tcp",
                 name.substr(0, 60));
        }
        if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(std::move(name));
    }
    if (names.empty() || names.size() > most_transports) {
        fail(WEIR_ERR_INVALID, "WEIR_TRANSPORTS must name 1 to {} transports, such as shmem,tcp",
             most_transports);
    }
    return names;
}

weir_transport load_transport(const std::string& name, const Settings& settings) {
    const std::string path = find_module(name, settings);
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!module) fail(WEIR_ERR_UNSUPPORTED, "the transport '{}' does not load: {}", name, dlerror());
    const auto entry = reinterpret_cast<decltype(&weir_transport_v1)>(dlsym(module, "weir_transport_v1"));
    const weir_transport* offered = entry ? entry() : nullptr;
    const weir_transport table = offered ? known_part(*offered) : weir_transport{};
    if (!is_complete(table)) {
        fail(WEIR_ERR_UNSUPPORTED,
             "{} is not a transport: weir_transport_v1 or one of its operations is missing", path);
    }
    return table;
}

Driver::Driver(std::string name, const weir_transport& transport, const weir_host& host, bool carries_data)
    : name_(std::move(name)), transport_(transport), carries_data_(carries_data) {
    weir_reason reason{};
    if (const weir_status status = transport_.domain_open(&host, &domain_, &reason); status != WEIR_OK) {
        fail(status, "{}", reason.text);
    }
    if (transport_.count_domains && carries_data)
        siblings_ =
            std::clamp<uint32_t>(transport_.count_domains(domain_, &best_positions_), 1, WEIR_MAX_RAILS);
}

Driver::Driver(const Driver& first, uint8_t position)
    : name_(first.name_),
      transport_(first.transport_),
      carries_data_(true),
      position_(position),
      siblings_(first.siblings_),
      best_positions_(first.best_positions_) {
    weir_reason reason{};
    if (const weir_status status = transport_.domain_open_at(first.domain_, position, &domain_, &reason);
        status != WEIR_OK)
        fail(status, "{}", reason.text);
}

Driver::~Driver() {
    registrar_.reset();
    transport_.domain_close(domain_);
}

void Driver::enable_rdma(const std::shared_ptr<PinBudget>& budget, Caching caching) {
    registrar_.emplace(transport_, domain_, budget, caching);
}

}  // namespace weir
