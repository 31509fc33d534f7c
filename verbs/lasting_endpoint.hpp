// A worker's place on one rail, as the core holds it. When the adapter fails, the endpoint's links break and
// it is closed. Another is opened once the adapter is back, and peers learn its address as they would a new
// LID.
#pragma once

#include "verbs/domain.hpp"
#include "verbs/endpoint.hpp"

namespace weir::verbs {

class LastingEndpoint {
public:
    LastingEndpoint(Domain& domain, const weir_core& core, Share share);
    LastingEndpoint(const LastingEndpoint&) = delete;

    // Fails with WEIR_ERR_SYSTEM while there is none.
    Endpoint& get();

    bool poll() { return endpoint_ && endpoint_->poll(); }
    bool arm() { return !endpoint_ || endpoint_->arm(); }
    void tick(Time now);
    weir_rail rail();
    void report(weir_sink& sink) const;

private:
    void open() { last_rail_ = endpoint_.emplace(*device_, core_, sizes_).rail(); }
    void reopen(Time now);
    void close();

    Domain& domain_;
    const weir_core& core_;
    Domain::Use device_;
    const Sizes sizes_;  // the core has counted on them
    std::optional<Endpoint> endpoint_;
    weir_reason obstacle_{};  // to reopening, as last logged
    weir_rail last_rail_{};
    Endpoint::Counters last_counters_{};
};

}  // namespace weir::verbs
