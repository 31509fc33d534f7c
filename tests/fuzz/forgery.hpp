// What an honest peer would say to open a link, as the start of what a dishonest one says.
#pragma once

#include <sodium.h>

#include "lib/wire.hpp"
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

inline weir_address sealed(weir_address address) {
    const uint8_t key[crypto_shorthash_KEYBYTES]{};
    uint8_t digest[crypto_shorthash_BYTES];
    crypto_shorthash(digest, address.bytes, WEIR_ADDRESS_SIZE - 2, key);
    std::memcpy(address.bytes + WEIR_ADDRESS_SIZE - 2, digest, 2);
    return address;
}

inline weir_address address_for(uint64_t identity) {
    weir_address address{{1}};
    std::memcpy(address.bytes + 1, &identity, sizeof identity);
    address.bytes[9] = transport_id;
    address.bytes[10] = 1;
    return sealed(address);
}

inline wire::Hello hello_from(uint64_t identity, const weir_address& to) {
    wire::Hello hello{.pid = 4242, .address = address_for(identity), .host = {"liar"}};
    std::memcpy(&hello.sought, to.bytes + 1, sizeof hello.sought);
    return hello;
}

inline constexpr wire::Open opening{.session = 7, .proposal = 7, .credit = {{.number = 64}, 4096}};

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
