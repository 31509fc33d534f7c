#include "object.hpp"

#include "host.hpp"

namespace weir::ofi {

int error_code(weir_status status) {
    switch (status) {
        case WEIR_OK: return 0;
        case WEIR_AGAIN: return -FI_EAGAIN;
        case WEIR_ERR_INVALID: return -FI_EINVAL;
        case WEIR_ERR_NO_MEMORY: return -FI_ENOMEM;
        case WEIR_ERR_LIMIT: return -FI_ENOSPC;
        case WEIR_ERR_UNSUPPORTED: return -FI_EOPNOTSUPP;
        case WEIR_ERR_SYSTEM: return -FI_EIO;
        case WEIR_ERR_UNREACHABLE: return -FI_EHOSTUNREACH;
        case WEIR_ERR_PEER_LOST: return -FI_ECONNRESET;
        case WEIR_ERR_PEER_CLOSED: return -FI_ESHUTDOWN;
        case WEIR_ERR_PROTOCOL: return -FI_EREMOTEIO;
        case WEIR_ERR_ACCESS: return -FI_EACCES;
        case WEIR_ERR_TRUNCATED: return -FI_ETRUNC;
        case WEIR_ERR_CANCELED: return -FI_ECANCELED;
        case WEIR_ERR_TIMEOUT: return -FI_ETIMEDOUT;
        case WEIR_ERR_NOT_FOUND: return -FI_ENOMSG;
        default: return -FI_EOTHER;
    }
}

int complain(weir_status status) {
    say_cause(weir_last_error());
    return error_code(status);
}

int complain_of_exception() noexcept {
    weir_reason reason;
    const weir_status status = explain_exception(reason);
    say_cause(reason.text);
    return error_code(status);
}

// An MPI library tries features in turn, and does without those that are missing.
int refuse_with(int code, fmt::string_view format, fmt::format_args arguments) noexcept {
    return attempt([&] {
        fmt::memory_buffer cause;  // on the stack, since a signal may have interrupted malloc()
        fmt::vformat_to(fmt::appender(cause), format, arguments);
        if (code == FI_ENOSYS && is_mpi_process()) {
            log(FI_LOG_INFO, fmt::to_string(cause));
        } else {
            say_cause({cause.data(), cause.size()}, "; see fi_weir(7)");
        }
        return -code;
    });
}

int refuse_flags(uint64_t flags, const char* call) {
    return refuse(FI_EBADFLAGS, "{} does not take the flags {:#x}", call, flags);
}

int refuse_command(int command) {
    return refuse(FI_ENOSYS, "this kind of object does not take the command {} of fi_control", command);
}

}  // namespace weir::ofi
