// The adapter's reach into memory: key checks, and copies within or between processes.
#include <algorithm>
#include <cstring>

#include "responder.hpp"

namespace model {

void Buffers::append(const void* address, size_t length) {
    if (length != 0) parts_[count_++] = {const_cast<void*>(address), length};
    length_ += length;
}

bool Buffers::append(Ref<Claim> pd, const ibv_sge& sge, uint32_t access) {
    if (sge.length == 0) return true;
    const Region* region = pool<Region>().at(sge.lkey >> 8);
    if (!region || region->key != sge.lkey || region->pd != pd || (access & ~region->access)) return false;
    const uint64_t offset = sge.addr - region->iova;
    if (offset > region->length || sge.length > region->length - offset) return false;
    pid_ = pd->owner == self ? 0 : pd->owner->pid;
    append(reinterpret_cast<void*>(region->address + offset), sge.length);
    return true;
}

void Buffers::append(const Buffers& local) {
    for (size_t part = 0; part < local.count_; ++part)
        append(local.parts_[part].iov_base, local.parts_[part].iov_len);
}

bool Buffers::copy_from(const Buffers& source) const {
    const uint64_t length = std::min(length_, source.length_);
    if (pid_ == source.pid_) {
        const iovec *next_to = parts_, *next_from = source.parts_;
        iovec to{}, from{};
        for (uint64_t left = length; left != 0;) {
            if (to.iov_len == 0) to = *next_to++;
            if (from.iov_len == 0) from = *next_from++;
            const size_t step = std::min(to.iov_len, from.iov_len);
            memmove(to.iov_base, from.iov_base, step);
            to = {static_cast<char*>(to.iov_base) + step, to.iov_len - step};
            from = {static_cast<char*>(from.iov_base) + step, from.iov_len - step};
            left -= step;
        }
        return true;
    }
    const ssize_t copied =
        pid_ != 0 ? process_vm_writev(pid_, source.parts_, source.count_, parts_, count_, 0)
                  : process_vm_readv(source.pid_, parts_, count_, source.parts_, source.count_, 0);
    if (copied == static_cast<ssize_t>(length)) return true;
    const int error = copied < 0 ? errno : EFAULT;
    if (error != ESRCH)
        complain("cannot reach registered memory of process %d: %s", pid_ | source.pid_, strerror(error));
    return error == EFAULT;  // an adapter would have used the old pages, and reported success
}

}  // namespace model
