// Polling and waiting.
#include "lib/api/boundary.hpp"

using namespace weir;

namespace {

[[gnu::noinline]] weir_status poll_in_general(weir_worker* handle, weir_completion* completions,
                                              size_t capacity, size_t* count) {
    return entry([&] {
        Worker& worker = unwrap(handle);
        size_t& result = required(count, "count");
        if (capacity > 0) required(completions, "completions");
        Pace::Rest rest;
        const Visit visit(worker.gate, worker.sleep);
        if (visit.is_locked()) worker.sleep.on_poll();
        result = worker.engine.poll(completions, capacity);
        rest.after_poll(worker.pace);
    });
}

// The rest of a poll that has found something to send, or other than plain completions in the caller's array.
[[gnu::noinline]] weir_status finish_poll(Worker& worker, weir_completion* completions, size_t capacity,
                                          size_t& count) {
    if (worker.engine.push()) worker.pace.note_work();
    count = worker.completions.take(completions, capacity);
    worker.gate.leave();
    return WEIR_OK;
}

// A transport may stop at its first frame. If that completes nothing, a caller might yield with more waiting.
[[gnu::noinline]] weir_status poll_once_more(Worker& worker, weir_completion* completions, size_t capacity,
                                             size_t& count) {
    if (!worker.links.has_work()) worker.rails.poll();
    return finish_poll(worker, completions, capacity, count);
}

[[gnu::noinline, gnu::flatten]] weir_status poll_behind_others(Worker& worker, weir_completion* completions,
                                                               size_t capacity, size_t& count) {
    if (worker.rails.poll() || capacity > 0) worker.pace.note_work();
    return finish_poll(worker, completions, capacity, count);
}

}  // namespace

// The general code enters the gate afresh, so it need not be left first.
weir_status weir_poll(weir_worker* handle, weir_completion* completions, size_t capacity, size_t* count) {
    auto* worker = reinterpret_cast<Worker*>(handle);
    if (!worker || !count || !completions || !worker->gate.try_enter() || worker->pace.is_look_due())
        [[unlikely]]
        return poll_in_general(handle, completions, capacity, count);
    worker->pace.count_poll();
    if (!worker->completions.empty()) return poll_behind_others(*worker, completions, capacity, *count);
    worker->completions.borrow(completions, capacity);
    if (worker->rails.poll()) [[likely]] {
        worker->pace.note_work();
        if (worker->completions.empty()) [[unlikely]]
            return poll_once_more(*worker, completions, capacity, *count);
    }
    if (worker->links.has_work() || !worker->completions.are_plain()) [[unlikely]]
        return finish_poll(*worker, completions, capacity, *count);
    *count = worker->completions.return_array();
    worker->gate.leave();
    return WEIR_OK;
}

weir_status weir_wait(weir_worker* handle, weir_completion* completions, size_t capacity, size_t* count,
                      int timeout_ms) {
    return entry([&] {
        Worker& worker = unwrap(handle);
        size_t& result = required(count, "count");
        if (capacity == 0) fail(WEIR_ERR_INVALID, "a wait needs room for at least one completion");
        if (worker.gate.is_interrupted()) return refuse_interruption();
        if (worker.sleep.wait(&required(completions, "completions"), capacity, result,
                              deadline_after(timeout_ms)))
            return WEIR_OK;
        return remember(WEIR_ERR_TIMEOUT, "nothing completed before the timeout");
    });
}

weir_status weir_wake(weir_worker* worker) {
    return entry([&] {
        // A child's descriptor of that number is no longer the bell.
        if (!unwrap(worker).context.is_inherited()) unwrap(worker).sleep.wake();
    });
}

weir_status weir_worker_descriptor(weir_worker* handle, int* descriptor) {
    return inspect(handle,
                   [&](Worker& worker) { required(descriptor, "descriptor") = worker.sleep.descriptor(); });
}

weir_status weir_arm(weir_worker* handle) {
    return entry([&] {
        Worker& worker = unwrap(handle);
        const Visit visit(worker.gate, worker.sleep, true);
        return worker.sleep.arm_for_application()
                   ? WEIR_OK
                   : remember(WEIR_AGAIN, "the worker has something to do; poll it first");
    });
}
