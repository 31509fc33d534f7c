#include "object.hpp"

#include <cstdio>

#include "support/error.hpp"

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
    std::fprintf(stderr, "weir: %s\n", weir_last_error());
    return error_code(status);
}

int complain_of_exception() noexcept {
    weir_reason reason;
    const weir_status status = explain_exception(reason);
    std::fprintf(stderr, "weir: %s\n", reason.text);
    return error_code(status);
}

}  // namespace weir::ofi
