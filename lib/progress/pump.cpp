#include "lib/progress/pump.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr int rounds_per_pump = 64;

// Frames about the link itself. They go first, and whatever is left of a drain's quantum.
Flow send_link_frame(Worker& worker, Link& link) {
    if (link.credit_due || link.unsent_credit) return worker.credits.renew(link);
    if (link.lease_due) return worker.regions.send_lease(link);
    if (link.revoke_due) return Regions::send_revoke(link);
    if (link.revoked_due) return worker.initiator.confirm_revocation(link);
    return Flow::idle;
}

Flow send_control(Worker& worker, Link& link) {
    Operation* operation = link.peer->control.first();
    if (!operation) return Flow::idle;
    if (operation->step == Step::granting) return worker.placements.send_grant(link, *operation);
    if (link.send(Bytes(operation->buffer.data(), operation->buffer.size())) == Flow::blocked)
        return Flow::blocked;
    worker.operations.release(*operation);
    return Flow::moved;
}

Flow send_stream(Worker& worker, Link& link) {
    Operation* operation = link.peer->streams.first();
    if (!operation) return Flow::idle;
    return operation->step == Step::accessing ? worker.initiator.proceed(link, *operation)
                                              : worker.sender.stream(link, *operation);
}

// Control frames overtake all else. Then messages, requests and bulk data get a frame each.
Flow send_round(Worker& worker, Link& link) {
    if (const Flow flow = send_link_frame(worker, link); flow != Flow::idle) return flow;
    if (link.state == Link::State::leaving && link.quantum <= 0) return Flow::idle;
    Flow flow = send_control(worker, link);
    // A revocation is confirmed once no transfer is out, so none may start meanwhile.
    if (flow == Flow::idle && !link.revoked_due) {
        flow = worker.sender.send_next(link);
        flow = std::min(flow, worker.initiator.start_next(link));
        flow = std::min(flow, send_stream(worker, link));
    }
    link.quantum -= flow == Flow::moved && link.quantum > 0;
    return flow;
}

}  // namespace

Pumped pump(Worker& worker, Link& link) {
    Pumped pumped;
    if (link.open_due) {
        if (worker.connector.send_open(link) == Flow::blocked) return {.again = true};
        pumped.moved = true;
    }
    if (!link.is_up() || link.bye_sent) return pumped;

    Flow flow = Flow::moved;
    for (int round = 0; round < rounds_per_pump && (flow = send_round(worker, link)) == Flow::moved;
         ++round) {
        pumped.moved = true;
        link.last_use = worker.pace.polls();
    }
    if (flow == Flow::idle && link.state == Link::State::leaving && link.transfers == 0) {
        flow = worker.connector.send_bye(link);
        return {.moved = pumped.moved || flow == Flow::moved, .again = flow == Flow::blocked};
    }
    pumped.again = flow != Flow::idle;
    return pumped;
}

}  // namespace weir
