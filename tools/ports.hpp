// The ports and interfaces that a measurement uses, so that its result can name them.
#pragma once

#include <array>

#include "tools/meeting.hpp"

namespace weir::tool {

// This travels.
class Ports {
public:
    // The rails that a worker gets, by survey_devices().
    static Ports of(const Json& host);

    // These take only the rails of one transport, and shared memory has none.
    size_t count(std::string_view transport) const;
    Json to_json(std::string_view transport) const;
    std::string describe(std::string_view transport) const;

private:
    struct Rail {
        FixedText<8> transport;  // empty in a place that is not used
        FixedText<64> device;
        FixedText<48> address;  // a GID, or an IP address
        uint32_t port = 0;
        uint32_t gid_index = 0;
        uint32_t mtu = 0;
    };

    std::array<Rail, 16> rails_;
};

}  // namespace weir::tool
