// Makes and checks hellos and replies. With WEIR_KEY each side signs a nonce that the other chose.
#pragma once

#include <optional>

#include "lib/base/address.hpp"
#include "lib/link/greeting.hpp"

namespace weir {

class Handshake {
public:
    Handshake(const Address& own, std::string_view key);

    // Adds who this worker is to what the hello asks, and signs it.
    wire::Hello complete(wire::Hello hello) const;
    // `welcome`, or why not.
    wire::Verdict judge(const wire::Hello& hello) const;
    wire::Reply reply(const wire::Hello& hello, wire::Verdict verdict) const;
    // Signs a reply to a hello that was judged welcome. One that says `welcome` or `met` comes signed.
    void seal(wire::Reply& reply, const wire::Hello& hello, const std::optional<Address>& address = {}) const;

    // Whether a signed reply comes from a holder of the key, in answer to this nonce.
    bool is_genuine(const wire::Reply& reply, const wire::Nonce& nonce) const;
    // The last count that a refusal gives, unless a stranger could have made it up.
    std::optional<uint32_t> count_in(const wire::Reply& reply, const wire::Nonce& nonce) const;
    Address address_in(const wire::Reply& reply) const;

    // Throws unless it is a reply of this version.
    static wire::Reply read_reply(Bytes bytes);
    static std::string version_mismatch(uint8_t theirs);

    wire::Signature response(const wire::Nonce& challenge) const;
    static bool same(const wire::Signature& left, const wire::Signature& right);

private:
    struct Keys {
        std::array<uint8_t, 32> signing, hiding;
    };

    wire::Signature sign(const void* bytes, size_t length) const;
    weir_address toggle_hiding(weir_address address, const wire::Nonce& nonce) const;

    const Address& own_;
    std::optional<Keys> keys_;
    wire::HostName host_{};
};

inline std::string_view text_of(const wire::HostName& host) {
    return {host.data(), strnlen(host.data(), host.size())};
}

}  // namespace weir
