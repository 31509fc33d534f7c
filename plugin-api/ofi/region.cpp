#include "region.hpp"

#include <sys/random.h>

#include <cstring>

#include "endpoint.hpp"

namespace weir::ofi {
namespace {

constexpr uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;

uint64_t random_key() {
    uint64_t key = 0;
    if (getentropy(&key, sizeof key) != 0) fail_errno("drawing a region's key");
    return key;
}

int register_attributes(fid_t handle, const fi_mr_attr* attributes, uint64_t flags, fid_mr** region) {
    if (flags != 0) return refuse_flags(flags, "fi_mr_reg");
    if (!attributes || attributes->iov_count > 1 || attributes->offset != 0 ||
        attributes->auth_key_size != 0) {
        return refuse(FI_EINVAL, "a region has one segment, no offset and no authorization key");
    }
    Domain& domain = Domain::of(handle);
    const Domain::Guard guard(domain);
    return attempt([&] { return Region::open(domain, *attributes, *region); });
}

int register_vector(fid_t domain, const iovec* segments, size_t count, uint64_t access, uint64_t offset,
                    uint64_t key, uint64_t flags, fid_mr** region, void* context) {
    const fi_mr_attr attributes = {.mr_iov = segments,
                                   .iov_count = count,
                                   .access = access,
                                   .offset = offset,
                                   .requested_key = key,
                                   .context = context};
    return register_attributes(domain, &attributes, flags, region);
}

int register_buffer(fid_t domain, const void* buffer, size_t length, uint64_t access, uint64_t offset,
                    uint64_t key, uint64_t flags, fid_mr** region, void* context) {
    const iovec segment = {const_cast<void*>(buffer), length};
    return register_vector(domain, &segment, 1, access, offset, key, flags, region, context);
}

}  // namespace

fi_ops_mr registration_operations = {
    .size = sizeof registration_operations,
    .reg = register_buffer,
    .regv = register_vector,
    .regattr = register_attributes,
};

int map_raw_key(const struct fi_mr_map_raw& request) {
    if (request.flags != 0) return refuse_flags(request.flags, "a raw key");
    if (request.key_size != sizeof *request.key)
        return refuse(FI_EINVAL, "a raw key has 8 bytes, not {}", request.key_size);
    std::memcpy(request.key, request.raw_key, request.key_size);
    return 0;
}

int Region::open(Domain& domain, const fi_mr_attr& attributes, fid_mr*& region) {
    std::unique_ptr<Region> opened(new Region(domain, attributes));
    if (opened->access != 0) {
        if (const int error = opened->expose()) return error;
    }
    region = opened.release();
    return 0;
}

Region::Region(Domain& domain, const fi_mr_attr& attributes)
    : Member(domain, FI_CLASS_MR, attributes.context),
      memory(attributes.iov_count != 0 ? *attributes.mr_iov : iovec{}),
      access(attributes.access & remote_access) {
    key = domain.chooses_keys() ? random_key() : attributes.requested_key;
}

int Region::expose() {
    if (key == FI_KEY_NOTAVAIL) return refuse(FI_EKEYREJECTED, "FI_KEY_NOTAVAIL cannot be a region's key");
    listed_ = domain().regions.emplace(key, this).second;
    if (!listed_) return refuse(FI_ENOKEY, "the key {:#x} is in use by another region", key);
    for (Endpoint& endpoint : domain().endpoints) {
        if (const int error = endpoint.expose(*this)) return error;
    }
    return 0;
}

int Region::control(int command, void* value) const {
    if (command != FI_GET_RAW_MR) return refuse_command(command);
    const auto& request = *static_cast<struct fi_mr_raw_attr*>(value);
    if (request.flags != 0) return refuse_flags(request.flags, "a raw key");
    if (std::exchange(*request.key_size, sizeof key) < sizeof key) return -FI_ETOOSMALL;
    std::memcpy(request.raw_key, &key, sizeof key);
    *request.base_addr = domain().uses_virtual_addresses() ? reinterpret_cast<uintptr_t>(memory.iov_base) : 0;
    return 0;
}

Region::~Region() {
    if (!listed_) return;
    for (Endpoint& endpoint : domain().endpoints) endpoint.withdraw(*this);
    domain().regions.erase(key);
}

}  // namespace weir::ofi
