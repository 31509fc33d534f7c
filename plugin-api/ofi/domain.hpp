// A domain: the unit of locking, and the home of memory regions.
#pragma once

#include <rdma/fi_domain.h>

#include <mutex>
#include <unordered_map>

#include "provider.hpp"
#include "support/list.hpp"

namespace weir::ofi {

class Endpoint;
class Region;
class Waitable;

class Domain : public Object<Domain, fid_domain>, public Hook<> {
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

    // Stops weir's threads before the provider is unloaded, whatever the application left open.
    static void abandon_all();

    ~Domain();
    static auto guard() { return lock_process(); }
    static int bind(fid_t queue, uint64_t flags);
    static int control(int command, void* value);

    // These do nothing under FI_THREAD_DOMAIN.
    void lock() {
        if (shared_) mutex_.lock();
    }
    void unlock() {
        if (shared_) mutex_.unlock();
    }

    // A Guard would do nothing.
    bool needs_no_guard() const { return !shared_ && watched.empty(); }

    // A call may have taken the event that a sleeper waits for, or disarmed its worker.
    void tend_sleepers();

    static weir_context* context();
    bool uses_virtual_addresses() const { return mode_ == FI_MR_BASIC || (mode_ & FI_MR_VIRT_ADDR); }
    bool chooses_keys() const { return mode_ == FI_MR_BASIC || (mode_ & FI_MR_PROV_KEY); }

    const fi_av_type address_type;
    List<Waitable> watched;  // those on which somebody may be asleep
    List<Endpoint> endpoints;
    std::unordered_map<uint64_t, Region*> regions;  // those open to peers, by key

private:
    Domain(Fabric& fabric, const fi_domain_attr& attributes, void* context);

    Fabric::Use fabric_;
    const bool shared_;
    const int mode_;
    std::mutex mutex_;
};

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
