// The functions behind control.h.
#include "process.hpp"

namespace model {
namespace {

constexpr Gauge gauges[] = {&Counts::contexts,   &Counts::pds,  &Counts::channels,   &Counts::cqs,
                            &Counts::cq_entries, &Counts::srqs, &Counts::xrcds,      &Counts::ahs,
                            &Counts::mrs,        &Counts::qps,  &Counts::opened_qps, &Counts::pinned_bytes};

void restart(const Counts& counts) {
    Counts fresh{};
    for (const Gauge gauge : gauges) fresh.*gauge = {(counts.*gauge).now, (counts.*gauge).now};
    edit(counts) = fresh;
}

void for_each_qp(int scope, auto visit) {
    bury_the_dead();
    pool<Qp>().for_each([&](const Qp& qp) {
        if (scope == VERBS_MODEL_FABRIC || scope == qp.node ||
            (scope == VERBS_MODEL_PROCESS && qp.holder->owner == self))
            visit(qp);
    });
}

int set(const char* name, const char* value) {
    return call(__func__, [&] { apply_setting(name, value); });
}

void reset() {
    call(__func__, [] {
        bury_the_dead();
        reset_settings();
        forget_held_writes();
        pool<Cut>().for_each(discard<Cut>);
        restart(fabric->counts);
        if (self) restart(self->counts);
        for (int node = 0; node < fabric->node_limit; ++node)
            if (fabric->nodes[node].exists) restart(fabric->nodes[node].counts);
    });
}

Counts counts(int scope) {
    const Locked locked;
    if (scope == VERBS_MODEL_PROCESS) return self ? self->counts : Counts{};
    bury_the_dead();
    if (scope == VERBS_MODEL_FABRIC) return fabric->counts;
    return scope >= 0 && scope < max_nodes ? fabric->nodes[scope].counts : Counts{};
}

size_t list_qps(int scope, verbs_model_qp* qps, size_t room) {
    const Locked locked;
    size_t count = 0;
    for_each_qp(scope, [&](const Qp& qp) {
        if (count < room) qps[count] = {qp.node, qp.number, qp.type, qp.attr};
        ++count;
    });
    return count;
}

void drop_packets(int from, int to, int drop) {
    const Locked locked;
    pool<Cut>().for_each([&](const Cut& cut) {
        if (cut.from == from && cut.to == to) discard(cut);
    });
    if (drop) add(Cut{.from = from, .to = to});
}

size_t break_qps(int scope, uint32_t number) {
    size_t count = 0;
    call(__func__, [&] {
        enrol_process();
        for_each_qp(scope, [&](const Qp& qp) {
            const bool connected = qp.attr.qp_state == IBV_QPS_RTR || qp.attr.qp_state == IBV_QPS_RTS;
            if (qp.type == IBV_QPT_UD || !connected || (number != 0 && number != qp.number)) return;
            fail(qp, IBV_EVENT_QP_FATAL);
            commit();
            ++count;
        });
    });
    return count;
}

size_t deliver_writes() {
    size_t landed = 0;
    call(__func__, [&] { landed = deliver_held_writes(); });
    return landed;
}

}  // namespace
}  // namespace model

extern "C" const verbs_model verbs_model_control{model::set,           model::reset,        model::counts,
                                                 model::list_qps,      model::drop_packets, model::break_qps,
                                                 model::deliver_writes};
