// Polling and waiting.
#include "lib/api/boundary.hpp"

using namespace weir;

[[gnu::flatten]] weir_status weir_poll(weir_worker* handle, weir_completion* completions, size_t capacity,
                                       size_t* count) {
    return entry([&] {
        Worker& worker = unwrap(handle);
        size_t& result = required(count, "count");
        if (capacity > 0) required(completions, "completions");
        bool may_rest = false;
        {
            const Visit visit(worker);
            if (visit.is_locked()) worker.sleep.on_poll();
            result = worker.poll(completions, capacity);
            may_rest = worker.pace.may_rest();
        }
        if (may_rest) [[unlikely]]
            Pace::rest();
    });
}

weir_status weir_wait(weir_worker* handle, weir_completion* completions, size_t capacity, size_t* count,
                      int timeout_ms) {
    return entry([&] {
        Worker& worker = unwrap(handle);
        size_t& result = required(count, "count");
        if (capacity == 0) fail(WEIR_ERR_INVALID, "a wait needs room for at least one completion");
        if (worker.sleep.wait(&required(completions, "completions"), capacity, result,
                              deadline_after(timeout_ms)))
            return WEIR_OK;
        return remember(WEIR_ERR_TIMEOUT, "nothing completed before the timeout");
    });
}

weir_status weir_wake(weir_worker* worker) {
    return entry([&] { unwrap(worker).sleep.wake(); });
}

weir_status weir_worker_descriptor(weir_worker* handle, int* descriptor) {
    return inspect(handle,
                   [&](Worker& worker) { required(descriptor, "descriptor") = worker.sleep.descriptor(); });
}

weir_status weir_arm(weir_worker* handle) {
    return entry([&] {
        Worker& worker = unwrap(handle);
        const Visit visit(worker, true);
        return worker.sleep.arm_for_application()
                   ? WEIR_OK
                   : remember(WEIR_AGAIN, "the worker has something to do; poll it first");
    });
}
