// Two taps, each of which passes its call on.
#include <dlfcn.h>

#include <weir/weir.h>
#include <string_view>
#include <utility>

#include "tests/mlx5/machine.hpp"

namespace {

template <typename Function>
Function* real(Function* /*type*/, const char* name) {
    // libibverbs is loaded by a transport, and so is beyond RTLD_NEXT.
    static void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
    return reinterpret_cast<Function*>(dlsym(library, name));
}

bool is_mlx5(const ibv_context& context) {
    return std::string_view(context.device->name).starts_with("mlx5");
}

std::atomic<decltype(ibv_qp_ex::wr_complete)> provider_complete;

// So that a test does not wait for the adapter's thread to get a processor. Callgrind is told to skip this.
[[gnu::noinline]] weir_status poll_after_adapter(weir_worker* worker, weir_completion* completions,
                                                 size_t room, size_t* count) {
    static const auto poll = reinterpret_cast<decltype(&weir_poll)>(dlsym(RTLD_NEXT, "weir_poll"));
    mlx5_rig::Machine::instance().run_adapter();
    return poll(worker, completions, room, count);
}

int count_and_complete(ibv_qp_ex* qp) {
    ++mlx5_rig::Machine::instance().wr_batches;
    return provider_complete.load()(qp);
}

}  // namespace

weir_status weir_poll(weir_worker* worker, weir_completion* completions, size_t capacity, size_t* count) {
    return poll_after_adapter(worker, completions, capacity, count);
}

// libmlx5 puts its own function back at each change of state, so the tap goes on after it.
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    const int error = real(ibv_modify_qp, "ibv_modify_qp")(qp, attributes, mask);
    if (!is_mlx5(*qp->context)) return error;  // bnxt_re's queue pairs are too short for the next call
    ibv_qp_ex* extended = real(ibv_qp_to_qp_ex, "ibv_qp_to_qp_ex")(qp);
    if (extended && qp->state == IBV_QPS_RTS && extended->wr_complete != count_and_complete)
        provider_complete = std::exchange(extended->wr_complete, count_and_complete);
    return error;
}
