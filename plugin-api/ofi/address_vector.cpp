#include "address_vector.hpp"

#include <algorithm>
#include <cstdio>

#include "endpoint.hpp"
#include "names.hpp"

namespace weir::ofi {
namespace {

int insert(fid_av* vector, const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags,
           void* context) {
    if (const uint64_t odd = flags & ~(FI_MORE | FI_SYNC_ERR)) return refuse_flags(odd, "fi_av_insert");
    if (!addresses && count != 0) return refuse(FI_EINVAL, "fi_av_insert was given no addresses");
    int* errors = flags & FI_SYNC_ERR ? static_cast<int*>(context) : nullptr;
    return AddressVector::enter(
        vector, [&](AddressVector& self) { return self.insert(addresses, count, indices, errors); });
}

int insert_service(fid_av* vector, const char* node, const char* service, fi_addr_t* index, uint64_t flags,
                   void* context) {
    return attempt([&] {
        const weir_address address = resolve(node, service, 0);
        return insert(vector, &address, 1, index, flags, context);
    });
}

int remove(fid_av* vector, fi_addr_t* indices, size_t count, uint64_t flags) {
    if (flags != 0) return refuse_flags(flags, "fi_av_remove");
    return AddressVector::enter(vector, [&](AddressVector& self) {
        int result = 0;
        for (size_t i = 0; i < count; ++i) result = std::min(result, self.remove(indices[i]));
        return result;
    });
}

int look_up(fid_av* vector, fi_addr_t index, void* buffer, size_t* length) {
    return AddressVector::enter(vector, [&](const AddressVector& self) {
        const weir_address* address = self.find(index);
        if (!address) return refuse_index(index);
        copy_address(*address, buffer, *length);
        return 0;
    });
}

const char* to_text(fid_av*, const void* address, char* buffer, size_t* length) {
    char text[WEIR_ADDRESS_TEXT_SIZE];
    const auto& ours = *static_cast<const weir_address*>(address);
    const char* shown = weir_address_to_text(&ours, text, sizeof text) == WEIR_OK ? text : name_in(ours);
    *length = std::snprintf(buffer, *length, "%s", shown ? shown : "(not a weir address)") + 1;
    return buffer;
}

fi_ops_av vector_operations = {
    .size = sizeof vector_operations,
    .insert = insert,
    .insertsvc = insert_service,
    .insertsym = unsupported<"fi_av_insertsym">,
    .remove = remove,
    .lookup = look_up,
    .straddr = to_text,
    .av_set = unsupported<"fi_av_set">,
};

}  // namespace

int refuse_index(fi_addr_t index) {
    return refuse(FI_EINVAL, "the address vector has nothing at {}; use what fi_av_insert gave",
                  static_cast<int64_t>(index));
}

int AddressVector::open(Domain& domain, fi_av_attr& attributes, fid_av*& vector, void* context) {
    if (attributes.name || (attributes.flags & ~FI_SYMMETRIC))
        return refuse(FI_ENOSYS, "an address vector has no name, and no flag but FI_SYMMETRIC");
    if (attributes.type > FI_AV_TABLE || attributes.rx_ctx_bits < 0)
        return refuse(FI_EINVAL, "an address vector's type or rx_ctx_bits is out of range");
    if (attributes.type == FI_AV_UNSPEC) {
        attributes.type = domain.address_type == FI_AV_MAP ? FI_AV_MAP : FI_AV_TABLE;
    }
    vector = new AddressVector(domain, context);
    return 0;
}

AddressVector::AddressVector(Domain& domain, void* context) : Member(domain, FI_CLASS_AV, context) {
    ops = &vector_operations;
}

int AddressVector::insert(const void* addresses, size_t count, fi_addr_t* indices, int* errors) {
    int inserted = 0;
    for (size_t i = 0; i < count; ++i) {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        const int error = insert_one(static_cast<const weir_address*>(addresses)[i], index);
        if (indices) indices[i] = index;
        if (errors) errors[i] = -error;
        inserted += error == 0;
    }
    return inserted;
}

int AddressVector::insert_one(const weir_address& address, fi_addr_t& index) {
    char text[WEIR_ADDRESS_TEXT_SIZE];  // only a sound address has a text form
    if (!name_in(address)) {
        if (const int error = checked(weir_address_to_text(&address, text, sizeof text))) return error;
    }
    if (vacant_.empty()) {
        index = size();
        addresses_.push_back(address);
    } else {
        index = vacant_.extract(vacant_.begin()).value();
        addresses_[index] = address;
    }
    for (Endpoint& endpoint : domain().endpoints) {
        if (!endpoint.uses(*this)) continue;
        if (const int error = endpoint.learn(index)) {
            remove(std::exchange(index, FI_ADDR_NOTAVAIL));
            return error;
        }
    }
    return 0;
}

int AddressVector::remove(fi_addr_t index) {
    if (!find(index)) return refuse_index(index);
    vacant_.insert(index);
    for (Endpoint& endpoint : domain().endpoints) {
        if (endpoint.uses(*this)) endpoint.forget(index);
    }
    return 0;
}

}  // namespace weir::ofi
