// Protection domains, memory regions, address handles and XRC domains.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace model {
namespace {

const Domain* domain_of_file(int node, const struct stat& file) {
    const Domain* found = nullptr;
    pool<Domain>().for_each([&](const Domain& domain) {
        if (domain.node == node && domain.file_system == file.st_dev && domain.inode == file.st_ino)
            found = &domain;
    });
    return found;
}

// Faults the pages in as pinning would, which fails for the same addresses and rights.
bool populate(uintptr_t address, size_t length, bool writable) {
    const uintptr_t start = address & ~static_cast<uintptr_t>(getpagesize() - 1);
    const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    return madvise(reinterpret_cast<void*>(start), address + length - start, advice) == 0;
}

}  // namespace

ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) {
    return create(__func__, [&] {
        Context& device = device_of(context);
        require(settings_of(device.node).xrc, EOPNOTSUPP, "the device has no XRC");
        require(attr->comp_mask == (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS), EINVAL,
                "bad comp_mask");
        struct stat file {};
        require(attr->fd == -1 || fstat(attr->fd, &file) == 0, EBADF, "bad descriptor");
        bury_the_dead();
        const Domain* domain = attr->fd == -1 ? nullptr : domain_of_file(device.node, file);
        require(domain || (attr->oflags & O_CREAT), EAGAIN, "the file has no domain");
        require(!domain || !(attr->oflags & O_EXCL), EINVAL, "the file has a domain already");
        if (!domain)
            domain = &add(Domain{.node = device.node, .file_system = file.st_dev, .inode = file.st_ino});
        ++edit(domain->holders);

        auto xrcd = std::make_unique<XrcDomain>();
        xrcd->context = context;
        xrcd->shared = ref(*domain);
        xrcd->open(device, {.kind = Claim::xrcd, .object = xrcd->shared.index, .gauge = &Counts::xrcds});
        // The kernel holds the inode, so that no new file can take its number. A mapping does the same.
        xrcd->inode_pin = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, attr->fd, 0);
        return xrcd;
    });
}

int close_xrcd(ibv_xrcd* public_xrcd) {
    return call(__func__, [&] {
        auto& xrcd = as<XrcDomain>(public_xrcd);
        xrcd.close();
        if (xrcd.inode_pin != MAP_FAILED) munmap(xrcd.inode_pin, 1);
        delete &xrcd;
    });
}

}  // namespace model

using namespace model;

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return create(__func__, [&] {
        auto pd = std::make_unique<ProtectionDomain>();
        pd->context = context;
        pd->open(device_of(context), {.gauge = &Counts::pds});
        return pd;
    });
}

int ibv_dealloc_pd(ibv_pd* pd) {
    return call(__func__, [&] {
        as<ProtectionDomain>(pd).close();
        delete static_cast<ProtectionDomain*>(pd);
    });
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* public_pd, void* memory, size_t length, uint64_t iova, unsigned int access) {
    const auto address = reinterpret_cast<uintptr_t>(memory);
    const bool writable = access & IBV_ACCESS_LOCAL_WRITE;
    // The pages are touched without the lock, which could be held for long, but only if they fit the limit.
    MemoryRegion* mr = create(__func__, [&] {
        auto& pd = as<ProtectionDomain>(public_pd);
        require(!(access & IBV_ACCESS_ON_DEMAND), EOPNOTSUPP, "the device has no on-demand paging");
        require(writable || !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)), EINVAL,
                "remote write and atomic access need local write access");
        require(length != 0 && address + length > address, EINVAL, "the length is out of range");
        require(fabric->nodes[pd.node].counts.mrs.now < settings_of(pd.node).max_mr, ENOMEM,
                "max_mr is reached");
        require(!strikes(pd.node, settings.fail_reg_mr), ENOMEM, "injected fault");

        const Region& region =
            add(Region{.pd = pd.claim, .access = access, .address = address, .iova = iova, .length = length});
        const uint32_t key = edit(region.key) = ref(region).index << 8 | (region.serial >> 1 & 0xff);
        auto made = std::make_unique<MemoryRegion>();
        made->open(*pd.device, {.kind = Claim::mr,
                                .object = ref(region).index,
                                .gauge = &Counts::mrs,
                                .pinned_bytes = whole_pages(address % 4096 + length)});
        static_cast<ibv_mr&>(*made) = {pd.context, &pd, memory, length, 0, key, key};
        ++pd.users;
        tally(pd.node, &Counts::registrations);
        return made;
    });
    if (!mr || populate(address, length, writable)) return mr;
    ibv_dereg_mr(mr);
    errno = EFAULT;
    return nullptr;
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* memory, size_t length, uint64_t iova, int access) {
    return ibv_reg_mr_iova2(pd, memory, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* memory, size_t length, int access) {
    return ibv_reg_mr_iova2(pd, memory, length, reinterpret_cast<uintptr_t>(memory), access);
}

int ibv_dereg_mr(ibv_mr* mr) {
    return call(__func__, [&] {
        as<MemoryRegion>(mr).close();
        --as<ProtectionDomain>(mr->pd).users;
        delete static_cast<MemoryRegion*>(mr);
    });
}

ibv_ah* ibv_create_ah(ibv_pd* public_pd, ibv_ah_attr* attr) {
    return create(__func__, [&] {
        auto& pd = as<ProtectionDomain>(public_pd);
        require(fabric->nodes[pd.node].counts.ahs.now < settings_of(pd.node).max_ah, ENOMEM,
                "max_ah is reached");
        require(!strikes(pd.node, settings.fail_create_ah), ENOMEM, "injected fault");
        auto ah = std::make_unique<AddressHandle>();
        static_cast<ibv_ah&>(*ah) = {pd.context, &pd};
        ah->path = resolve(pd.node, *attr);
        ah->open(*pd.device, {.gauge = &Counts::ahs});
        ++pd.users;
        return ah;
    });
}

int ibv_destroy_ah(ibv_ah* ah) {
    return call(__func__, [&] {
        as<AddressHandle>(ah).close();
        --as<ProtectionDomain>(ah->pd).users;
        delete static_cast<AddressHandle*>(ah);
    });
}
