#include "verbs/mailbox.hpp"

#include <algorithm>
#include <cstring>

#include "verbs/queue_pair.hpp"

namespace weir::verbs {
namespace {

constexpr uint32_t qkey = 0x77656972;  // "weir"
constexpr size_t routing_header = sizeof(ibv_grh);
constexpr size_t before_routing_header = Sizes::before_datagram - routing_header;
constexpr uint32_t handles_with_no_connections = 128;

bool is_of_handshake(Message message) { return message <= Message::refuse || message == Message::bind; }

}  // namespace

std::optional<Datagram> Mailbox::parse(std::span<const std::byte> bytes) {
    if (bytes.size() > sizeof(Datagram)) return std::nullopt;
    Datagram datagram;
    std::memcpy(&datagram, bytes.data(), bytes.size());
    if (datagram.version != Datagram::present_version || datagram.message > Message::retired ||
        datagram.length() != bytes.size() || !datagram.from.plausible()) {
        return std::nullopt;
    }
    return datagram;
}

Mailbox::Mailbox(const Device& device, ibv_pd& pd, CompletionQueue& cq, Agenda& agenda, ArpPatience& patience,
                 Pool& pool, const Sizes& sizes)
    : device_(device),
      cq_(cq),
      agenda_(agenda),
      key_(pool.region().lkey),
      xrc_domain_(sizes.xrc ? device.xrc_domain() : 0),
      longest_(sizes.datagram),
      sends_(sizes.datagram_sends),
      backlog_limit_(std::clamp(sizes.max_links(), 256U, 4096U)),
      handles_(device, agenda, patience,
               sizes.queue_pairs > 0 ? sizes.queue_pairs : handles_with_no_connections),
      unaddressed_(
          agenda, [this](const Path& path) { return handles_.is_pending(path); },
          [this](const Path& path, const Datagram& datagram) { send(path, datagram); }) {
    for (uint32_t index = 0; index < sizes.datagram_sends + sizes.datagram_receives; ++index) {
        letters_.push_back({pool.carve(longest_ + (index < sends_ ? 0 : Sizes::before_datagram))});
    }
    ibv_qp_init_attr attributes{.send_cq = cq.get(),
                                .recv_cq = cq.get(),
                                .cap = {sizes.datagram_sends, sizes.datagram_receives, 1, 1, 0},
                                .qp_type = IBV_QPT_UD};
    qp_.reset(created(ibv_create_qp(&pd, &attributes), "a UD queue pair"));
    if (cq.ring()) {
        send_ring_.emplace(*qp_, *cq.ring());
        cq.ring()->add(receive_ring_.emplace(*qp_), qp_->qp_num);
    }
    if (const int error = start()) fail_errno("starting a UD queue pair", error);
}

Address Mailbox::address(int gid_index) const {
    Address address = device_.port().address(gid_index);
    address.mailbox = qp_->qp_num;
    address.xrc_domain = xrc_domain_;
    return address;
}

int Mailbox::start() {
    const Port& port = device_.port();
    pkey_index_ = port.pkey_index();
    if (send_ring_) send_ring_->restart(), receive_ring_->restart();
    ibv_qp_attr attributes{
        .qp_state = IBV_QPS_INIT, .qkey = qkey, .pkey_index = port.pkey_index(), .port_num = port.number()};
    int error =
        ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (size_t index = sends_; index < letters_.size() && !error; ++index)
        error = post_receive(letters_[index]);
    if (!error) error = move_to(*qp_, IBV_QPS_RTR);
    attributes.qp_state = IBV_QPS_RTS;
    if (!error) error = ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN);
    for (size_t index = 0; index < sends_ && !error; ++index) free_letters_.push_back(&letters_[index]);
    return error;
}

// Going through RESET keeps the queue pair's number, which is in the worker's address.
void Mailbox::stop() {
    move_to(*qp_, IBV_QPS_RESET);
    free_letters_.clear();
    for (Letter& letter : letters_) {
        if (letter.handle) --std::exchange(letter.handle, nullptr)->sends;
    }
    restart_mark_ = cq_.mark();
    agenda_.soon(*this);
}

