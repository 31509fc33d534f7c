// Takes in the payloads of matched offers and of gets.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

class Placements {
public:
    explicit Placements(Worker& worker) : worker_(worker) {}

    // The receive has matched the offer `send`.
    void draw(Operation& receive, uint64_t send);
    Flow send_grant(Link& link, Operation& receive);

    void on_data(Link& link, const wire::Data& data, uint64_t length);
    std::byte* place(Link& link, size_t& room);
    void on_placed(Link& link, size_t length);
    void on_written(Link& link, const wire::Written& written);
    void on_withdrawn(Link& link, const wire::Withdraw& withdraw);

private:
    Operation* expecting(Link& link, uint64_t id, uint64_t length);
    void advance(Link& link, Operation& operation, uint64_t length);

    Worker& worker_;
};

}  // namespace weir
