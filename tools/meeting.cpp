#include "tools/meeting.hpp"

#include <thread>

namespace weir::tool {
namespace {

Settings over_tcp(Settings settings) {
    settings.emplace_back("TRANSPORTS=tcp");
    settings.emplace_back("STATS=0");
    return settings;
}

}  // namespace

MeetingPoint::MeetingPoint(const Settings& settings, const std::string& listen)
    : endpoint_(over_tcp(settings), listen) {}

weir_peer MeetingPoint::call(const std::string& name, const void* message, size_t length,
                             double patience_seconds) {
    weir_peer peer = 0;
    check(weir_peer_add_by_name(endpoint_.worker(), name.c_str(), &peer));
    const Time deadline = after(patience_seconds);
    while (true) {
        try {
            // However short the patience, one attempt gets time enough to succeed.
            send(peer, greeting_tag, message, length, std::max(deadline, after(2)));
            return peer;
        } catch (const Error& error) {
            const bool absent = error.status() == WEIR_ERR_UNREACHABLE || error.status() == WEIR_ERR_TIMEOUT;
            if (!absent) throw;
            if (now() >= deadline) fail(error.status(), "nobody answers at {}: {}", name, error.what());
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

void MeetingPoint::send(weir_peer peer, uint64_t tag, const void* message, size_t length, Time deadline) {
    const weir_options options{.size = sizeof options, .flags = tag == greeting_tag ? WEIR_DELIVERED : 0};
    check(weir_send(endpoint_.worker(), peer, tag, message, length, this, &options));
    await(deadline);
}

weir_peer MeetingPoint::receive(weir_peer peer, uint64_t tag, void* message, size_t length, Time deadline) {
    check(weir_receive(endpoint_.worker(), peer, tag, message, length, this, nullptr));
    const weir_completion completion = await(deadline);
    if (completion.full_length != length) {
        fail(WEIR_ERR_PROTOCOL, "the other end is not the same subcommand of the same version of weir");
    }
    return completion.peer;
}

weir_completion MeetingPoint::await(Time deadline) try {
    constexpr int interrupt_delay_ms = 100;
    weir_completion completion;
    for (size_t count = 0; count == 0;) {
        stop_if_interrupted();
        const weir_status status = weir_wait(endpoint_.worker(), &completion, 1, &count, interrupt_delay_ms);
        if (status != WEIR_ERR_TIMEOUT) check(status);
        if (count == 0 && now() >= deadline) fail(WEIR_ERR_TIMEOUT, "no answer came in time");
    }
    if (completion.status != WEIR_OK && completion.status != WEIR_ERR_TRUNCATED) {
        throw Error(completion.status, completion.error);
    }
    return completion;
} catch (const Error&) {
    endpoint_.cancel_all(this);  // the buffer is about to go
    throw;
}

}  // namespace weir::tool
