// An InfiniBand subnet, as its management agents describe it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/commands.hpp"

namespace weir::tool {

// A cable's width or its lanes' speed. Sets of them are masks, laid out as in PortInfo.
struct Grade {
    unsigned bit;
    const char* name;
    double value;  // lanes, or a lane's nominal Gb/s
};

// Both go from worst to best. The extended speeds sit four bits above the first three.
inline constexpr Grade widths[] = {{1, "1x", 1}, {16, "2x", 2}, {2, "4x", 4}, {4, "8x", 8}, {8, "12x", 12}};
inline constexpr Grade speeds[] = {{1, "SDR", 2.5}, {2, "DDR", 5},   {4, "QDR", 10},   {16, "FDR", 14},
                                   {32, "EDR", 25}, {64, "HDR", 50}, {128, "NDR", 100}};

inline Grade best_of(std::span<const Grade> grades, unsigned mask) {
    Grade best{0, "?", 0};
    for (const Grade& grade : grades) {
        if (mask & grade.bit) best = grade;
    }
    return best;
}

struct Masks {
    unsigned active;
    unsigned enabled;
    unsigned supported;
};

struct Counter {
    const char* name;
    bool physical;  // a fault of the cable or the port, as opposed to one of traffic or routing
    bool outage;    // each count is a time that the port went down or had to retrain
    uint32_t ceiling;
    uint32_t total;
    uint32_t rise;
};

struct Node {
    uint64_t guid;
    std::string description;
    const char* type;  // "switch", "adapter" or "router"
    int ports;
    int unread_ports = 0;  // of a switch that answered for itself and not for them
};

// PortXmitWait: the ticks in which a port had data to send and no credit for it.
struct Waits {
    uint32_t total = 0;
    uint32_t rise = 0;
};

struct Port {
    size_t node;
    int number;
    uint16_t lid;
    uint8_t lmc;  // it answers to 2^lmc LIDs
    bool active;
    Masks width;
    Masks speed;
    std::optional<std::vector<Counter>> errors;  // those above zero; nothing if they could not be read
    Waits waits;
};

struct Cable {
    std::array<Port, 2> ends;
    std::vector<std::string> faults;  // a few words for each problem found

    Grade width() const { return best_of(widths, ends[0].width.active); }
    Grade speed() const { return best_of(speeds, ends[0].speed.active); }
    double gigabits_per_second() const { return width().value * speed().value; }
};

// A port at which the walk found no neighbour.
struct LooseEnd {
    Port port;
    bool is_up;
    bool disabled;
    std::string fault;  // a few words, if it is a problem
};

struct Manager {
    uint64_t guid;
    uint16_t lid;
};

struct Subnet {
    std::vector<Node> nodes;
    std::vector<Cable> cables;
    std::vector<LooseEnd> loose_ends;
    std::optional<Manager> manager;
    std::string origin;  // the port from which the walk began
};

inline std::string show_guid(uint64_t guid) { return fmt::format("{:#018x}", guid); }

// Descriptions repeat and LIDs change, so it takes all of this to find a port.
struct PortName {
    std::string description;
    std::string guid;
    int number;
    int lid;

    std::string str() const {
        return fmt::format("\"{}\" port {} (GUID {}, LID {})", description, number, guid, lid);
    }
};

inline std::string name_of(const Subnet& subnet, const Port& port) {
    const Node& node = subnet.nodes[port.node];
    return PortName{node.description, show_guid(node.guid), port.number, port.lid}.str();
}

inline std::string name_of(const Subnet& subnet, const Cable& cable) {
    return fmt::format("the cable from {} to {}", name_of(subnet, cable.ends[0]),
                       name_of(subnet, cable.ends[1]));
}

// Only reads: no counter is cleared.
Subnet survey(const FabricOptions& options);

void judge_missing(Subnet& subnet, Report& report);

// A cable of an earlier run.
struct EarlierCable {
    std::array<PortName, 2> ends;
    std::array<std::optional<std::map<std::string, uint32_t>>, 2> errors;  // by counter, if they were read
    double gigabits_per_second;
};
using Baseline = std::vector<EarlierCable>;
Baseline read_baseline(const std::string& path);
void judge_against(const Baseline& baseline, Subnet& subnet, Report& report);

// Neither is a fault: ports are left empty, and traffic has to wait at times.
void report_down_ports(const Subnet& subnet, Report& report);
void report_congestion(const Subnet& subnet, bool all, Report& report);

std::string draw(const Subnet& subnet);

}  // namespace weir::tool
