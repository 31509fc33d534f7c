// Where processes find each other by name and exchange plain structs, over TCP and apart from the path that
// they measure.
#pragma once

#include <cstring>
#include <span>

#include "tools/library.hpp"

namespace weir::tool {

// Text of a fixed size, for a struct that travels. What doesn't fit is cut.
template <size_t Size>
class FixedText {
public:
    FixedText() = default;
    explicit FixedText(std::string_view text) { text.copy(bytes_, Size); }
    std::string str() const { return {bytes_, strnlen(bytes_, Size)}; }

private:
    char bytes_[Size] = {};
};

// Each call sleeps until it is done.
class MeetingPoint {
public:
    explicit MeetingPoint(const Settings& settings, const std::string& listen = "");

    uint16_t port() const { return endpoint_.port(); }

    // Delivers the first message to whoever listens at `name`, who may not have started yet.
    template <typename T>
    weir_peer call(const std::string& name, const T& message, double patience_seconds) {
        return call(name, &message, sizeof message, patience_seconds);
    }

    // Takes a first message, and keeps its sender as a peer.
    template <typename T>
    weir_peer answer(T& message, Time deadline = never) {
        const weir_peer guest = receive(WEIR_ANY_PEER, greeting_tag, &message, sizeof message, deadline);
        check(weir_peer_retain(endpoint_.worker(), guest));
        return guest;
    }

    template <typename T>
    void send(weir_peer peer, const T& message) {
        send_all(peer, std::span(&message, 1));
    }

    template <typename T>
    void send_all(weir_peer peer, std::span<T> items) {
        send(peer, later_tag, items.data(), items.size_bytes(), never);
    }

    template <typename T>
    T receive(weir_peer peer, Time deadline = never) {
        T message;
        receive_all(peer, std::span(&message, 1), deadline);
        return message;
    }

    template <typename T>
    void receive_all(weir_peer peer, std::span<T> items, Time deadline = never) {
        receive(peer, later_tag, items.data(), items.size_bytes(), deadline);
    }

private:
    enum : uint64_t { greeting_tag, later_tag };

    weir_peer call(const std::string& name, const void* message, size_t length, double patience_seconds);
    void send(weir_peer peer, uint64_t tag, const void* message, size_t length, Time deadline);
    weir_peer receive(weir_peer peer, uint64_t tag, void* message, size_t length, Time deadline);
    weir_completion await(Time deadline);

    Endpoint endpoint_;
};

}  // namespace weir::tool
