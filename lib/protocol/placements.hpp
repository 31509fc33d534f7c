// Places the payloads of matched rendezvous, and of gets, in their buffers.
#pragma once

#include "lib/protocol/striping.hpp"
#include "lib/protocol/transfers.hpp"

namespace weir {

class Placements {
public:
    Placements(Operations& operations, Transfers& transfers, Striping& striping, Sessions& sessions,
               Peers& peers, bool single_copy)
        : operations_(operations),
          transfers_(transfers),
          striping_(striping),
          sessions_(sessions),
          peers_(peers),
          single_copy_(single_copy) {}

    // The receive has matched the rendezvous `send`.
    void draw(Operation& receive, uint64_t send, const wire::Offer& offer = {});
    Flow fetch(Channel& link, Operation& receive);
    Flow send_clearance(Channel& link, Operation& receive);

    void on_data(Channel& link, const wire::Data& data, uint64_t length);
    std::byte* place(Channel& link, size_t& room);
    void on_placed(Channel& link, size_t length);
    // The same for the rest of a slice, which has come by one of the link's stripes.
    std::byte* place(Channel& link, const wire::Slice& slice, size_t& room);
    void on_placed(Channel& link, const wire::Slice& slice, size_t length);
    void on_written(Channel& link, const wire::Written& written);
    void on_withdrawn(Channel& link, const wire::Withdraw& withdraw);

private:
    static Copying choose_copying(Operation& receive);
    void enqueue(Operation& receive, Step step);
    void go_on(Operation& receive);
    Flow confirm_fetch(Channel& link, Operation& receive);
    Flow clear_half(Channel& link, Operation& receive);
    Operation* expecting(Channel& link, uint64_t id, uint64_t length);
    static bool fetch_piece(Channel& link, Operation& receive, size_t length);
    void advance(Channel& link, Operation& operation, uint64_t length);
    void end(Channel& link, Operation& operation);

    Operations& operations_;
    Transfers& transfers_;
    Striping& striping_;
    Sessions& sessions_;
    Peers& peers_;
    const bool single_copy_;
};

}  // namespace weir
