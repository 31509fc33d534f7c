#include "rig.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <system_error>
#include <utility>

namespace rig {
namespace {

Owned<ibv_context> open_device(int node) {
    if (model) set("node", std::to_string(node));
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                    ibv_free_device_list);
    check(list && *list, "finding an RDMA device");
    return own(ibv_open_device(*list));
}

int ipv4_gid_index(ibv_context* context) {
    ibv_gid_entry entries[16];
    for (ssize_t index = ibv_query_gid_table(context, entries, 16, 0); index-- > 0;) {
        const bool ipv4 = IN6_IS_ADDR_V4MAPPED(reinterpret_cast<in6_addr*>(&entries[index].gid));
        if (ipv4 && entries[index].gid_type == IBV_GID_TYPE_ROCE_V2) return entries[index].gid_index;
    }
    return -1;
}

struct Orders {
    Shape shape;
    Link link;
    Card card;
    Peer::Habit habit;
};

int serve_as_peer() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Orders orders{};
    check(read(STDIN_FILENO, &orders, sizeof orders) == sizeof orders, "reading orders");
    const End end(orders.shape);
    end.connect(orders.card, orders.link);
    for (uint32_t id = 0; id < orders.shape.queue_depth; ++id)
        check(end.receive(id) == 0, "posting a receive");
    const Card card = end.card();
    check(write(STDIN_FILENO, &card, sizeof card) == sizeof card, "answering");
    while (orders.habit == Peer::churns) {
        end.connect(end.make_qp(IBV_QPT_RC).get(), card);
        if (const auto wc = end.poll()) end.receive(wc->wr_id);
    }
    return pause();
}

class FreshModel : public testing::EmptyTestEventListener {
    void OnTestStart(const testing::TestInfo&) override {
        model->reset();
        set("memlock", "unlimited");
    }
};

}  // namespace

void check(bool succeeded, const char* what) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

End::End(const Shape& wanted) : shape(wanted), memory(shape.memory), context(open_device(shape.node)) {
    gid_index = ipv4_gid_index(context.get());
    pd = own(ibv_alloc_pd(context.get()));
    mr = own(ibv_reg_mr(pd.get(), memory.data(), memory.size(), full_access));
    channel = own(ibv_create_comp_channel(context.get()));
    cq = own(ibv_create_cq(context.get(), shape.cq_depth, this, channel.get(), 0));
    const ibv_srq_attr size{.max_wr = shape.queue_depth, .max_sge = 2};
    if (shape.type == IBV_QPT_XRC_SEND || shape.type == IBV_QPT_XRC_RECV) {
        ibv_xrcd_init_attr file{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, shape.domain_file,
                                O_CREAT};
        domain = own(ibv_open_xrcd(context.get(), &file));
        constexpr uint32_t given =
            IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
        ibv_srq_init_attr_ex init{nullptr, size, given, IBV_SRQT_XRC, pd.get(), domain.get(), cq.get()};
        srq = own(ibv_create_srq_ex(context.get(), &init));
    } else if (shape.srq) {
        ibv_srq_init_attr init{.attr = size};
        srq = own(ibv_create_srq(pd.get(), &init));
    }
    qp = make_qp(shape.type);
}

Owned<ibv_qp> End::make_qp(ibv_qp_type type) const {
    ibv_qp_init_attr_ex init{
        .send_cq = cq.get(),
        .recv_cq = cq.get(),
        .srq = domain ? nullptr : srq.get(),
        .cap = {shape.queue_depth, shape.queue_depth, 2, 2, 32},
        .qp_type = type,
        .comp_mask = type == IBV_QPT_XRC_RECV ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
        .pd = pd.get(),
        .xrcd = domain.get()};
    return own(ibv_create_qp_ex(context.get(), &init));
}

Card End::card() const {
    ibv_port_attr port{};
    check(ibv_query_port(context.get(), 1, &port) == 0, "querying the port");
    Card card{.lid = port.lid, .qp_number = qp->qp_num, .rkey = mr->rkey, .address = bytes(0).addr};
    if (gid_index >= 0) check(ibv_query_gid(context.get(), 1, gid_index, &card.gid) == 0, "querying a GID");
    if (domain) check(ibv_get_srq_num(srq.get(), &card.srq_number) == 0, "numbering the SRQ");
    return card;
}

ibv_ah_attr End::route_to(const Card& peer) const {
    return {.grh = {.dgid = peer.gid, .sgid_index = static_cast<uint8_t>(gid_index), .hop_limit = 64},
            .dlid = peer.lid,
            .is_global = gid_index >= 0,
            .port_num = 1};
}

