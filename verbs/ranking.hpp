// Which of this host's ports become rails, and in what order.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "verbs/adapter.hpp"
#include "verbs/port.hpp"

namespace weir::verbs {

class Ranking {
public:
    struct Rail {
        std::string device;
        uint8_t port;
        int numa_node;
        std::pair<ptrdiff_t, std::array<int, 3>>
            standing;  // by the setting, then by merit; greater is better
        std::string merits;

        int member;  // of a bond

        std::string name() const {
            return rail_name(device, port) + (member > 0 ? "+" + std::to_string(member) : "");
        }
    };

    // Looks at every port. Fails only for a setting that makes no sense.
    explicit Ranking(const Settings& settings);

    // By position, which does not depend on the CPU unless some ports are left out.
    const std::vector<Rail>& rails() const { return rails_; }
    // Fails, with the reason for rejecting each port, if there is none.
    void require_rail() const;
    // No port is to blame or can be mended: the host's adapters will never do.
    bool is_hopeless() const { return rails_.empty() && !faults_.empty() && status_ == WEIR_ERR_UNSUPPORTED; }
    // A bit for each position that is second to none for the calling thread.
    uint32_t best() const;
    std::optional<size_t> position_of(const std::string& device, uint8_t port) const;
    // Why the port is a rail, or is not.
    std::string verdict(const std::string& device, uint8_t port) const;

private:
    void consider(ibv_device& device, const Settings& settings, const Selection& selection);
    void reject(const std::string& name, const Error& error);
    void keep_best(const Settings& settings);

    std::vector<Rail> rails_;
    std::map<std::string, std::string> passed_over_;  // by the name of a rail, or of a whole device
    std::string wanted_;
    std::string devices_;
    std::string faults_;
    weir_status status_ = WEIR_ERR_UNSUPPORTED;
};

}  // namespace weir::verbs
