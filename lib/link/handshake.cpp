#include "lib/link/handshake.hpp"

#include <sodium.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace weir {

Handshake::Handshake(const Address& own, std::string_view key) : own_(own) {
    utsname system{};
    uname(&system);
    std::memcpy(host_.data(), system.nodename, strnlen(system.nodename, host_.size()));
    if (key.empty()) return;
    crypto_generichash(reinterpret_cast<uint8_t*>(&keys_.emplace()), sizeof(Keys),
                       reinterpret_cast<const uint8_t*>(key.data()), key.size(), nullptr, 0);
}

wire::Hello Handshake::complete(wire::Hello hello) const {
    // Whoever answers at a name has proved nothing yet, so it learns nothing.
    if (hello.purpose != wire::Purpose::meet) {
        hello.pid = getpid();
        hello.address = own_.bytes();
        hello.host = host_;
    }
    if (keys_) randombytes_buf(hello.nonce.data(), hello.nonce.size());
    hello.signature = sign(&hello, offsetof(wire::Hello, signature));
    return hello;
}

wire::Verdict Handshake::judge(const wire::Hello& hello) const {
    using enum wire::Verdict;
    if (hello.magic != wire::magic || hello.version != wire::version ||
        hello.purpose > wire::Purpose::stripe) {
        return wrong_version;
    }
    if (hello.purpose != wire::Purpose::meet && hello.sought != own_.identity()) return wrong_worker;
    return same(hello.signature, sign(&hello, offsetof(wire::Hello, signature))) ? welcome : wrong_key;
}

wire::Reply Handshake::reply(const wire::Hello& hello, wire::Verdict verdict) const {
    wire::Reply reply{.verdict = verdict};
    if (verdict != wire::Verdict::welcome && verdict != wire::Verdict::met) return reply;
    reply.pid = getpid();
    reply.host = host_;
    seal(reply, hello, verdict == wire::Verdict::met ? std::optional(own_) : std::nullopt);
    return reply;
}

void Handshake::seal(wire::Reply& reply, const wire::Hello& hello,
                     const std::optional<Address>& address) const {
    if (keys_) randombytes_buf(reply.challenge.data(), reply.challenge.size());
    if (address) reply.address = toggle_hiding(address->bytes(), reply.challenge);
    reply.answered = hello.nonce;
    reply.signature = sign(&reply, offsetof(wire::Reply, signature));
}

wire::Reply Handshake::read_reply(Bytes bytes) {
    const auto preamble = wire::peek<wire::Preamble>(bytes);
    wire::require(preamble.magic == wire::magic, "a reply that is not weir's");
    if (preamble.version != wire::version) fail(WEIR_ERR_PROTOCOL, "{}", version_mismatch(preamble.version));
    return wire::peek<wire::Reply>(bytes);
}

std::string Handshake::version_mismatch(uint8_t theirs) {
    return fmt::format(
        "it speaks wire version {}, and this worker version {}; upgrade both ends to the same release of "
        "weir",
        theirs, wire::version);
}

bool Handshake::is_genuine(const wire::Reply& reply, const wire::Nonce& nonce) const {
    return reply.answered == nonce && same(reply.signature, sign(&reply, offsetof(wire::Reply, signature)));
}

std::optional<uint32_t> Handshake::count_in(const wire::Reply& reply, const wire::Nonce& nonce) const {
    return reply.has_detail && is_genuine(reply, nonce) ? std::optional(reply.taken) : std::nullopt;
}

Address Handshake::address_in(const wire::Reply& reply) const {
    return Address::from_bytes(toggle_hiding(reply.address, reply.challenge));
}

wire::Signature Handshake::response(const wire::Nonce& challenge) const {
    return sign(challenge.data(), challenge.size());
}

bool Handshake::same(const wire::Signature& left, const wire::Signature& right) {
    return sodium_memcmp(left.data(), right.data(), left.size()) == 0;
}

// The three things signed differ in length, so one's signature never serves for another. Zero with no key.
wire::Signature Handshake::sign(const void* bytes, size_t length) const {
    static_assert(offsetof(wire::Hello, signature) != offsetof(wire::Reply, signature));
    wire::Signature signature{};
    if (keys_)
        crypto_auth(signature.data(), static_cast<const uint8_t*>(bytes), length, keys_->signing.data());
    return signature;
}

weir_address Handshake::toggle_hiding(weir_address address, const wire::Nonce& nonce) const {
    if (keys_)
        crypto_stream_xor(address.bytes, address.bytes, sizeof address, nonce.data(), keys_->hiding.data());
    return address;
}

}  // namespace weir
