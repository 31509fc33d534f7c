// One port of an adapter: its GIDs and partition, and the paths that lead from it.
#pragma once

#include <string>
#include <vector>

#include "support/selection.hpp"
#include "verbs/address.hpp"
#include "verbs/settings.hpp"

namespace weir::verbs {

class Port {
public:
    struct Source {
        int index;
        Gid gid;
        Network network;
        bool foreign;  // its address is that of another network namespace

        bool operator==(const Source&) const = default;
    };

    // Fails, with the cause and the remedy, if the port can't be used.
    Port(ibv_context& context, uint8_t number, const Settings& settings);

    uint8_t number() const { return number_; }
    const std::string& name() const { return name_; }
    const ibv_port_attr& attributes() const { return attributes_; }
    uint16_t pkey() const { return pkey_; }
    uint16_t pkey_index() const { return pkey_index_; }
    const Source& primary() const { return sources_.front(); }  // the one in this worker's address
    std::string explain_gid() const;
    int megabits() const;  // a second
    // The cables that carry traffic at once, where it is a RoCE bond; otherwise 1.
    int bond_members() const { return bond_members_; }
    // Greater is better: by speed, then by the kind of its address, and then by MTU.
    std::array<int, 3> merit() const;
    std::string describe_merit() const;
    // Keeps the GIDs that are chosen, and gives the port's place in the selection. With none it cannot be
    // used.
    std::optional<size_t> choose_sources(const Selection& selection);
    bool is_like(const Port& other) const;  // in all that weir uses

    // Lacks only what belongs to a worker: its mailbox and XRC domain. A GID that has gone gives way to
    // the primary one.
    Address address(int gid_index) const;
    weir_rail rail() const;  // lacks the name and the part
    // Fails if the peer is on another kind of network, or in another partition.
    Path path_to(const Address& peer) const;
    ibv_ah_attr vector(const Path& path) const;
    ibv_mtu mtu(const Path& path) const;
    std::string describe(const Path& path) const;

private:
    void read_gids(ibv_context& context);
    void choose_pkey(ibv_context& context);

    const Settings* settings_;
    uint8_t number_;
    std::string device_;
    std::string name_;
    ibv_port_attr attributes_{};
    std::vector<Source> sources_;  // best first
    uint16_t pkey_ = 0;
    uint16_t pkey_index_ = 0;
    int bond_members_ = 1;
};

const char* describe(ibv_port_state state);
std::string rail_name(const std::string& device, int port);  // as WEIR_VERBS_DEVICE has it

}  // namespace weir::verbs
