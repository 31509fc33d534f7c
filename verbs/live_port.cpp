#include "verbs/live_port.hpp"

#include <algorithm>

namespace weir::verbs {
namespace {

constexpr size_t most_states = 4096;

}  // namespace

LivePort::LivePort(ibv_context& context, uint8_t number, const Settings& settings)
    : context_(context), number_(number), settings_(settings), states_{read()}, present_(&states_.front()) {}

Port LivePort::read() const {
    Port port(context_, number_, settings_);
    if (!port.choose_sources(settings_.selection()))
        fail(WEIR_ERR_SYSTEM, "{} has no address that WEIR_VERBS_DEVICE chooses; see `ip address`",
             port.name());
    return port;
}

void LivePort::read_again() {
    const std::lock_guard lock(mutex_);
    if (dead_) return;
    try {
        Port port = read();
        auto known = std::ranges::find_if(states_, [&](const Port& state) { return state.is_like(port); });
        if (known == states_.end() && states_.size() == most_states)
            fail(WEIR_ERR_SYSTEM, "{} has changed {} times; open the context again", port.name(),
                 most_states);
        if (known == states_.end()) known = states_.insert(known, std::move(port));
        present_.store(&*known, std::memory_order_release);
        usable_ = true;
    } catch (const Error& error) {
        fault_ = error.what();
        usable_ = false;
    }
}

void LivePort::note_dead_adapter() {
    const std::lock_guard lock(mutex_);
    dead_ = true;
    usable_ = false;
    fault_ = fmt::format("the adapter of {} has failed; see dmesg", get().name());
}

std::string LivePort::fault() const {
    const std::lock_guard lock(mutex_);
    return fault_;
}

}  // namespace weir::verbs
