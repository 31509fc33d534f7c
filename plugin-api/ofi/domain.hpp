// A domain: the unit of locking, and the home of memory regions.
#pragma once

#include <rdma/fi_domain.h>

#include <memory>
#include <unordered_map>

#include "abi.hpp"
#include "provider.hpp"
#include "support/list.hpp"

namespace weir::ofi {

class Endpoint;
class Region;
class Waitable;

class Domain : public Object<Domain, fid_domain> {
public:
    // Held through each call on one of the domain's objects.
    class Guard {
    public:
        explicit Guard(Domain& domain) : domain_(domain) { domain_.lock(); }
        Guard(const Guard&) = delete;
        [[gnu::always_inline]] ~Guard() {
            if (!domain_.watched.empty()) [[unlikely]]
                domain_.tend_sleepers();
            domain_.unlock();
        }

    private:
        Domain& domain_;
    };

    static int open(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context);

    static auto guard() { return lock_process(); }
    static int bind(fid_t queue, uint64_t flags);
    static int control(int command, void* value);

    // These do nothing under FI_THREAD_DOMAIN.
    void lock() {
        if (shared_) lock_.lock();
    }
    void unlock() {
        if (shared_) lock_.unlock();
    }

    // A Guard would do nothing.
    bool needs_no_guard() const { return !shared_ && watched.empty(); }

    // A call may have taken the event that a sleeper waits for, or disarmed its worker.
    void tend_sleepers();

    weir_context* context() const { return context_.get(); }
    bool uses_virtual_addresses() const { return mode_ == basic_mode || (mode_ & FI_MR_VIRT_ADDR); }
    bool chooses_keys() const { return mode_ == basic_mode || (mode_ & FI_MR_PROV_KEY); }

    const fi_av_type address_type;
    const bool progresses_alone;  // FI_PROGRESS_AUTO
    List<Waitable> watched;       // those on which somebody may be asleep
    List<Endpoint> endpoints;
    std::unordered_map<uint64_t, Region*> regions;  // those open to peers, by key

private:
    Domain(Fabric& fabric, const fi_domain_attr& attributes, std::shared_ptr<weir_context> shared,
           void* context);

    Fabric::Use fabric_;
    const bool shared_;
    const int mode_;
    Lock lock_;
    const std::shared_ptr<weir_context> context_;
};

[[gnu::cold]] int refuse_inherited_domain();

// The base of the objects that belong to a domain.
template <typename Self, typename Handle>
class Member : public Object<Self, Handle> {
public:
    Domain& domain() const { return *domain_; }
    Domain::Guard guard() const { return Domain::Guard(*domain_); }

    // Runs an entry point's body under the guard.
    template <typename Body>
    static auto enter(Handle* handle, Body&& body) {
        Self& self = Member::of(handle);
        const auto held = self.guard();
        return attempt([&] { return body(self); });
    }

protected:
    Member(Domain& domain, size_t kind, void* context)
        : Object<Self, Handle>(kind, context), domain_(domain) {}

private:
    Domain::Use domain_;
};

}  // namespace weir::ofi