void Mailbox::advance(Time now) noexcept {
    if (!cq_.passed(*restart_mark_)) return agenda_.soon(*this);
    if (start() != 0) {
        move_to(*qp_, IBV_QPS_RESET);
        restart_mark_ = cq_.mark();
        return agenda_.at(*this, now + second);
    }
    restart_mark_.reset();
    send_backlog();
}

int Mailbox::post_receive(Letter& letter) {
    ibv_sge piece{reinterpret_cast<uint64_t>(letter.buffer + before_routing_header),
                  static_cast<uint32_t>(routing_header + longest_), key_};
    ibv_recv_wr request{.wr_id = request_id(&letter, Kind::datagram), .sg_list = &piece, .num_sge = 1};
    if (receive_ring_) return receive_ring_->post(request), 0;
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(qp_.get(), &request, &refused);
}

void Mailbox::check_route(const Path& path) {
    try {
        handles_.find(path);
    } catch (const Error& error) {
        if (error.status() != WEIR_AGAIN) throw;
    }
}

void Mailbox::send(const Path& path, Datagram datagram) noexcept {
    datagram.from = address(path.gid_index);
    if (is_of_handshake(datagram.message)) handles_.refresh(path);
    if (backlog_.empty() && try_send(path, datagram)) return;
    try {
        std::deque<Waiting>& queue = datagram.message == Message::wait ? waits_ : backlog_;
        if (queue.size() < backlog_limit_) queue.push_back({path, datagram});
    } catch (const std::bad_alloc&) {
        // Lost, as any datagram may be.
    }
}

// Handshakes leave half of the letters to packets, or a crowd of diallers would silence every open link.
bool Mailbox::try_send(const Path& path, const Datagram& datagram) noexcept {
    if (free_letters_.size() <= sends_ / 2) return false;
    if (handles_.is_pending(path)) return unaddressed_.add(path, datagram), true;
    return try_send(path, std::as_bytes(std::span(&datagram, 1)).first(datagram.length()));
}

bool Mailbox::try_send(const Path& path, std::span<const std::byte> head,
                       std::span<const std::byte> rest) noexcept {
    if (free_letters_.empty()) return false;
    Letter& letter = *free_letters_.back();
    try {
        letter.handle = handles_.find(path);
    } catch (const std::exception&) {
        return true;
    }
    if (!letter.handle) return false;
    free_letters_.pop_back();
    ++letter.handle->sends;

    ++sent_;
    std::ranges::copy(rest, std::ranges::copy(head, letter.buffer).out);
    ibv_sge piece{reinterpret_cast<uint64_t>(letter.buffer), static_cast<uint32_t>(head.size() + rest.size()),
                  key_};
    ibv_send_wr request{.wr_id = request_id(&letter, Kind::datagram),
                        .sg_list = &piece,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED};
    request.wr.ud = {letter.handle->handle.get(), path.peer.mailbox, qkey};
    if (send_ring_) return send_ring_->post(request), true;
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(qp_.get(), &request, &refused) != 0) stop();
    return true;
}

void Mailbox::send_backlog() {
    while (!backlog_.empty() && try_send(backlog_.front().path, backlog_.front().datagram))
        backlog_.pop_front();
    while (backlog_.empty() && !waits_.empty() && try_send(waits_.front().path, waits_.front().datagram))
        waits_.pop_front();
}

std::span<const std::byte> Mailbox::complete(const ibv_wc& completion) {
    if (restart_mark_) return {};
    if (completion.status != IBV_WC_SUCCESS) return stop(), std::span<const std::byte>();
    Letter& letter = *object_of<Letter>(completion.wr_id);
    if (letter.handle) {
        --std::exchange(letter.handle, nullptr)->sends;
        free_letters_.push_back(&letter);
        send_backlog();
    } else if (completion.byte_len > routing_header) {
        return {letter.buffer + Sizes::before_datagram, completion.byte_len - routing_header};
    } else {
        give_back(completion);
    }
    return {};
}

void Mailbox::give_back(const ibv_wc& completion) {
    if (!restart_mark_ && post_receive(*object_of<Letter>(completion.wr_id)) != 0) stop();
}

}  // namespace weir::verbs
