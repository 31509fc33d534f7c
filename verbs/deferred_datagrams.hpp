// Datagrams that wait while a helper thread looks for their peer's MAC. Dropping them would do, but each
// would then cost its sender a timeout.
#pragma once

#include <functional>
#include <list>

#include "verbs/agenda.hpp"
#include "verbs/datagram.hpp"

namespace weir::verbs {

class DeferredDatagrams final : Task {
public:
    using MustWait = std::function<bool(const Path&)>;
    using Resume = std::function<void(const Path&, const Datagram&)>;

    DeferredDatagrams(Agenda& agenda, MustWait must_wait, Resume resume)
        : agenda_(agenda), must_wait_(std::move(must_wait)), resume_(std::move(resume)) {}

    // It takes the place of one that it repeats. It may be lost, as any datagram may.
    void add(const Path& path, const Datagram& datagram) noexcept;

private:
    struct Deferred {
        bool is_repeated_by(const Datagram& other) const {
            return other.epoch == datagram.epoch && other.message == datagram.message;
        }

        Path path;
        Datagram datagram;
        Time since;
    };

    void advance(Time now) noexcept override;

    Agenda& agenda_;
    MustWait must_wait_;
    Resume resume_;
    std::list<Deferred> waiting_;  // oldest first
};

}  // namespace weir::verbs
