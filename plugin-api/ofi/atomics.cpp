// Atomics, on one value at a time.
#include "endpoint.hpp"
#include "info.hpp"

namespace weir::ofi {
namespace {

// libfabric's three families of calls, by their flags in fi_query_atomic.
constexpr uint64_t plain = 0, fetching = FI_FETCH_ATOMIC, comparing = FI_COMPARE_ATOMIC;

// Newer callers pass values that these headers' enumerations lack, so both take plain numbers.
std::optional<weir_type> translate_type(int type) {
    switch (type) {
        case FI_INT32: return WEIR_INT32;
        case FI_UINT32: return WEIR_UINT32;
        case FI_INT64: return WEIR_INT64;
        case FI_UINT64: return WEIR_UINT64;
        case FI_FLOAT: return WEIR_FLOAT;
        case FI_DOUBLE: return WEIR_DOUBLE;
        default: return {};
    }
}

std::optional<weir_atomic_op> translate_operation(int operation) {
    switch (operation) {
        case FI_SUM: return WEIR_ATOMIC_ADD;
        case FI_MIN: return WEIR_ATOMIC_MIN;
        case FI_MAX: return WEIR_ATOMIC_MAX;
        case FI_BAND: return WEIR_ATOMIC_AND;
        case FI_BOR: return WEIR_ATOMIC_OR;
        case FI_BXOR: return WEIR_ATOMIC_XOR;
        case FI_LAND: return WEIR_ATOMIC_LOGICAL_AND;
        case FI_LOR: return WEIR_ATOMIC_LOGICAL_OR;
        case FI_LXOR: return WEIR_ATOMIC_LOGICAL_XOR;
        case FI_ATOMIC_WRITE: return WEIR_ATOMIC_SWAP;
        case FI_CSWAP: return WEIR_ATOMIC_COMPARE_SWAP;
        case FI_ATOMIC_READ: return WEIR_ATOMIC_LOAD;
        default: return {};
    }
}

std::optional<weir_atomic_args> translate(uint64_t family, fi_datatype type, fi_op operation) {
    const auto our_type = translate_type(type);
    const auto our_operation = translate_operation(operation);
    if (!our_type || !our_operation) return {};
    if ((operation == FI_CSWAP) != (family == comparing)) return {};
    if (operation == FI_ATOMIC_READ && family != fetching) return {};
    const bool bitwise = operation == FI_BAND || operation == FI_BOR || operation == FI_BXOR;
    if (bitwise && (type == FI_FLOAT || type == FI_DOUBLE)) return {};
    return weir_atomic_args{.size = sizeof(weir_atomic_args), .op = *our_operation, .type = *our_type};
}

template <uint64_t family>
int check_valid(fid_ep*, fi_datatype type, fi_op operation, size_t* count) {
    if (!translate(family, type, operation)) return -FI_EOPNOTSUPP;
    *count = 1;
    return 0;
}

struct Target {
    fi_addr_t peer;
    uint64_t offset;
    uint64_t key;
};

// Each is null unless the caller gave exactly one value.
struct Values {
    const void* operand;
    const void* compare;
    void* fetched;
};

void* only(const void* values, size_t count) { return count == 1 ? const_cast<void*>(values) : nullptr; }
void* only(const fi_ioc* vector, size_t count) {
    return count == 1 ? only(vector->addr, vector->count) : nullptr;
}

template <uint64_t family>
ssize_t apply(fid_ep* endpoint, Target target, fi_datatype type, fi_op operation, Values values,
              void* context, uint64_t flags) {
    auto arguments = translate(family, type, operation);
    if (!arguments) {
        return refuse(FI_EOPNOTSUPP,
                      "this call has no atomic operation {} on type {}; ask fi_query_atomic first",
                      static_cast<int>(operation), static_cast<int>(type));
    }
    if ((!values.operand && operation != FI_ATOMIC_READ) || (!values.fetched && family != plain) ||
        (!values.compare && family == comparing)) {
        return refuse(FI_EMSGSIZE, "an atomic takes exactly one value in each of its buffers");
    }
    arguments->operand = values.operand;
    arguments->compare = values.compare;
    arguments->fetched = values.fetched;
    return Endpoint::enter(endpoint, [&](Endpoint& self) {
        weir_peer peer = 0;
        if (const int error = self.find_destination(target.peer, peer)) return error;
        // Operands are always copied, so FI_INJECT asks for nothing more.
        const weir_options options =
            self.transmit_options(FI_ATOMIC | (family == plain ? FI_WRITE : FI_READ), flags & ~FI_INJECT);
        return self.post_one_sided(options, [&](const weir_options* labelled) {
            weir_options anywhere = *labelled;
            anywhere.flags |= WEIR_UNALIGNED;  // libfabric asks for no alignment
            return weir_atomic(self.worker(), peer, target.key, target.offset, &*arguments, context,
                               &anywhere);
        });
    });
}

template <uint64_t family>
ssize_t apply_message(fid_ep* endpoint, const fi_msg_atomic& message, const void* compare, void* fetched,
                      uint64_t flags) {
    if (const uint64_t odd = flags & ~(transmit_flags | FI_MORE)) return refuse_flags(odd, "an atomic");
    if (message.rma_iov_count != 1 || message.rma_iov->count == 0)
        return refuse(FI_EINVAL, "an atomic has one remote segment, of one value");
    const void* operand = message.op == FI_ATOMIC_READ ? nullptr : only(message.msg_iov, message.iov_count);
    return apply<family>(endpoint, {message.addr, message.rma_iov->addr, message.rma_iov->key},
                         message.datatype, message.op, {operand, compare, fetched}, message.context, flags);
}

}  // namespace

int query_atomic(fid_domain*, fi_datatype type, fi_op operation, fi_atomic_attr* attributes, uint64_t flags) {
    if (flags & FI_TAGGED) return -FI_EOPNOTSUPP;
    if (flags != plain && flags != fetching && flags != comparing)
        return refuse_flags(flags, "fi_query_atomic");
    if (!translate(flags, type, operation)) return -FI_EOPNOTSUPP;
    const bool narrow = type == FI_INT32 || type == FI_UINT32 || type == FI_FLOAT;
    if (attributes) *attributes = {.count = 1, .size = narrow ? sizeof(uint32_t) : sizeof(uint64_t)};
    return 0;
}

// clang-format off
fi_ops_atomic atomic_operations = {
    .size = sizeof atomic_operations,
    .write = [](fid_ep* ep, const void* operand, size_t count, void*, fi_addr_t to, uint64_t offset,
                uint64_t key, fi_datatype type, fi_op op, void* context) {
        return apply<plain>(ep, {to, offset, key}, type, op, {only(operand, count)}, context, usual(ep));
    },
    .writev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, fi_addr_t to, uint64_t offset,
                 uint64_t key, fi_datatype type, fi_op op, void* context) {
        return apply<plain>(ep, {to, offset, key}, type, op, {only(operands, count)}, context, usual(ep));
    },
    .writemsg = [](fid_ep* ep, const fi_msg_atomic* message, uint64_t flags) {
        return apply_message<plain>(ep, *message, nullptr, nullptr, flags);
    },
    .inject = [](fid_ep* ep, const void* operand, size_t count, fi_addr_t to, uint64_t offset, uint64_t key,
                 fi_datatype type, fi_op op) {
        return apply<plain>(ep, {to, offset, key}, type, op, {only(operand, count)}, nullptr, unreported);
    },
    .readwrite = [](fid_ep* ep, const void* operand, size_t count, void*, void* result, void*, fi_addr_t to,
                    uint64_t offset, uint64_t key, fi_datatype type, fi_op op, void* context) {
        const Values values = {operand, nullptr, only(result, count)};
        return apply<fetching>(ep, {to, offset, key}, type, op, values, context, usual(ep));
    },
    .readwritev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, fi_ioc* results, void**,
                     size_t result_count, fi_addr_t to, uint64_t offset, uint64_t key, fi_datatype type,
                     fi_op op, void* context) {
        const Values values = {op == FI_ATOMIC_READ ? nullptr : only(operands, count), nullptr,
                               only(results, result_count)};
        return apply<fetching>(ep, {to, offset, key}, type, op, values, context, usual(ep));
    },
    .readwritemsg = [](fid_ep* ep, const fi_msg_atomic* message, fi_ioc* results, void**, size_t result_count,
                       uint64_t flags) {
        return apply_message<fetching>(ep, *message, nullptr, only(results, result_count), flags);
    },
    .compwrite = [](fid_ep* ep, const void* operand, size_t count, void*, const void* compare, void*,
                    void* result, void*, fi_addr_t to, uint64_t offset, uint64_t key, fi_datatype type,
                    fi_op op, void* context) {
        const Values values = {only(operand, count), compare, result};
        return apply<comparing>(ep, {to, offset, key}, type, op, values, context, usual(ep));
    },
    .compwritev = [](fid_ep* ep, const fi_ioc* operands, void**, size_t count, const fi_ioc* compares, void**,
                     size_t compare_count, fi_ioc* results, void**, size_t result_count, fi_addr_t to,
                     uint64_t offset, uint64_t key, fi_datatype type, fi_op op, void* context) {
        const Values values = {only(operands, count), only(compares, compare_count),
                               only(results, result_count)};
        return apply<comparing>(ep, {to, offset, key}, type, op, values, context, usual(ep));
    },
    .compwritemsg = [](fid_ep* ep, const fi_msg_atomic* message, const fi_ioc* compares, void**,
                       size_t compare_count, fi_ioc* results, void**, size_t result_count, uint64_t flags) {
        return apply_message<comparing>(ep, *message, only(compares, compare_count),
                                        only(results, result_count), flags);
    },
    .writevalid = check_valid<plain>,
    .readwritevalid = check_valid<fetching>,
    .compwritevalid = check_valid<comparing>,
};
// clang-format on

}  // namespace weir::ofi