void End::connect(ibv_qp* which, const Card& peer, const Link& link) const {
    ibv_qp_attr attr{.path_mtu = link.mtu,
                     .qkey = qkey,
                     .rq_psn = link.receive_psn,
                     .sq_psn = link.send_psn,
                     .dest_qp_num = peer.qp_number,
                     .qp_access_flags = static_cast<unsigned>(link.access),
                     .ah_attr = route_to(peer),
                     .pkey_index = link.pkey_index,
                     .max_rd_atomic = link.reads,
                     .max_dest_rd_atomic = link.reads,
                     .min_rnr_timer = 12,
                     .port_num = 1,
                     .timeout = link.timeout,
                     .retry_cnt = link.retries,
                     .rnr_retry = link.rnr_retries};
    attr.ah_attr.grh.traffic_class = link.traffic_class;
    const auto step = [&](ibv_qp_state state, int for_datagrams, int for_connections) {
        attr.qp_state = state;
        const int mask = IBV_QP_STATE | (which->qp_type == IBV_QPT_UD ? for_datagrams : for_connections);
        check(ibv_modify_qp(which, &attr, mask) == 0, "connecting");
    };
    constexpr int port = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    step(IBV_QPS_INIT, port | IBV_QP_QKEY, port | IBV_QP_ACCESS_FLAGS);
    step(IBV_QPS_RTR, 0,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
    step(IBV_QPS_RTS, IBV_QP_SQ_PSN,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void End::move_to(ibv_qp_state state) const {
    ibv_qp_attr attr{.qp_state = state};
    check(ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE) == 0, "changing state");
}

ibv_qp_state End::state() const {
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    check(ibv_query_qp(qp.get(), &attr, IBV_QP_STATE, &init) == 0, "querying the QP");
    return attr.qp_state;
}

ibv_sge End::bytes(uint32_t length, size_t offset) const {
    return {reinterpret_cast<uintptr_t>(memory.data()) + offset, length, mr->lkey};
}

int End::receive(uint64_t id, uint32_t length, size_t offset) const {
    ibv_sge sge = bytes(length, offset);
    ibv_recv_wr wr{.wr_id = id, .sg_list = &sge, .num_sge = 1}, *bad = nullptr;
    return srq ? ibv_post_srq_recv(srq.get(), &wr, &bad) : ibv_post_recv(qp.get(), &wr, &bad);
}

ibv_send_wr End::request(ibv_wr_opcode opcode, uint64_t id, uint32_t length, const Card& peer) {
    request_sge = bytes(length);
    ibv_send_wr wr{.wr_id = id,
                   .sg_list = &request_sge,
                   .num_sge = length != 0,
                   .opcode = opcode,
                   .send_flags = IBV_SEND_SIGNALED};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
        wr.wr.atomic = {.remote_addr = peer.address, .rkey = peer.rkey};
    else
        wr.wr.rdma = {peer.address, peer.rkey};
    wr.qp_type.xrc.remote_srqn = peer.srq_number;
    return wr;
}

int End::post(ibv_send_wr wr) const {
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp.get(), &wr, &bad);
}

int End::send_datagram(ibv_ah* ah, const Card& peer, uint32_t length, uint32_t key) {
    ibv_send_wr wr = request(IBV_WR_SEND, 0, length);
    wr.wr.ud = {ah, peer.qp_number, key};
    return outcome(wr);
}

std::optional<ibv_wc> End::poll() const {
    ibv_wc wc{};
    const int polled = ibv_poll_cq(cq.get(), 1, &wc);
    check(polled >= 0, "polling");
    return polled == 1 ? std::optional(wc) : std::nullopt;
}

ibv_wc End::completion() const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (;;) {
        if (const auto wc = poll()) return *wc;
        errno = ETIMEDOUT;
        check(std::chrono::steady_clock::now() < deadline, "waiting for a completion");
        usleep(50);
    }
}

ibv_wc_status End::outcome(const ibv_send_wr& wr) const {
    check(post(wr) == 0, "posting a send");
    return completion().status;
}

std::optional<ibv_event_type> End::event(int wait_ms) const {
    if (!becomes_readable(context->async_fd, wait_ms)) return {};
    ibv_async_event event{};
    check(ibv_get_async_event(context.get(), &event) == 0, "getting an event");
    ibv_ack_async_event(&event);
    return event.event_type;
}

void join(const End& a, const End& b, const Link& link) {
    a.connect(b.card(), link);
    b.connect(a.card(), link);
}

bool becomes_readable(int descriptor, int wait_ms) {
    pollfd wanted{descriptor, POLLIN};
    return poll(&wanted, 1, wait_ms) == 1;
}

Peer::Peer(const End& ours, const Shape& shape, const Link& link, Habit habit) {
    int sockets[2];
    check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0, "making sockets");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
    char name[] = "peer", *arguments[] = {name, nullptr};
    errno = posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    check(pid_ != 0, "starting a peer");
    close(sockets[1]);
    const Orders orders{shape, link, ours.card(), habit};
    const bool answered = write(sockets[0], &orders, sizeof orders) == sizeof orders &&
                          read(sockets[0], &card, sizeof card) == sizeof card;
    close(sockets[0]);
    check(answered, "meeting the peer");
    ours.connect(card, link);
}

void Peer::stop() const {
    ::kill(pid_, SIGSTOP);
    await_stillness();
}

void Peer::await_stillness() const {
    siginfo_t ignored{};
    waitid(P_PID, pid_, &ignored, WSTOPPED | WEXITED | WNOWAIT);
}

void Peer::resume() const { ::kill(pid_, SIGCONT); }

void Peer::kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
}

}  // namespace rig

int main(int count, char** arguments) try {
    if (arguments[0] == std::string("peer")) return rig::serve_as_peer();
    testing::InitGoogleTest(&count, arguments);
    if (rig::model) testing::UnitTest::GetInstance()->listeners().Append(new rig::FreshModel);
    return RUN_ALL_TESTS();
} catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
}
