// The parts of libfabric's ABI that some of its headers lack or deprecate. One binary serves every version,
// whichever it was built with.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <cstring>

namespace weir::ofi {

inline constexpr uint32_t provider_specific = 1U << 31;                 // FI_PROV_SPECIFIC
inline constexpr uint64_t tagged_directed_receive = uint64_t{1} << 45;  // FI_TAGGED_DIRECTED_RECV
inline constexpr int basic_mode = 1, scalable_mode = 2;                 // FI_MR_BASIC, FI_MR_SCALABLE

// What fi_domain_attr has gained since 1.17.
struct DomainTail {
    static constexpr size_t offset = offsetof(fi_domain_attr, tclass) + sizeof(size_t);

    // Only the fields that a caller of this API version is sure to have.
    static DomainTail of(const fi_domain_attr* attributes, uint32_t version) {
        DomainTail tail{};
        if (!attributes || version < FI_VERSION(1, 20)) return tail;
        const size_t length =
            offsetof(DomainTail, max_group_id) + (version < FI_VERSION(2, 0) ? 0 : sizeof(uint32_t));
        std::memcpy(&tail, reinterpret_cast<const std::byte*>(attributes) + offset, length);
        return tail;
    }

    void append_to(fi_domain_attr* attributes) const {
        std::memcpy(reinterpret_cast<std::byte*>(attributes) + offset, this, sizeof *this);
    }

    size_t max_ep_auth_key;
    uint32_t max_group_id;
    uint64_t max_cntr_value;
    uint64_t max_err_cntr_value;
};

#if FI_MAJOR_VERSION >= 2
static_assert(tagged_directed_receive == FI_TAGGED_DIRECTED_RECV);
static_assert(DomainTail::offset + offsetof(DomainTail, max_group_id) ==
              offsetof(fi_domain_attr, max_group_id));
#endif

}  // namespace weir::ofi
