// A table of addresses, whichever type was asked for. An endpoint makes one its peer on first use, so an
// address that is never used costs its own 64 bytes and little more.
#pragma once

#include <deque>
#include <set>

#include "domain.hpp"

namespace weir::ofi {

[[gnu::cold]] int refuse_index(fi_addr_t index);

class AddressVector : public Member<AddressVector, fid_av> {
public:
    static int open(Domain& domain, fi_av_attr& attributes, fid_av*& vector, void* context);

    size_t size() const { return addresses_.size(); }

    // Null for an index that is not in use.
    const weir_address* find(fi_addr_t index) const {
        return index < size() && !vacant_.contains(index) ? &addresses_[index] : nullptr;
    }

    int insert(const void* addresses, size_t count, fi_addr_t* indices, int* errors);
    int remove(fi_addr_t index);

private:
    AddressVector(Domain& domain, void* context);
    int insert_one(const weir_address& address, fi_addr_t& index);

    std::deque<weir_address> addresses_;
    std::set<fi_addr_t> vacant_;
};

}  // namespace weir::ofi
