// A transport as one context has it: the loaded table, and its domain once opened.
#pragma once

#include <weir/transport.h>

#include <optional>
#include <string>

#include "lib/base/settings.hpp"
#include "lib/memory/registrar.hpp"

namespace weir {

// A transport's table may be shorter or longer than this library's.
weir_transport known_part(const weir_transport& offered);

// The names in TRANSPORTS, each once.
std::vector<std::string> chosen_transports(const Settings& settings);

// Finds libweir-NAME.so in TRANSPORT_PATH or beside this library. It is never unloaded.
weir_transport load_transport(const std::string& name, const Settings& settings);

class Driver {
public:
    // One that carries no data only holds meetings and keep-alives, or serves a worker's sends to itself.
    Driver(std::string name, const weir_transport& transport, const weir_host& host, bool carries_data);
    // Of a transport that has a domain for each port.
    Driver(const Driver& first, uint8_t position);
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver();

    void enable_rdma(const std::shared_ptr<PinBudget>& budget, Caching caching);

    const std::string& name() const { return name_; }
    const weir_transport& transport() const { return transport_; }
    weir_domain* domain() const { return domain_; }
    bool carries_data() const { return carries_data_; }
    // A transport's drivers are siblings. This counts itself too.
    uint32_t siblings() const { return siblings_; }
    uint8_t position() const { return position_; }
    // A bit for each position that is second to none.
    uint32_t best_positions() const { return best_positions_; }
    Registrar* registrar() { return registrar_ ? &*registrar_ : nullptr; }

private:
    std::string name_;
    weir_transport transport_;
    bool carries_data_;
    weir_domain* domain_ = nullptr;
    uint8_t position_ = 0;
    uint32_t siblings_ = 1;
    uint32_t best_positions_ = 1;
    std::optional<Registrar> registrar_;
};

}  // namespace weir
