// An address, as text and as bytes: either it is refused with a sentence, or it survives the round trip.
#include <cstring>

#include "tests/fuzz/forgery.hpp"
#include "tests/fuzz/target.hpp"

namespace {

using namespace weir::fuzz;
using weir::script::sealed;

void try_bytes(const weir_address& address) {
    static weir_worker* const worker = open_worker(open_context());
    char text[WEIR_ADDRESS_TEXT_SIZE];
    weir_peer peer = 0;
    const bool sound = accepted(weir_address_to_text(&address, text, sizeof text));
    insist(accepted(weir_peer_add(worker, &address, &peer)) == sound, "adding and printing agree");
    if (!sound) return;
    weir_peer_release(worker, peer);
    weir_address again;
    insist(accepted(weir_address_from_text(text, &again)), "an address's own text is read");
    insist(std::memcmp(&again, &address, sizeof address) == 0, "the text gives the same bytes");
    for (size_t cut = 0; cut < sizeof text; cut += 13) {
        if (cut < std::strlen(text)) {
            insist(!accepted(weir_address_from_text(std::string(text, cut).c_str(), &again)),
                   "a cut is noticed");
        }
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    weir_address address{};
    for (const char* scheme : {"", "weir:"}) {
        const std::string text = scheme + std::string(data, data + size);
        if (accepted(weir_address_from_text(text.c_str(), &address))) try_bytes(address);
    }
    std::copy_n(data, std::min(size, sizeof address), address.bytes);
    try_bytes(address);
    try_bytes(sealed(address));  // no fuzzer would guess the checksum
    return 0;
}
