// From weir's completions to libfabric's.
#include <span>

#include "endpoint.hpp"
#include "host.hpp"

namespace weir::ofi {
namespace {

constexpr uint64_t watch_tag = 1;  // in the second queue, where no message has it
constexpr Time watch_period = second;

// weir fails a receive whose peer has closed. An MPI program may hold such a receive, and cancel it later.
bool is_stranded(const weir_completion& completion) {
    return completion.status == WEIR_ERR_PEER_CLOSED && completion.kind == WEIR_RECEIVE &&
           completion.full_length == 0;
}

// Whether it is more than a program brings about by itself, with a short buffer or fi_cancel().
bool is_breakdown(const weir_completion& completion) {
    return completion.status != WEIR_OK && completion.status != WEIR_ERR_TRUNCATED &&
           completion.status != WEIR_ERR_CANCELED;
}

}  // namespace

// Being too late is no error.
int Endpoint::cancel(void* context) {
    if (!stranded_.contains(context) && weir_cancel(worker_, context) == WEIR_OK) return 0;
    while (collect() == batch_size) continue;  // it may just have been stranded
    if (const auto receive = stranded_.extract(context)) {
        complete({.user = context,
                  .status = WEIR_ERR_CANCELED,
                  .label = receive.mapped(),
                  .flags = WEIR_NO_MESSAGE});
    }
    return 0;
}

fi_addr_t Endpoint::index_of(weir_peer peer) const {
    const auto found = indices_.find(peer);
    return found != indices_.end() ? found->second : FI_ADDR_NOTAVAIL;
}

size_t Endpoint::collect() {
    weir_completion batch[batch_size];
    size_t count = 0;
    after_poll(weir_poll(worker_, batch, batch_size, &count));
    for (const weir_completion& completion : std::span(batch, count)) complete(completion);
    return count;
}

// A worker that refuses polls, as an inherited one does, will complete nothing more.
void Endpoint::on_troubled_poll(weir_status status) noexcept {
    if (status == WEIR_ERR_INVALID) {
        attempt([&] { return end_job(weir_last_error()), 0; });
    } else if (owes_notice_receive_) {
        await_notice();
    }
}

// A write with remote data ends in a notice: the message that weir sends after such a put.
void Endpoint::await_notice() {
    const weir_options options = {
        .size = sizeof options, .flags = WEIR_UNTAGGED, .label = label::notice, .ignore = ~WEIR_PUT_TAG};
    owes_notice_receive_ =
        weir_receive(worker_, WEIR_ANY_PEER, WEIR_PUT_TAG, nullptr, 0, this, &options) != WEIR_OK;
}

void Endpoint::take_notice(const weir_completion& notice) {
    await_notice();
    if (notice.status != WEIR_OK) return;
    const weir_completion write = {
        .label = FI_RECV, .peer = notice.peer, .data = notice.data, .length = notice.tag & ~WEIR_PUT_TAG};
    report(write, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
}

// No operation is left to fail for it, and Open MPI follows the context of every error entry.
void Endpoint::take_loss(const weir_completion& event) {
    if (event.status == WEIR_ERR_PEER_CLOSED) return;
    say_cause(event.error);
    abort_queues();
}

// MPI_Probe is a loop of peeks, of which none waits for the peer, and so none fails if it is lost. While they
// go on, receives that match nothing do that for them. They overlap, so that the peer is awaited without a
// break.
void Endpoint::on_missed_peek(weir_peer peer) {
    if (!under_mpi_ || peer == WEIR_ANY_PEER) return;
    const Time time = now();
    Time& due = watches_due_.try_emplace(peer, time + watch_period).first->second;
    if (time < due) return;
    due = time + watch_period;
    const weir_options options = {.size = sizeof options,
                                  .flags = WEIR_UNTAGGED,
                                  .label = label::watch,
                                  .timeout_ms = 2 * watch_period / millisecond};
    weir_receive(worker_, peer, watch_tag, nullptr, 0, this,
                 &options);  // if refused, a later peek tries again
}

// A peer that was never reached may have finished, and a program is free to look for its messages.
void Endpoint::take_watch(const weir_completion& watch) {
    if (!is_breakdown(watch) || watch.status == WEIR_ERR_TIMEOUT || watch.status == WEIR_ERR_PEER_CLOSED)
        return;
    weir_peer_info peer = {.size = sizeof peer};
    if (weir_peer_query(worker_, watch.peer, &peer) == WEIR_OK && *peer.transport) end_job(watch.error);
}

// The first failure is the cause, and thousands may follow from it.
void Endpoint::end_job(const char* cause) {
    if (!aborted_) say_cause(cause);
    abort_queues();
}

void Endpoint::abort_queues() {
    if (std::exchange(aborted_, true) && under_mpi_) return;
    if (transmit_.queue) transmit_.queue->abort(under_mpi_);
    if (receive_.queue && receive_.queue != transmit_.queue) receive_.queue->abort(under_mpi_);
}

void Endpoint::complete(const weir_completion& completion) {
    if (completion.kind == WEIR_EVENT_PEER_LOST) return take_loss(completion);
    if (completion.label & label::in_queue) ++one_sided_room_;
    if (completion.label & label::watch) return take_watch(completion);
    if (completion.label & label::notice) return take_notice(completion);
    if (is_stranded(completion)) {
        log(FI_LOG_WARN, fmt::format("{}; it stays posted", completion.error));
        stranded_.emplace(completion.user, completion.label);
        return;
    }

    // Open MPI leaves a failure in its request, for which the program may be waiting last, or not at all.
    if (under_mpi_ && is_breakdown(completion)) end_job(completion.error);

    weir_completion outcome = completion;
    if ((outcome.label & label::discard) && outcome.status == WEIR_ERR_TRUNCATED) {
        outcome.status = WEIR_OK;
        outcome.length = outcome.full_length;
    }
    uint64_t flags = flags_of(outcome);
    if (outcome.flags & WEIR_MORE) flags &= ~FI_MULTI_RECV;
    if ((outcome.flags & WEIR_NO_MESSAGE) && outcome.status == WEIR_OK) flags = FI_MULTI_RECV;

    if (flags & counted_) counters_[direction_index(flags)]->count(outcome.status == WEIR_OK);
    // The release of a multi-receive buffer is reported even where its messages are not.
    if (outcome.status != WEIR_OK || (outcome.label & FI_COMPLETION) || (flags & FI_MULTI_RECV)) {
        report(outcome, flags);
    }
}

void Endpoint::report(const weir_completion& completion, uint64_t flags) {
    const bool incoming = completion.label & FI_RECV;
    CompletionQueue* queue = incoming ? receive_.queue : transmit_.queue;
    if (!queue) return;
    fi_cq_tagged_entry entry;
    fill_entry(entry, completion, flags);
    const fi_addr_t source = incoming ? index_of(completion.peer) : FI_ADDR_NOTAVAIL;
    if (completion.status == WEIR_OK) return queue->push(entry, source);
    const size_t excess =
        completion.status == WEIR_ERR_TRUNCATED ? completion.full_length - completion.length : 0;
    queue->hold(entry, source, {completion.status, excess, completion.error ? completion.error : ""});
}

}  // namespace weir::ofi
