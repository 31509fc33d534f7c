// A real worker, an application that uses it, and peers that lie to it, all as the input directs.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <deque>
#include <map>

#include "tests/fuzz/forgery.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {

class Conversation {
public:
    Conversation(const uint8_t* data, size_t size);
    // Hangs up, and insists that every operation ends and that nothing is kept.
    ~Conversation();  // NOLINT(bugprone-exception-escape): to a fuzzer, an abort is the report

    bool goes_on() { return input_.remaining_bytes() > 0; }
    size_t choose(size_t choices) { return input_.ConsumeIntegralInRange<size_t>(0, choices - 1); }

    // Each concerns the peer chosen last.
    void choose_peer() { peer_ = &peers_[choose(std::size(peers_))]; }
    void connect_honestly();
    // Breaks the connection, perhaps within a payload, and goes on with the session on another.
    void resume();
    void dial();
    void answer_dial();
    void send_frame();
    // Does what the worker has asked for, or announces a message, so that transfers get under way.
    void play_along(bool cut_short = false);
    void hang_up();
    void call_weir();
    void poll();

private:
    struct Peer {
        uint64_t identity;
        weir_peer handle;
        std::optional<script::Wire> wire;
        uint32_t session = 0;  // as the worker last named it; 0 once it has ended
        uint32_t former_session = 0;
        uint32_t heard = 0;  // counted frames from the worker
        uint32_t told = 0;   // the last count that it was given
        std::deque<script::Bytes> requests;
    };

    script::Bytes garble(script::Bytes bytes);
    script::Abilities abilities();
    uint32_t count();
    wire::Open open_frame();
    template <typename Frame>
    void say(Frame frame, size_t payload = 0, bool cut_short = false);
    void post_receive();
    void overhear(Peer& peer);
    uint64_t word();
    size_t length();

    FuzzedDataProvider input_;
    weir_worker* worker_;
    weir_address address_;
    uint64_t incarnation_;
    Peer peers_[3];  // the last is a name
    Peer* peer_ = peers_;
    std::vector<uint8_t> writable_, readable_;
    std::vector<uint64_t> overheard_;  // words from the worker's frames, such as its operations' names
    std::map<void*, std::vector<uint8_t>> buffers_;  // of operations under way
    uintptr_t posted_ = 0;
    bool keyed_;
};

}  // namespace weir::fuzz
