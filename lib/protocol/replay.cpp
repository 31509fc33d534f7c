#include "lib/protocol/replay.hpp"

namespace weir {
namespace {

bool is_copy(const wire::AnyHead& head) { return head.kind == wire::Kind::message && head.code == 0; }

bool is_memo(const wire::AnyHead& head) {
    using enum wire::Kind;
    return head.kind == data || head.kind == written || head.kind == put ||
           (head.kind == message && head.code != 0);
}

}  // namespace

bool Replay::on_record(Peer& peer, Bytes record, Delivery delivery, uint32_t cut) {
    if (delivery == Delivery::missing) return on_missing(peer, record, cut), false;
    const auto head = wire::peek<wire::AnyHead>(record);
    if (is_copy(head)) {
        peer.broke_promise |= delivery != Delivery::confirmed;
        return true;
    }
    if (!is_memo(head) || head.code != Memo::last_piece) return false;
    const auto memo = wire::peek<Memo>(record);
    if (delivery != Delivery::abandoned) return on_arrived(peer, memo, delivery), false;
    const Operation* operation = operations_.find(memo.operation, &peer);
    return operation && operation->transfer.copy;
}

void Replay::on_arrived(Peer& peer, const Memo& memo, Delivery delivery) {
    Operation* operation = operations_.find(memo.operation, &peer);
    if (!operation || operation->step != Step::confirming) return;
    if (delivery == Delivery::dropped) operation->transfer.verdict = WEIR_ERR_PEER_CLOSED;
    transfers_.end(*operation);
}

void Replay::on_missing(Peer& peer, Bytes record, uint32_t cut) {
    if (std::exchange(link_, peer.link()->serial()) != peer.link()->serial()) {
        control_ = peer.control.first();
        streams_ = peer.streams.first();
        messages_ = peer.messages.first();
    }
    const auto head = wire::peek<wire::AnyHead>(record);
    const bool has_payload = head.kind == wire::Kind::data || head.kind == wire::Kind::put;
    wire::require(cut == 0 || has_payload, "word that a frame with no payload was cut short");
    if (is_copy(head)) return on_missing_copy(peer, record);
    if (is_memo(head)) return on_missing_piece(peer, wire::peek<Memo>(record), cut);
    if (head.kind == wire::Kind::request_to_send) {
        Operation* send = operations_.find(wire::peek<wire::RequestToSend>(record).send, &peer);
        if (!send || send->step != Step::announced) return;
        List<Operation>::remove(*send);
        operations_.enqueue(*send, Step::unsent, messages_);
    } else if (head.kind == wire::Kind::clear_to_send) {
        auto clearance = wire::peek<wire::ClearToSend>(record);
        clearance.head.flags &= ~wire::ClearToSend::rdma;
        operations_.note(peer, bytes_of(clearance), control_);
    } else {
        operations_.note(peer, record, control_);
    }
}

void Replay::on_missing_copy(Peer& peer, Bytes record) {
    const auto message = wire::take<wire::Message>(record);
    // Should memory run out here, the session ends and says what it lost.
    const bool had_broken = peer.broke_promise;
    peer.broke_promise = true;
    Operation& send = operations_.open_copy(peer, record);
    peer.broke_promise = had_broken;
    send.flags = wire::options_for(message.head.flags);
    send.tag = message.tag;
    send.data = message.data;
    operations_.enqueue(send, Step::unsent, messages_);
}

// One that has ended early is not sent again. Its peer has word of that by a frame of its own.
void Replay::on_missing_piece(Peer& peer, const Memo& memo, uint32_t cut) {
    wire::require(cut <= memo.length, "word that more was missing of a frame than it had");
    Operation* operation = operations_.find(memo.operation, &peer);
    if (!operation || operation->step == Step::ending) return;
    if (memo.head.kind == wire::Kind::message)
        return operations_.enqueue(*operation, Step::unsent, messages_);
    if (operation->kind == WEIR_SEND && !operation->transfer.matched) return;  // it was rewound
    const bool is_put = memo.head.kind == wire::Kind::put;
    // A put that was canceled has kept its place only for an answer, which now will not come.
    if (is_put && operation->kind == Operation::internal) return operations_.finish(*operation);

    uint64_t& done = operation->transfer.done;
    done = std::min(done, cut ? memo.offset + memo.length - cut : memo.offset);
    operation->transfer.unreported = 0;
    operation->step = is_put ? Step::accessing : Step::streaming;
    if (!List<Operation>::contains(*operation)) peer.streams.insert_before(streams_, *operation);
}

}  // namespace weir
