#include "tools/ports.hpp"

#include "tools/json.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

uint32_t number_in(const Json& facts, const std::string& name) {
    return static_cast<uint32_t>(parse_count(facts.at(name).get<std::string>()));
}

}  // namespace

Ports Ports::of(const Json& host) {
    std::vector<Rail> found;
    for (const Json& transport : host.at("transports")) {
        const FixedText<8> name(text_at(transport, "name"));
        const Json devices = transport.value("devices", Json::object());
        for (const auto& device : devices.items()) {
            const Json& facts = device.value();
            if (facts.contains("rail_position")) {
                found.push_back({name, FixedText<64>(text_at(facts, "interface")),
                                 FixedText<48>(text_at(facts, "address")), 0, 0, number_in(facts, "mtu")});
            }
            for (uint32_t port = 1; facts.contains(fmt::format("port{}.state", port)); ++port) {
                const std::string rail = fmt::format("port{}.rail_", port);
                if (!facts.contains(rail + "position")) continue;
                found.push_back({name, FixedText<64>(device.key()),
                                 FixedText<48>(facts.at(rail + "gid").get<std::string>()), port,
                                 number_in(facts, rail + "gid_index"), number_in(facts, rail + "mtu")});
            }
        }
    }
    Ports ports;
    std::copy_n(found.begin(), std::min(found.size(), ports.rails_.size()), ports.rails_.begin());
    return ports;
}

size_t Ports::count(std::string_view transport) const { return to_json(transport).size(); }

Json Ports::to_json(std::string_view transport) const {
    Json list = Json::array();
    for (const Rail& rail : rails_) {
        if (transport.empty() || rail.transport.str() != transport) continue;
        Json& item = list.emplace_back(Json{{"device", rail.device.str()}, {"mtu", rail.mtu}});
        if (rail.port == 0) {
            item["address"] = rail.address.str();
        } else {
            item.update({{"port", rail.port}, {"gid_index", rail.gid_index}, {"gid", rail.address.str()}});
        }
    }
    return list;
}

std::string Ports::describe(std::string_view transport) const {
    std::vector<std::string> parts;
    for (const Rail& rail : rails_) {
        if (transport.empty() || rail.transport.str() != transport) continue;
        const std::string port =
            rail.port == 0 ? "" : fmt::format(" port {}, GID index {}", rail.port, rail.gid_index);
        parts.push_back(
            fmt::format("{}{}, {}, MTU {}", rail.device.str(), port, rail.address.str(), rail.mtu));
    }
    return join(parts, "; ");
}

}  // namespace weir::tool
