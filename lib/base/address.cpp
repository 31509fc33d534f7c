#include "lib/base/address.hpp"

#include <sodium.h>

#include "lib/base/random.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

constexpr uint8_t address_version = 1;
constexpr size_t parts_begin = 9;
constexpr size_t parts_end = WEIR_ADDRESS_SIZE - sizeof(uint16_t);
constexpr std::string_view scheme = "weir:";
constexpr int alphabet = sodium_base64_VARIANT_URLSAFE_NO_PADDING;

// Calls visit(id, part) for each. False if one overruns.
template <typename Visit>
bool for_each_part(const weir_address& address, Visit&& visit) {
    for (size_t at = parts_begin; at + 2 <= parts_end && address.bytes[at] != 0;) {
        weir_part part{.length = address.bytes[at + 1]};
        if (part.length > WEIR_MAX_PART || at + 2 + part.length > parts_end) return false;
        std::memcpy(part.bytes, address.bytes + at + 2, part.length);
        visit(address.bytes[at], part);
        at += 2 + part.length;
    }
    return true;
}

}  // namespace

static_assert(parts_end - parts_begin == Address::room_for_parts);

Address Address::generate() {
    Address address;
    const auto identity = random_nonzero<uint64_t>();
    address.bytes_.bytes[0] = address_version;
    std::memcpy(address.bytes_.bytes + 1, &identity, sizeof identity);
    address.seal();
    return address;
}

Address Address::from_bytes(const weir_address& bytes) {
    Address address;
    address.bytes_ = bytes;
    uint16_t stated = 0;
    std::memcpy(&stated, bytes.bytes + parts_end, sizeof stated);
    if (stated != address.checksum() || address.identity() == 0) {
        fail(WEIR_ERR_INVALID, "the address is damaged: its checksum is wrong; copy all {} bytes of it",
             WEIR_ADDRESS_SIZE);
    }
    if (bytes.bytes[0] != address_version) {
        fail(WEIR_ERR_INVALID, "the address has version {}, and this weir reads version {}; upgrade it",
             bytes.bytes[0], address_version);
    }
    if (!for_each_part(bytes, [](uint8_t, const weir_part&) {})) {
        fail(WEIR_ERR_INVALID, "the address is damaged: a transport's part runs past its end");
    }
    return address;
}

Address Address::from_text(std::string_view text) {
    text = trim(text);
    if (lower_case(text.substr(0, scheme.size())) != scheme) {
        fail(WEIR_ERR_INVALID, "'{}' is not an address: those begin with '{}'", text.substr(0, 40), scheme);
    }
    text.remove_prefix(scheme.size());
    weir_address bytes{};
    size_t length = 0;
    if (sodium_base642bin(bytes.bytes, sizeof bytes, text.data(), text.size(), " \t\r\n", &length, nullptr,
                          alphabet) != 0 ||
        length != sizeof bytes) {
        fail(WEIR_ERR_INVALID, "the address is damaged: its text has lost, gained or changed a character");
    }
    return from_bytes(bytes);
}

std::string Address::text() const {
    char encoded[sodium_base64_ENCODED_LEN(WEIR_ADDRESS_SIZE, alphabet)];
    static_assert(scheme.size() + sizeof encoded <= WEIR_ADDRESS_TEXT_SIZE);
    return std::string(scheme) +
           sodium_bin2base64(encoded, sizeof encoded, bytes_.bytes, sizeof bytes_, alphabet);
}

uint64_t Address::incarnation_of(uint64_t identity) {
    if (identity == 0) return 0;
    uint64_t hash[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
    crypto_generichash(reinterpret_cast<uint8_t*>(hash), sizeof hash,
                       reinterpret_cast<const uint8_t*>(&identity), sizeof identity, nullptr, 0);
    return hash[0];
}

std::optional<weir_part> Address::part(uint8_t transport) const {
    std::optional<weir_part> found;
    for_each_part(bytes_, [&](uint8_t id, const weir_part& part) {
        if (id == transport) found = part;
    });
    return found;
}

bool Address::set_part(uint8_t transport, const weir_part& part) {
    std::vector<uint8_t> parts;
    const auto append = [&](uint8_t id, const weir_part& each) {
        parts.insert(parts.end(), {id, each.length});
        parts.insert(parts.end(), each.bytes, each.bytes + std::min<size_t>(each.length, WEIR_MAX_PART));
    };
    for_each_part(bytes_, [&](uint8_t id, const weir_part& each) {
        if (id != transport) append(id, each);
    });
    append(transport, part);
    if (part.length > WEIR_MAX_PART || parts.size() > parts_end - parts_begin) return false;
    parts.resize(parts_end - parts_begin);
    std::copy(parts.begin(), parts.end(), bytes_.bytes + parts_begin);
    seal();
    return true;
}

// CRC-16/CCITT. Unlike a hash of this length, it never misses a flipped bit or a changed byte.
uint16_t Address::checksum() const {
    uint16_t sum = 0xffff;
    for (size_t at = 0; at < parts_end; ++at) {
        const uint8_t top = (sum >> 8) ^ bytes_.bytes[at];
        const uint8_t folded = top ^ (top >> 4);
        sum = (sum << 8) ^ (folded << 12) ^ (folded << 5) ^ folded;
    }
    return sum;
}

void Address::seal() {
    const uint16_t sum = checksum();
    std::memcpy(bytes_.bytes + parts_end, &sum, sizeof sum);
}

}  // namespace weir
