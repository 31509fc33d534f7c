// Settings, the log and the pinned-memory budget, which the core and the transports share.
#pragma once

#include <weir/transport.h>

#include "lib/base/log.hpp"
#include "lib/base/settings.hpp"
#include "lib/memory/pin_budget.hpp"

namespace weir {

class Host {
public:
    explicit Host(const weir_context_options& options);
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    // Throws for a bad setting, and warns of an unknown one.
    void check_settings();
    const weir_host& for_transports() const { return table_; }

    const Settings settings;
    Log log;
    const std::shared_ptr<PinBudget> budget;

private:
    struct Table : weir_host {
        Host* host;
    };
    static Host& of(const weir_host* table) { return *static_cast<const Table*>(table)->host; }

    Table table_;
};

}  // namespace weir
