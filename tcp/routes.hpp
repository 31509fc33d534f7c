// Which of a peer's IPs to dial. One is preferred because it was seen to work, and passed over because it was
// seen not to.
#pragma once

#include <map>

#include "support/clock.hpp"
#include "tcp/interfaces.hpp"

namespace weir::tcp {

class Routes {
public:
    struct Choice {
        Address address;
        bool is_sole = true;
        bool has_untried_rival = false;
        bool has_silent_rival = false;
        bool is_dialled = true;
        bool has_fresh_rival = false;   // which has neither failed nor refused
        bool has_likely_rival = false;  // among those
    };

    explicit Routes(std::vector<Interface> own) : own_(std::move(own)) {}

    const std::vector<Interface>& own() const { return own_; }

    Choice choose(const weir_part& part);
    void note_answer(const Address& address) noexcept;
    void note_silence(const Address& address) noexcept { note_failure(address, true); }
    // What a dial's failure says of the peer, as a status for the core. WEIR_AGAIN: try another IP.
    weir_status judge(const Choice& choice, weir_status status) noexcept;

    // This host has another network to fall back on.
    bool has_spare_network() const;

private:
    // A table of fixed size, in which one IP may push another out.
    struct Record {
        IpAddress ip{};
        Time failed_at = 0;
        bool has_answered = false;
        bool was_silent = false;
    };

    Record recall(const Address& address) const;
    Record* place_for(const Address& address) noexcept;
    void note_failure(const Address& address, bool was_silent) noexcept;
    bool has_refused(const Address& address) const;
    bool note_refusal(const Address& address) noexcept;  // false if there is no room
    bool is_likely(const Address& address) const {
        return recall(address).has_answered || is_on_own_subnet(address);
    }
    bool is_on_own_subnet(const Address& address) const;
    bool is_own(const Address& address) const;

    const std::vector<Interface> own_;
    std::vector<Record> records_;  // made only once this host or a peer has several IPs
    // By port, since a dead worker's refusal says nothing of the way to its neighbours.
    std::map<std::pair<IpAddress, uint16_t>, Time> refused_at_;
};

}  // namespace weir::tcp
