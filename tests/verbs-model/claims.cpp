// Who holds what: the counts, the memlock limit, QP numbers, and cleaning up after the dead.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "process.hpp"

namespace model {
namespace {

constexpr uint32_t first_qp_number = 0x100;

uint64_t memlock_limit() {
    if (settings.memlock) return *settings.memlock;
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct capabilities[2] = {};
    syscall(SYS_capget, &header, capabilities);
    if (capabilities[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) return UINT64_MAX;
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

void charge(const Claim& claim, int64_t sign) {
    const auto move = [sign](const verbs_model_gauge& gauge, uint64_t amount) {
        const uint64_t now = gauge.now + sign * amount;
        edit(gauge) = {now, std::max(now, gauge.peak)};
    };
    for (const Counts* counts : {&claim.owner->counts, &fabric->nodes[claim.node].counts, &fabric->counts}) {
        move(counts->*claim.gauge, 1);
        move(counts->pinned_bytes, claim.pinned_bytes);
        move(counts->cq_entries, claim.cq_entries);
    }
}

const Ref<QpNumber>& bucket_of(int node, uint32_t number) {
    return fabric->number_buckets[(node * 61U + number) % std::size(fabric->number_buckets)];
}

const QpNumber* find_number(int node, uint32_t value) {
    const QpNumber* number = bucket_of(node, value).get();
    while (number && (number->node != node || number->value != value)) number = number->next_in_bucket.get();
    return number;
}

void destroy(const Rq& rq) {
    rq.entries.clear();
    while (rq.stalled_senders.size != 0) wake_stalled_sender(rq);
    discard(rq);
}

void destroy(const Cq& cq) {
    cq.entries.clear();
    discard(cq);
}

void leave(const Domain& domain) {
    if (--edit(domain.holders) == 0) discard(domain);
}

void leave(const Qp& qp, const Claim& claim) {
    const Ref<Claim>* link = &qp.holder;
    while (link->get() != &claim) link = &(*link)->next_holder;
    edit(*link) = claim.next_holder;
    if (const Claim* heir = qp.holder.get()) {
        charge(*heir, -1);
        edit(heir->gauge) = &Counts::qps;
        return charge(*heir, +1);
    }
    if (qp.rq && !qp.shares_rq) destroy(*qp.rq);
    const QpNumber& number = *find_number(qp.node, qp.number);
    edit(number.next_unused) = fabric->nodes[qp.node].unused_number;
    edit(fabric->nodes[qp.node].unused_number) = ref(number);
    discard(qp);
}

}  // namespace

void Handle::open(Context& context, Claim charges) {
    require(
        charges.pinned_bytes == 0 || self->counts.pinned_bytes.now + charges.pinned_bytes <= memlock_limit(),
        ENOMEM, "the memlock limit is reached");
    device = &context;
    charges.node = node = context.node;
    charges.handle = this;
    charges.owner = self;
    charges.older = self->newest_claim;
    claim = ref(add(charges));
    if (charges.older) edit(charges.older->newer) = claim;
    edit(self->newest_claim) = claim;
    charge(*claim, +1);
    if (this != device) ++device->users;
}

void Handle::close() {
    require(users == 0, EBUSY, "other objects still use it");
    device->events.forget(*this);
    if (this != device) --device->users;
    release(*claim);
}

void release(const Claim& claim) {
    charge(claim, -1);
    switch (claim.kind) {
        case Claim::cq: destroy(pool<Cq>().slots[claim.object]); break;
        case Claim::srq: destroy(pool<Rq>().slots[claim.object]); break;
        case Claim::qp: leave(pool<Qp>().slots[claim.object], claim); break;
        case Claim::mr: discard(pool<Region>().slots[claim.object]); break;
        case Claim::xrcd: leave(pool<Domain>().slots[claim.object]); break;
        default: break;
    }
    if (claim.older) edit(claim.older->newer) = claim.newer;
    edit(claim.newer ? claim.newer->older : claim.owner->newest_claim) = claim.older;
    discard(claim);
}

void tally(int node, Total total, uint64_t amount) {
    for (const Counts* counts : {&self->counts, &fabric->nodes[node].counts, &fabric->counts})
        edit(counts->*total) += amount;
}

bool survives(const Process& process) {
    if (ref(process) == self) return true;
    const int result = pthread_mutex_trylock(&process.heartbeat);
    if (result == EBUSY) return true;
    if (result == EOWNERDEAD) pthread_mutex_consistent(&process.heartbeat);
    pthread_mutex_unlock(&process.heartbeat);
    while (process.newest_claim) {
        release(*process.newest_claim);
        commit();
    }
    process.inbox.clear();
    discard(process);
    commit();
    return false;
}

void bury_the_dead() { pool<Process>().for_each(survives); }

void assign_number(const Qp& qp) {
    const Node& node = fabric->nodes[qp.node];
    const QpNumber* number = node.unused_number.get();
    if (number) {
        edit(node.unused_number) = number->next_unused;
    } else {
        const uint32_t value = first_qp_number + edit(node.numbers_issued)++;
        const Ref<QpNumber>& bucket = bucket_of(qp.node, value);
        number = &add(QpNumber{.node = qp.node, .value = value, .next_in_bucket = bucket});
        edit(bucket) = ref(*number);
    }
    edit(number->qp) = ref(qp);
    edit(qp.number) = number->value;
}

const Qp* find_qp(int node, uint32_t value) {
    const QpNumber* number = find_number(node, value);
    if (!number) return nullptr;
    while (number->qp && !survives(*number->qp->holder->owner)) continue;
    return number->qp.get();
}

}  // namespace model
