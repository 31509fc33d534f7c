// Discovery, refusals, and the life of objects.
#include <dlfcn.h>
#include <malloc.h>
#include <netinet/in.h>
#include <poll.h>
#include <rdma/providers/fi_prov.h>

#include <filesystem>
#include <functional>

#include "fixture.hpp"
#include "plugin-api/ofi/abi.hpp"
#include "support/descriptor.hpp"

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
        [](fi_info& hints) { hints.domain_attr->name = strdup("mlx5_0"); },
    };
    for (size_t i = 0; i < demands.size(); ++i) {
        const Owned<fi_info> hints(fi_allocinfo());
        demands[i](*hints);
        EXPECT_FALSE(query(hints.get())) << "demand " << i;
    }
    EXPECT_FALSE(query(nullptr, "192.0.2.77", nullptr, FI_SOURCE)) << "not an address of this host";
    EXPECT_FALSE(query(nullptr, "localhost", "7000", FI_NUMERICHOST));
}

TEST(Info, AnswersVersionZeroAndItsLibfabricsOwn) {
    for (const uint32_t version : {0U, fi_version()}) {
        fi_info* info = nullptr;
        ASSERT_EQ(fi_getinfo(version, nullptr, nullptr, 0, nullptr, &info), 0);
        EXPECT_EQ(Owned<fi_info>(info)->caps, query(nullptr)->caps);
    }
}

// As a libfabric does that is built into its program, and newer than any other here.
TEST(Info, ServesANewerLibfabricThatLoadsItByItself) {
    void* module = dlopen(fmt::format("{}/libweir-fi.so", getenv("FI_PROVIDER_PATH")).c_str(), RTLD_NOW);
    ASSERT_TRUE(module) << dlerror();
    EXPECT_FALSE(dlsym(module, "fi_version")) << "it would bring in a second libfabric";
    const fi_provider& provider = *reinterpret_cast<fi_provider* (*)()>(dlsym(module, "fi_prov_ini"))();
    constexpr uint32_t newer = FI_VERSION(2, 60);
    EXPECT_GE(provider.fi_version, newer);

    fi_info* info = nullptr;
    ASSERT_EQ(provider.getinfo(newer, nullptr, nullptr, 0, nullptr, &info), 0);
    const Owned<fi_info> hints(info);
    EXPECT_GE(malloc_usable_size(hints->domain_attr), 2 * sizeof(fi_domain_attr));
    for (const DomainTail demand : {DomainTail{.max_ep_auth_key = 4}, DomainTail{.max_group_id = 4}}) {
        demand.append_to(hints->domain_attr);
        EXPECT_EQ(provider.getinfo(newer, nullptr, nullptr, 0, hints.get(), &info), -FI_ENODATA);
        // An older caller's structure ends before these.
        ASSERT_EQ(provider.getinfo(api_version, nullptr, nullptr, 0, hints.get(), &info), 0);
        fi_freeinfo(info);
    }
}

TEST(Objects, EachRefusalPrintsItsCause) {
    const Node node;
    fid_mr* region = nullptr;
    fid_ep* endpoint = nullptr;
    fid_cntr* counter = nullptr;
    fi_cntr_attr with_mutex = {.wait_obj = FI_WAIT_MUTEX_COND};
    node.info->caps |= FI_FENCE;
    const std::pair<const char*, std::function<ssize_t()>> calls[] = {
        {"flags",
         [&] {
             return fi_mr_reg(node.domain.get(), "", 1, FI_REMOTE_READ, 0, 1, FI_RMA_EVENT, &region, nullptr);
         }},
        {"at 99", [&] { return fi_inject(node.ep(), "", 0, 99); }},
        {"caps", [&] { return fi_endpoint(node.domain.get(), node.info.get(), &endpoint, nullptr); }},
        {"FI_WAIT_FD", [&] { return fi_cntr_open(node.domain.get(), &with_mutex, &counter, nullptr); }},
        {"fi_listen", [&] { return node.ep()->cm->listen(nullptr); }},
        {"still uses", [&] { return fi_close(&node.domain->fid); }},
    };
    for (const auto& [word, call] : calls) {
        testing::internal::CaptureStderr();
        EXPECT_LT(call(), 0);
        const std::string printed = testing::internal::GetCapturedStderr();
        EXPECT_TRUE(printed.starts_with("weir: ") && printed.find(word) != printed.npos) << printed;
    }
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
    fi_eq_attr attributes = {.wait_obj = FI_WAIT_FD};
    const auto queue =
        open<fid_eq>([&](auto out) { return fi_eq_open(node.fabric.get(), &attributes, out, nullptr); });
    // Not by fi_domain_bind, which newer headers deprecate.
    const auto bind_to_domain = [&](fid_t other, uint64_t flags) {
        return node.domain->fid.ops->bind(&node.domain->fid, other, flags);
    };
    constexpr uint64_t asynchronous_registration = uint64_t{1} << 59;
    EXPECT_EQ(bind_to_domain(&queue->fid, asynchronous_registration), -FI_EBADFLAGS);
    EXPECT_EQ(bind_to_domain(&node.sent->fid, 0), -FI_EINVAL);
    EXPECT_EQ(bind_to_domain(&queue->fid, 0), 0);
    pollfd wait = {.events = POLLIN};
    must(fi_control(&queue->fid, FI_GETWAIT, &wait.fd));
    EXPECT_EQ(poll(&wait, 1, 0), 0);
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

std::string free_port() {
    const Descriptor holder =
        Descriptor::open("creating a socket", [] { return socket(AF_INET, SOCK_STREAM, 0); });
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    must(bind(holder.get(), reinterpret_cast<sockaddr*>(&address), length));
    must(getsockname(holder.get(), reinterpret_cast<sockaddr*>(&address), &length));
    return std::to_string(ntohs(address.sin_port));
}

TEST(Addresses, ANodeAndAServiceNameAnEndpointAtBothEnds) {
    const std::string port = free_port();
    const Node server({.node = "127.0.0.1", .service = port.c_str()}), client;
    char text[WEIR_ADDRESS_TEXT_SIZE];
    size_t length = sizeof text;
    fi_av_straddr(server.addresses.get(), server.address().data(), text, &length);

    fi_addr_t ways[3];
    const auto by_name = query(nullptr, "localhost", port.c_str()), by_text = query(nullptr, text);
    ASSERT_TRUE(by_name && by_text);
    ASSERT_EQ(fi_av_insert(client.addresses.get(), by_name->dest_addr, 1, &ways[0], 0, nullptr), 1);
    ASSERT_EQ(fi_av_insert(client.addresses.get(), by_text->dest_addr, 1, &ways[1], 0, nullptr), 1);
    ASSERT_EQ(fi_av_insertsvc(client.addresses.get(), "127.0.0.1", port.c_str(), &ways[2], 0, nullptr), 1);
    for (const fi_addr_t way : ways) {
        must(fi_recv(server.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
        must(fi_injectdata(client.ep(), nullptr, 0, way, way));
        EXPECT_EQ(next(server.received).data, way);
    }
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
