// Answers other workers' dials.
#pragma once

#include "lib/base/address.hpp"
#include "lib/link/link.hpp"

namespace weir {

class Admission {
public:
    explicit Admission(Worker& worker) : worker_(worker) {}

    // Refuses the arrivals that need no slot, and moves the rest to the lobby.
    void screen(Rail& rail);
    // There is a slot. False if the request must wait all the same.
    bool admit(Rail& rail, const Rail::Request& request);
    void refuse(Rail& rail, const Rail::Request& request, wire::Verdict verdict);

private:
    wire::Verdict judge(Rail& rail, const Rail::Request& request);
    wire::Verdict judge_sender(const Address& address);

    Worker& worker_;
    bool warned_of_guests_ = false;
};

}  // namespace weir
