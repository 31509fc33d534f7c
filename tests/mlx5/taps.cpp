// Two taps on the way into libmlx5, each of which passes its call on.
#include <dlfcn.h>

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

std::atomic<decltype(ibv_context_ops::poll_cq)> provider_poll;
std::atomic<decltype(ibv_qp_ex::wr_complete)> provider_complete;

// So that a test does not wait for the adapter's thread to get a processor.
int poll_after_adapter(ibv_cq* cq, int room, ibv_wc* completions) {
    mlx5_rig::Machine::instance().run_adapter();
    return provider_poll.load()(cq, room, completions);
}

int count_and_complete(ibv_qp_ex* qp) {
    ++mlx5_rig::Machine::instance().wr_batches;
    return provider_complete.load()(qp);
}

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* context = real(ibv_open_device, "ibv_open_device")(device);
    if (context && is_mlx5(*context)) provider_poll = std::exchange(context->ops.poll_cq, poll_after_adapter);
    return context;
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
