// A worker's address:  version (1)  identity (8)  parts: id, length, bytes (53, zero-filled)  checksum (2)
#pragma once

#include <weir/transport.h>

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace weir {

class Address {
public:
    static constexpr size_t room_for_parts = 53;

    Address() = default;  // all zero: a name not yet met
    static Address generate();

    // Both throw on damage.
    static Address from_bytes(const weir_address& bytes);
    static Address from_text(std::string_view text);

    const weir_address& bytes() const { return bytes_; }
    std::string text() const;

    // The secret that a handshake must present.
    uint64_t identity() const {
        uint64_t identity = 0;
        std::memcpy(&identity, bytes_.bytes + 1, sizeof identity);
        return identity;
    }

    // A one-way function of the identity, safe to show.
    uint64_t incarnation() const { return incarnation_of(identity()); }
    static uint64_t incarnation_of(uint64_t identity);

    std::optional<weir_part> part(uint8_t transport) const;

    // Adds the part, or replaces that transport's. False if it doesn't fit.
    [[nodiscard]] bool set_part(uint8_t transport, const weir_part& part);

private:
    uint16_t checksum() const;
    void seal();

    weir_address bytes_{};
};

}  // namespace weir
