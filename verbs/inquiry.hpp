// A dial that only asks whether the peer is there. It will be refused, so it needs no queue pair.
#pragma once

#include "verbs/link.hpp"

namespace weir::verbs {

class Inquiry final : public Link {
public:
    using Link::Link;

private:
    void acquire(bool /*dialling*/) override {}
    void state_terms(Terms& /*terms*/) const override {}
    void join() override {
        weir::fail(WEIR_ERR_UNREACHABLE, "the peer accepted a dial that asked for no link");
    }
    void end_dial() override {}
    void send_probe() override {}
    void halt() override {}
    bool halted(Time /*now*/) override { return true; }
};

}  // namespace weir::verbs
