// Endpoints of the provider, opened through libfabric as an application would.
#pragma once

#include <gtest/gtest.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace weir::ofi::test {

inline constexpr uint32_t api_version = FI_VERSION(1, 17);
inline constexpr int patience_ms = 60'000;

inline void must(ssize_t result) {
    if (result < 0) throw std::runtime_error(fi_strerror(-result));
}

struct Closer {
    void operator()(fi_info* info) const { fi_freeinfo(info); }
    void operator()(auto* object) const { EXPECT_EQ(fi_close(&object->fid), 0); }
};
template <typename T>
using Owned = std::unique_ptr<T, Closer>;

template <typename T>
Owned<T> open(auto&& opener) {
    T* object = nullptr;
    must(opener(&object));
    return Owned<T>(object);
}

// Null if the provider refuses.
inline Owned<fi_info> query(const fi_info* hints, const char* node = nullptr, const char* service = nullptr,
                            uint64_t flags = 0) {
    fi_info* info = nullptr;
    const int result = fi_getinfo(api_version, node, service, flags, hints, &info);
    if (result != -FI_ENODATA) must(result);
    return Owned<fi_info>(info);
}

inline std::string pattern(size_t length) {
    std::string bytes(length, 0);
    for (size_t i = 0; i < length; ++i) bytes[i] = static_cast<char>(i * 2654435761U >> 11 | 1);
    return bytes;
}

struct Options {
    uint64_t caps = 0;
    int mr_mode = 0;
    uint64_t binding = 0;
    uint64_t transmit_flags = 0;
    fi_cq_format format = FI_CQ_FORMAT_TAGGED;
    bool enable = true;
    fi_threading threading = FI_THREAD_UNSPEC;
    fi_progress progress = FI_PROGRESS_UNSPEC;
    const char* node = nullptr;  // and service: where to listen
    const char* service = nullptr;
};

using Address = std::array<char, 64>;

struct Entry : fi_cq_err_entry {
    fi_addr_t source;
};

// A domain with one endpoint, a queue for each direction, and a counter of what it transmits.
struct Node {
    explicit Node(const Options& options = {}) {
        const Owned<fi_info> hints(fi_allocinfo());
        hints->caps = options.caps;
        hints->domain_attr->mr_mode = options.mr_mode;
        hints->tx_attr->op_flags = options.transmit_flags;
        hints->domain_attr->threading = options.threading;
        hints->domain_attr->data_progress = options.progress;
        info = query(hints.get(), options.node, options.service, options.node ? FI_SOURCE : 0);
        if (!info) throw std::runtime_error("the provider was not found");
        fabric = open<fid_fabric>([&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
        domain =
            open<fid_domain>([&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
        fi_av_attr table = {.type = FI_AV_TABLE};
        addresses = open<fid_av>([&](auto out) { return fi_av_open(domain.get(), &table, out, nullptr); });
        fi_cq_attr queue = {.format = options.format, .wait_obj = FI_WAIT_FD};
        sent = open<fid_cq>([&](auto out) { return fi_cq_open(domain.get(), &queue, out, nullptr); });
        received = open<fid_cq>([&](auto out) { return fi_cq_open(domain.get(), &queue, out, nullptr); });
        fi_cntr_attr tally = {.wait_obj = FI_WAIT_UNSPEC};
        counter = open<fid_cntr>([&](auto out) { return fi_cntr_open(domain.get(), &tally, out, nullptr); });
        endpoint = open_endpoint(options);
    }

    Owned<fid_ep> open_endpoint(const Options& options = {}) {
        auto opened =
            open<fid_ep>([&](auto out) { return fi_endpoint(domain.get(), info.get(), out, nullptr); });
        if (!options.enable) return opened;
        must(fi_ep_bind(opened.get(), &addresses->fid, 0));
        must(fi_ep_bind(opened.get(), &sent->fid, FI_TRANSMIT | options.binding));
        must(fi_ep_bind(opened.get(), &received->fid, FI_RECV | options.binding));
        must(fi_ep_bind(opened.get(), &counter->fid, FI_SEND | FI_READ | FI_WRITE));
        must(fi_enable(opened.get()));
        return opened;
    }

    fid_ep* ep() const { return endpoint.get(); }

    static Address address_of(fid_ep* endpoint) {
        Address address;
        size_t length = address.size();
        must(fi_getname(&endpoint->fid, address.data(), &length));
        return address;
    }
    Address address() const { return address_of(ep()); }

    fi_addr_t insert(const Address& address) const {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        must(fi_av_insert(addresses.get(), address.data(), 1, &index, 0, nullptr));
        return index;
    }

    Owned<fid_mr> expose(void* memory, size_t length, uint64_t key,
                         uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE) const {
        return open<fid_mr>([&](auto out) {
            return fi_mr_reg(domain.get(), memory, length, access, 0, key, 0, out, nullptr);
        });
    }

    Owned<fi_info> info;
    Owned<fid_fabric> fabric;
    Owned<fid_domain> domain;
    Owned<fid_av> addresses;
    Owned<fid_cq> sent, received;
    Owned<fid_cntr> counter;
    Owned<fid_ep> endpoint;
};

// The next entry, good or bad. weir's progress thread drives the other end meanwhile.
inline Entry next(const Owned<fid_cq>& queue) {
    Entry entry{};
    const ssize_t result = fi_cq_sreadfrom(queue.get(), &entry, 1, &entry.source, nullptr, patience_ms);
    must(result == -FI_EAVAIL ? fi_cq_readerr(queue.get(), &entry, 0) : result);
    return entry;
}

inline bool is_empty(const Owned<fid_cq>& queue) {
    fi_cq_tagged_entry entry;
    return fi_cq_read(queue.get(), &entry, 1) == -FI_EAGAIN;
}

// Two nodes, each with the other at index 0.
struct Pair {
    explicit Pair(const Options& options = {}) : a(options), b(options) {
        a.insert(b.address());
        b.insert(a.address());
    }
    Node a, b;
};

}  // namespace weir::ofi::test
