// Any bytes on a tcp link: the reader stays in bounds, and delivers the same however they are cut up.
#include <sys/socket.h>

#include "support/descriptor.hpp"
#include "tcp/inbox.hpp"
#include "tests/fuzz/transcript.hpp"

namespace {

using namespace weir;

std::string transcribe(std::span<const uint8_t> stream, size_t cut, size_t step) {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    const Descriptor reading = Descriptor::attempt([&] { return ends[0]; });
    const Descriptor writing = Descriptor::attempt([&] { return ends[1]; });
    static tcp::ReadBuffer buffer;
    tcp::Inbox inbox(transcribing_core);
    weir_owner owner{tcp::frame_limit, step};
    try {
        while (!stream.empty()) {
            const ssize_t sent = send(writing.get(), stream.data(), std::min(cut, stream.size()), 0);
            require(sent > 0);
            stream = stream.subspan(sent);
            while (inbox.read(reading.get(), buffer, &owner) == tcp::Inbox::Outcome::plenty) continue;
        }
    } catch (const Error& error) {
        require(error.status() == WEIR_ERR_PROTOCOL);
        owner.transcript += error.what();
    }
    return owner.transcript + std::to_string(inbox.receipts_owed) + '/' +
           std::to_string(inbox.receipts_received);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < 2) return 0;
    const std::span stream(data + 2, size - 2);
    const size_t cut = 1 + data[0] * (1 + size / 256);
    require(transcribe(stream, cut, 1 + data[1] * data[1]) == transcribe(stream, size, size));
    return 0;
}
