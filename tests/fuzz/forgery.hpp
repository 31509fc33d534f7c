// What an honest peer would say to open a link, as the start of what a dishonest one says.
#pragma once

#include "lib/protocol/frames.hpp"
#include "lib/rma/frames.hpp"
#include "lib/session/frames.hpp"
#include "tests/fuzz/script.hpp"

namespace weir::script {

template <typename Struct>
Bytes encode(const Struct& value, size_t payload = 0) {
    Bytes bytes(sizeof value + payload, 'P');
    std::memcpy(bytes.data(), &value, sizeof value);
    return bytes;
}

template <typename Struct>
Struct decode(const Bytes& bytes) {
    auto view = std::as_bytes(std::span(bytes));
    return wire::take<Struct>(view);
}

// Ends the address with its CRC-16/CCITT.
inline weir_address sealed(weir_address address) {
    uint16_t sum = 0xffff;
    for (const uint8_t byte : std::span(address.bytes, WEIR_ADDRESS_SIZE - sizeof sum)) {
        sum ^= byte << 8;
        for (int bit = 0; bit < 8; ++bit) sum = sum << 1 ^ (sum & 0x8000 ? 0x1021 : 0);
    }
    std::memcpy(address.bytes + WEIR_ADDRESS_SIZE - sizeof sum, &sum, sizeof sum);
    return address;
}

inline weir_address address_for(uint64_t identity) {
    weir_address address{{1}};
    std::memcpy(address.bytes + 1, &identity, sizeof identity);
    address.bytes[9] = transport_id;
    address.bytes[10] = 1;
    return sealed(address);
}

inline uint64_t identity_in(const weir_address& address) {
    uint64_t identity = 0;
    std::memcpy(&identity, address.bytes + 1, sizeof identity);
    return identity;
}

inline wire::Hello hello_from(uint64_t identity, const weir_address& to) {
    return {.pid = 4242, .sought = identity_in(to), .address = address_for(identity), .host = {"liar"}};
}

inline constexpr uint32_t session = 7;

inline wire::Terms terms(uint32_t messages, uint64_t bytes) {
    return std::bit_cast<wire::Terms>(wire::Credit{.messages = messages, .bytes = bytes});
}

inline const wire::Open opening{.session = session, .terms = terms(64, 4096)};

// The dialler's Open on a later connection of that session.
inline wire::Open resuming(uint32_t taken, uint32_t cut = 0) {
    wire::Open open = opening;
    open.head = {.flags = wire::Open::live, .taken = taken};
    open.cut = cut;
    return open;
}

inline uint64_t incarnation_of(weir_worker* worker) {
    weir_address address;
    weir_peer self = 0;
    weir_peer_info info{.size = sizeof info};
    weir_worker_address(worker, &address);
    weir_peer_add(worker, &address, &self);
    weir_peer_query(worker, self, &info);
    weir_peer_release(worker, self);
    return info.incarnation;
}

}  // namespace weir::script
