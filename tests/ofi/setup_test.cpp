// Discovery, refusals, and the life of objects.
#include <malloc.h>

#include <filesystem>
#include <functional>

#include "fixture.hpp"

namespace weir::ofi::test {
namespace {

TEST(Info, WithoutHintsOffersWhatMpiNeedsAndNothingCostly) {
    const auto info = query(nullptr);
    ASSERT_TRUE(info);
    EXPECT_EQ(info->next, nullptr) << "a utility provider was layered over this one";
    EXPECT_STREQ(info->fabric_attr->prov_name, "weir");
    EXPECT_EQ(info->caps, FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV |
                              FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SEND | FI_RECV | FI_READ | FI_WRITE |
                              FI_REMOTE_READ | FI_REMOTE_WRITE);
    EXPECT_EQ(info->mode, 0);
    EXPECT_EQ(info->domain_attr->mr_mode, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
    EXPECT_EQ(info->ep_attr->mem_tag_format >> 63, 1);
}

TEST(Info, GivesOnlyThePrimaryCapabilitiesAskedFor) {
    const Owned<fi_info> hints(fi_allocinfo());
    hints->caps = FI_TAGGED | FI_SEND;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED;
    const auto info = query(hints.get());
    ASSERT_TRUE(info);
    EXPECT_EQ(info->caps, FI_TAGGED | FI_SEND | FI_LOCAL_COMM | FI_REMOTE_COMM);
    EXPECT_EQ(info->domain_attr->threading, FI_THREAD_DOMAIN);
    EXPECT_EQ(info->domain_attr->mr_mode, FI_MR_ALLOCATED);
}

TEST(Info, RefusesWhatItLacks) {
    const std::vector<std::function<void(fi_info&)>> demands = {
        [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
        [](fi_info& hints) { hints.ep_attr->type = FI_EP_DGRAM; },
        [](fi_info& hints) { hints.caps = FI_MSG | FI_HMEM; },
        [](fi_info& hints) { hints.caps = FI_RMA | FI_RMA_EVENT; },
        [](fi_info& hints) { hints.caps = FI_MSG | FI_FENCE; },
        [](fi_info& hints) { hints.caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR; },
        [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; },
        [](fi_info& hints) { hints.tx_attr->msg_order = FI_ORDER_WAW; },
        [](fi_info& hints) { hints.tx_attr->op_flags = FI_COMMIT_COMPLETE; },
        [](fi_info& hints) { hints.tx_attr->inject_size = 129; },
        [](fi_info& hints) { hints.tx_attr->tclass = fi_tc_dscp_set(26); },
        [](fi_info& hints) { hints.tx_attr->rma_iov_limit = 2; },
        [](fi_info& hints) { hints.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT; },
        [](fi_info& hints) { hints.domain_attr->cq_data_size = 9; },
        [](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; },
        [](fi_info& hints) { hints.domain_attr->name = strdup("mlx5_0"); },
    };
    for (size_t i = 0; i < demands.size(); ++i) {
        const Owned<fi_info> hints(fi_allocinfo());
        demands[i](*hints);
        EXPECT_FALSE(query(hints.get())) << "demand " << i;
    }
    fi_info* info = nullptr;
    EXPECT_EQ(fi_getinfo(api_version, "127.0.0.1", "7000", FI_SOURCE, nullptr, &info), -FI_ENODATA);
}

TEST(Objects, ThoseNotOfferedAreRefused) {
    const Node node;
    fid_ep* endpoint = nullptr;
    fid_pep* listener = nullptr;
    fid_cq* queue = nullptr;
    fi_cq_attr with_mutex = {.wait_obj = FI_WAIT_MUTEX_COND};
    EXPECT_EQ(fi_scalable_ep(node.domain.get(), node.info.get(), &endpoint, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_srx_context(node.domain.get(), node.info->rx_attr, &endpoint, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_passive_ep(node.fabric.get(), node.info.get(), &listener, nullptr), -FI_ENOSYS);
    EXPECT_EQ(fi_cq_open(node.domain.get(), &with_mutex, &queue, nullptr), -FI_ENOSYS);
    const size_t size = 1;
    EXPECT_EQ(fi_setopt(&node.ep()->fid, FI_OPT_ENDPOINT, FI_OPT_TX_SIZE, &size, sizeof size),
              -FI_ENOPROTOOPT);
    const fi_msg message = {.addr = node.insert(node.address())};
    EXPECT_EQ(fi_sendmsg(node.ep(), &message, FI_FENCE), -FI_EBADFLAGS);
}

TEST(Objects, ThoseInUseStayOpen) {
    const Node node;
    for (fid_t object :
         {&node.fabric->fid, &node.domain->fid, &node.addresses->fid, &node.sent->fid, &node.counter->fid}) {
        EXPECT_EQ(fi_close(object), -FI_EBUSY);
    }
}

TEST(Objects, AnEventQueueCanBeBoundAndStaysEmpty) {
    const Node node({.enable = false});
    fi_eq_attr attributes = {.wait_obj = FI_WAIT_UNSPEC};
    const auto queue =
        open<fid_eq>([&](auto out) { return fi_eq_open(node.fabric.get(), &attributes, out, nullptr); });
    EXPECT_EQ(fi_domain_bind(node.domain.get(), &queue->fid, FI_REG_MR), -FI_EBADFLAGS);
    EXPECT_EQ(fi_domain_bind(node.domain.get(), &node.sent->fid, 0), -FI_EINVAL);
    EXPECT_EQ(fi_domain_bind(node.domain.get(), &queue->fid, 0), 0);
    EXPECT_EQ(fi_ep_bind(node.ep(), &queue->fid, 0), 0);
    uint32_t event = 0;
    fi_eq_entry entry;
    EXPECT_EQ(fi_eq_sread(queue.get(), &event, &entry, sizeof entry, 1, 0), -FI_EAGAIN);
}

TEST(Objects, AnEndpointWorksOnlyOnceBoundAndEnabled) {
    const Node node({.enable = false});
    const fi_addr_t self = node.insert(node.address());
    EXPECT_EQ(fi_inject(node.ep(), "", 0, self), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_recv(node.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), -FI_EOPBADSTATE);
    EXPECT_EQ(fi_enable(node.ep()), -FI_ENOAV);
    must(fi_ep_bind(node.ep(), &node.addresses->fid, 0));
    EXPECT_EQ(fi_enable(node.ep()), -FI_ENOCQ);
    const Node stranger;
    EXPECT_EQ(fi_ep_bind(node.ep(), &stranger.sent->fid, FI_TRANSMIT), -FI_EDOMAIN);
    must(fi_ep_bind(node.ep(), &node.sent->fid, FI_TRANSMIT | FI_RECV));
    EXPECT_EQ(fi_ep_bind(node.ep(), &node.received->fid, FI_RECV), -FI_EINVAL);
    EXPECT_EQ(fi_enable(node.ep()), 0);
    EXPECT_EQ(fi_inject(node.ep(), "", 0, self), 0);
}

TEST(Objects, NoThreadOutlivesTheLastDomain) {
    const auto threads = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    };
    { const Node first; }  // a sanitizer may start a thread of its own beside the first of ours
    const auto before = threads();
    {
        const Node node;
        EXPECT_GT(threads(), before);
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(patience_ms);
    while (threads() > before) ASSERT_LT(std::chrono::steady_clock::now(), deadline);
}

TEST(Addresses, ANameThatDoesNotFitGivesItsLength) {
    const Node node;
    size_t length = 0;
    EXPECT_EQ(fi_getname(&node.ep()->fid, nullptr, &length), -FI_ETOOSMALL);
    EXPECT_EQ(length, sizeof(Address));
}

TEST(Addresses, IndicesAreReusedLowestFirst) {
    const Node node, other;
    for (fi_addr_t index = 0; index < 4; ++index) EXPECT_EQ(node.insert(node.address()), index);
    fi_addr_t removed[] = {2, 1};
    must(fi_av_remove(node.addresses.get(), removed, 2, 0));
    EXPECT_EQ(fi_av_remove(node.addresses.get(), removed, 1, 0), -FI_EINVAL);
    EXPECT_EQ(fi_inject(node.ep(), "", 0, 2), -FI_EINVAL);
    EXPECT_EQ(fi_inject(node.ep(), "", 0, FI_ADDR_UNSPEC), -FI_EINVAL);
    EXPECT_EQ(node.insert(other.address()), 1);
    Address found{};
    size_t length = found.size();
    must(fi_av_lookup(node.addresses.get(), 1, found.data(), &length));
    EXPECT_EQ(found, other.address());
}

TEST(Addresses, ADamagedOneFailsAlone) {
    const Node node;
    Address three[] = {node.address(), node.address(), node.address()};
    three[1][9] ^= 1;
    fi_addr_t indices[3];
    int errors[3];
    EXPECT_EQ(fi_av_insert(node.addresses.get(), three, 3, indices, FI_SYNC_ERR, errors), 2);
    EXPECT_EQ(std::to_array(indices), (std::array<fi_addr_t, 3>{0, FI_ADDR_NOTAVAIL, 1}));
    EXPECT_EQ(std::to_array(errors), (std::array{0, FI_EINVAL, 0}));
}

TEST(Addresses, AMillionCostUnder96BytesEach) {
    constexpr size_t count = 1'000'000;
    const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    const Node node;
    const std::vector<Address> batch(1000, node.address());
    const size_t before = heap();
    for (size_t done = 0; done < count; done += batch.size()) {
        ASSERT_EQ(fi_av_insert(node.addresses.get(), batch.data(), batch.size(), nullptr, 0, nullptr),
                  batch.size());
    }
    must(fi_inject(node.ep(), "", 0, count - 1));
    EXPECT_LT(heap() - before, 96 * count);
}

}  // namespace
}  // namespace weir::ofi::test
