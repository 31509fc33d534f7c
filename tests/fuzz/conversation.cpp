#include "tests/fuzz/conversation.hpp"

#include "support/clock.hpp"

namespace weir::fuzz {
namespace {

using script::encode;
using script::Wire;

constexpr size_t region_size = 256;
constexpr uint8_t constant = 0x5a;
constexpr size_t lengths[] = {0, 1, 8, 100, 128, 129, 256, 900, 1024, 5000, 20'000};

weir_context* context_for(size_t variant) {
    static weir_context* const contexts[] = {
        open_context({"LOG=debug"}),
        open_context({"MAX_CONNECTIONS=2", "MAX_UNEXPECTED=0", "MAX_ENVELOPES=1024", "MAX_RETAINED=0"}),
        open_context({"MAX_GUESTS=1", "MAX_RETAINED=10K"}), open_context({"KEY=not known to the fuzzer"})};
    return contexts[variant];
}

size_t size_of(wire::Kind kind) {
    using namespace wire;
    switch (kind) {
        case Kind::message: return sizeof(Message);
        case Kind::request_to_send: return sizeof(RequestToSend);
        case Kind::clear_to_send: return sizeof(ClearToSend);
        case Kind::data: return sizeof(Data);
        case Kind::written: return sizeof(Written);
        case Kind::withdraw: return sizeof(Withdraw);
        case Kind::decline: return sizeof(Decline);
        case Kind::put: return sizeof(Put);
        case Kind::get: return sizeof(Get);
        case Kind::atomic: return sizeof(Atomic);
        case Kind::fence: return sizeof(Fence);
        case Kind::result: return sizeof(Result);
        case Kind::open: return sizeof(Open);
        case Kind::ack: return sizeof(Ack);
        case Kind::bye: return sizeof(Bye);
        case Kind::credit: return sizeof(Credit);
        case Kind::ask_lease: return sizeof(AskLease);
        case Kind::lease: return sizeof(Lease);
        case Kind::revoke: return sizeof(Revoke);
        case Kind::revoked: return sizeof(Revoked);
        case Kind::usage: return sizeof(Usage);
        case Kind::port: return sizeof(Port);
        case Kind::keys: return sizeof(Keys);
        case Kind::join: return sizeof(Join);
        case Kind::slice: return sizeof(Slice);
        case Kind::landed: return sizeof(Landed);
    }
    return sizeof(AnyHead);
}

bool is_request(wire::Kind kind) {
    using enum wire::Kind;
    return kind == request_to_send || kind == clear_to_send || kind == get || kind == atomic ||
           kind == ask_lease;
}

uint64_t counter(weir_worker* worker, const char* name) {
    uint64_t value = 0;
    insist(accepted(weir_worker_counter(worker, name, &value)), name);
    return value;
}

}  // namespace

Conversation::Conversation(const uint8_t* data, size_t size)
    : input_(data, size), writable_(region_size), readable_(region_size, constant) {
    const size_t variant = choose(4);
    keyed_ = variant == 3;
    worker_ = open_worker(context_for(variant));
    weir_worker_address(worker_, &address_);
    incarnation_ = script::incarnation_of(worker_);

    // Of two dials that cross, the worker's wins against the first and loses to the second.
    peers_[0].identity = 1;
    peers_[1].identity = UINT64_MAX;
    peers_[2].identity = 2;
    for (Peer* peer : {&peers_[0], &peers_[1]}) {
        const weir_address address = script::address_for(peer->identity);
        insist(accepted(weir_peer_add(worker_, &address, &peer->handle)), "a forged address is taken");
    }
    insist(accepted(weir_peer_add_by_name(worker_, "liar:1", &peers_[2].handle)), "a name is taken");

    weir_region* region = nullptr;
    weir_region_options options{.size = sizeof options, .flags = WEIR_REGION_OWN_KEY, .key = 1};
    weir_region_open(worker_, writable_.data(), region_size, WEIR_ACCESS_READ | WEIR_ACCESS_WRITE, &options,
                     &region);
    options.key = 2;
    weir_region_open(worker_, readable_.data(), region_size, WEIR_ACCESS_READ, &options, &region);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a frame too short to decode should stop the fuzzer
Conversation::~Conversation() {  // NOLINT(bugprone-exception-escape)
    for (Peer& peer : peers_) {
        peer_ = &peer;
        hang_up();
    }
    for (const auto& [user, buffer] : buffers_) weir_cancel(worker_, user);
    const Time deadline = now() + 20 * second;
    do {
        while (const auto wire = Wire::pick_up(incarnation_)) wire->hang_up();
        poll();
        insist(now() < deadline, "every operation ends, and every link closes");
    } while (!buffers_.empty() || counter(worker_, "script.connections.used") > 0);

    insist(readable_ == std::vector(region_size, constant), "a region for reading is never written");
    for (const std::string budget : {"unexpected", "envelopes", "retained", "script.connections"}) {
        insist(counter(worker_, (budget + ".peak").c_str()) <= counter(worker_, (budget + ".limit").c_str()),
               "budgets hold");
    }
    weir_worker_close(worker_, 0);
}

script::Bytes Conversation::garble(script::Bytes bytes) {
    for (size_t edits = choose(4); edits > 0 && !bytes.empty(); --edits) {
        if (choose(8) == 7) {
            bytes.resize(1 + choose(WEIR_MAX_GREETING));
        } else {
            const size_t at = choose(bytes.size());
            bytes[at] = choose(256);
        }
    }
    return bytes;
}

script::Abilities Conversation::abilities() {
    const size_t bits = choose(6);
    // Nobody carries real RDMA here, so it is under way until the link breaks.
    return {.bulk = (bits & 1) != 0, .rdma = (bits & 2) != 0, .real_rdma = (bits & 4) != 0};
}

size_t Conversation::length() { return lengths[choose(std::size(lengths))]; }

uint64_t Conversation::word() {
    switch (choose(7)) {
        case 0: return 0;
        case 1: return choose(4);
        case 2: return length();
        case 3: return overheard_.empty() ? 0 : overheard_[overheard_.size() - 1 - choose(overheard_.size())];
        case 4: return 0 - choose(300);
        case 5: return choose(16) | uint64_t{choose(8)} << 32;  // such as an atomic's operation and type
        default: return input_.ConsumeIntegral<uint64_t>();
    }
}

// Mostly one that could be true.
uint32_t Conversation::count() {
    if (choose(64) == 63) return word();
    return peer_->told += choose(std::min(peer_->heard - peer_->told, 255U) + 1);
}

wire::Open Conversation::open_frame() {
    if (!peer_->session) return script::opening;
    wire::Open open = script::resuming(count(), choose(4) == 3 ? length() : 0);
    open.session = peer_->session;
    peer_->heard = peer_->told = open.head.taken;
    if (choose(8) == 7) open.head.flags |= wire::Open::closing, open.kept = open.head.taken - choose(4);
    if (choose(4) == 3) open.terms = script::terms(choose(4), length());
    return open;
}

void Conversation::connect_honestly() {
    hang_up();
    peer_->wire =
        Wire::dial(incarnation_, encode(script::hello_from(peer_->identity, address_)), abilities());
    // What it tells of an earlier session decides whether there is a gap.
    wire::Open open = script::opening;
    open.former = {peer_->former_session, peer_->told, static_cast<uint32_t>(choose(8))};
    open.session = ++peer_->former_session;
    peer_->session = 0;
    peer_->heard = peer_->told = 0;
    peer_->wire->send(encode(open));
}

void Conversation::resume() {
    if (choose(2)) play_along(true);
    hang_up();
    poll();
    if (!peer_->session) return connect_honestly();
    if (choose(2)) {
        wire::Hello hello = script::hello_from(peer_->identity, address_);
        hello.session = peer_->session;
        peer_->wire = Wire::dial(incarnation_, encode(hello), abilities());
    } else if ((peer_->wire = Wire::pick_up(incarnation_, abilities()))) {
        peer_->wire->answer(encode(wire::Reply{}));
        poll();
    }
    if (peer_->wire && choose(8) != 7) peer_->wire->send(encode(open_frame()));
}

void Conversation::dial() {
    wire::Hello hello = script::hello_from(peer_->identity, address_);
    if (choose(2)) hello.session = peer_->session;
    if (choose(4) == 3) hello.purpose = static_cast<wire::Purpose>(choose(4)), hello.taken = count();
    if (choose(2)) {
        const script::Bytes address = garble(encode(hello.address));
        std::copy_n(address.begin(), std::min(address.size(), sizeof hello.address), hello.address.bytes);
        hello.address = script::sealed(hello.address);
    }
    hang_up();
    peer_->wire = Wire::dial(incarnation_, garble(encode(hello)), abilities());
    if (choose(4)) peer_->wire->send(garble(encode(open_frame())));
}

void Conversation::answer_dial() {
    const auto wire = Wire::pick_up(incarnation_, abilities());
    if (!wire) return;
    hang_up();
    peer_->wire = wire;
    const bool meeting = script::decode<wire::Hello>(wire->greeting()).purpose == wire::Purpose::meet;
    wire::Reply reply{.verdict = meeting ? wire::Verdict::met : wire::Verdict::welcome,
                      .pid = 4242,
                      .address = script::address_for(peer_->identity)};
    if (choose(4) == 3)
        reply = {.verdict = static_cast<wire::Verdict>(choose(16)), .has_detail = 1, .taken = count()};
    const bool accept = (reply.verdict == wire::Verdict::welcome) != (choose(8) == 7);
    wire->answer(garble(encode(reply)), accept);
    if (!accept || choose(4) == 0) return;
    poll();
    wire->send(garble(encode(open_frame())));
}

// Built from words, so that a frame can name the worker's operations without the fuzzer guessing their names.
void Conversation::send_frame() {
    if (!peer_->wire) return;
    const size_t kind = choose(2 + static_cast<uint8_t>(wire::Kind::landed));
    script::Bytes frame(size_of(static_cast<wire::Kind>(kind)));
    wire::AnyHead head{.kind = static_cast<wire::Kind>(kind), .taken = count()};
    if (choose(2)) head.flags = choose(32) | (choose(2) ? wire::wants_ack : 0), head.code = choose(8);
    std::memcpy(frame.data(), &head, sizeof head);
    for (size_t at = sizeof(uint64_t); at < frame.size(); at += sizeof(uint64_t)) {
        const uint64_t value = word();
        std::memcpy(&frame[at], &value, sizeof value);
    }
    script::Bytes bulk;
    switch (choose(8)) {
        case 4: frame = garble(frame); break;
        case 5: bulk.resize(length(), 'B'); break;
        case 6:
        case 7: frame.resize(std::min(frame.size() + length(), script::max_frame), 'P'); break;
        default: break;
    }
    peer_->wire->send(frame, bulk);
}

template <typename Frame>
void Conversation::say(Frame frame, size_t payload, bool cut_short) {
    frame.head.taken = count();
    peer_->wire->send_part(encode(frame), script::Bytes(payload, 'B'),
                           cut_short ? choose(payload + 1) : payload);
}

void Conversation::play_along(bool cut_short) {
    using namespace wire;
    using script::decode;
    if (!peer_->wire) return;
    if (peer_->requests.empty()) {
        switch (choose(3)) {
            case 0: post_receive(); return say(RequestToSend{.length = length(), .send = choose(4)});
            case 1: return say(Get{.key = 1 + choose(2), .length = length()});
            default: return say(Put{.key = 1 + choose(2), .length = region_size}, region_size, cut_short);
        }
    }
    const script::Bytes request = peer_->requests.front();
    peer_->requests.pop_front();
    const Kind kind = decode<Kind>(request);
    if (kind == Kind::request_to_send) {
        const auto send = decode<RequestToSend>(request);
        say(ClearToSend{
            .head = {.flags = static_cast<uint8_t>(choose(4))}, .send = send.send, .length = send.length});
    } else if (kind == Kind::clear_to_send) {
        const auto clearance = decode<ClearToSend>(request);
        if (clearance.head.flags & ClearToSend::rdma)
            return say(Written{{}, clearance.receive, clearance.length});
        say(Data{.operation = clearance.receive}, clearance.length, cut_short);
    } else if (kind == Kind::get) {
        say(Data{.operation = decode<Get>(request).operation}, decode<Get>(request).length, cut_short);
    } else if (kind == Kind::atomic) {
        say(Result{.operation = decode<Atomic>(request).operation});
    } else {
        say(Lease{.head = {.code = static_cast<uint16_t>(choose(4))},
                  .key = decode<AskLease>(request).key,
                  .length = UINT32_MAX});
    }
}

void Conversation::hang_up() {
    overhear(*peer_);
    peer_->requests.clear();
    if (const auto wire = std::exchange(peer_->wire, {})) wire->hang_up();
}

void Conversation::post_receive() {
    void* const user = reinterpret_cast<void*>(++posted_);
    std::vector<uint8_t> buffer(length());
    if (accepted(weir_receive(worker_, peer_->handle, 0, buffer.data(), buffer.size(), user, nullptr)))
        buffers_[user] = std::move(buffer);
}

void Conversation::call_weir() {
    constexpr uint32_t flags[] = {0, 0, WEIR_DELIVERED, WEIR_MATCHED, WEIR_UNTAGGED, WEIR_MULTIPLE};
    const weir_options options{.size = sizeof options,
                               .flags = flags[choose(std::size(flags))],
                               .ignore = choose(2),
                               .min_space = 8};
    const weir_peer peer = choose(4) == 3 ? WEIR_ANY_PEER : peer_->handle;
    const uint64_t tag = choose(3);
    void* const user = reinterpret_cast<void*>(++posted_);
    std::vector<uint8_t> buffer(length());
    const size_t half = buffer.size() / 2;
    const iovec halves[] = {{buffer.data() + half, buffer.size() - half}, {buffer.data(), half}};
    const weir_atomic_args add{.size = sizeof add,
                               .op = WEIR_ATOMIC_ADD,
                               .type = WEIR_UINT64,
                               .operand = &tag,
                               .fetched = buffer.size() < sizeof tag ? nullptr : buffer.data()};
    const weir_options claiming{.size = sizeof claiming, .flags = WEIR_CLAIM};
    weir_message message{.size = sizeof message};

    weir_status status = WEIR_OK;
    switch (choose(10)) {
        case 0: status = weir_send(worker_, peer, tag, buffer.data(), buffer.size(), user, &options); break;
        case 1:
            status = weir_receive(worker_, peer, tag, buffer.data(), buffer.size(), user, &options);
            break;
        case 2: status = weir_receivev(worker_, peer, tag, halves, 2, user, &options); break;
        case 3: status = weir_put(worker_, peer, tag, 0, buffer.data(), buffer.size(), user, &options); break;
        case 4: status = weir_getv(worker_, peer, tag, 0, halves, 2, user, &options); break;
        case 5: status = weir_atomic(worker_, peer, tag, 0, &add, user, &options); break;
        case 6: status = weir_flush(worker_, peer, user, &options); break;
        case 7:
            status = weir_probe(worker_, peer, tag, &message, &claiming);
            if (status == WEIR_OK)
                status = weir_receive_claimed(worker_, message.claim, halves, 2, user, nullptr);
            break;
        case 8: weir_cancel(worker_, reinterpret_cast<void*>(posted_ - choose(8))); return;
        default: weir_peer_disconnect(worker_, peer); return;
    }
    if (accepted(status)) buffers_[user] = std::move(buffer);
}

void Conversation::poll() {
    for (int round = 0; round < 3; ++round) {
        weir_completion completions[32];
        size_t count = 0;
        insist(accepted(weir_poll(worker_, completions, std::size(completions), &count)), "a poll succeeds");
        for (const weir_completion& done : std::span(completions, count)) {
            if (done.status != WEIR_OK) insist_on_a_sentence(done.error);
            insist(!keyed_ || done.kind != WEIR_EVENT_PEER_ARRIVED, "nobody gets in without the key");
            for (Peer& peer : peers_) {
                if (done.kind == WEIR_EVENT_PEER_LOST && done.peer == peer.handle) peer.session = 0;
            }
            if (done.kind == WEIR_EVENT_PEER_ARRIVED || done.kind == WEIR_EVENT_PEER_LOST) continue;
            insist(buffers_.contains(done.user), "an operation completes once");
            insist(done.kind != WEIR_RECEIVE || done.length <= buffers_[done.user].size(),
                   "a message fits its buffer");
            if (!(done.flags & WEIR_MORE)) buffers_.erase(done.user);
        }
    }
    for (Peer& peer : peers_) overhear(peer);
}

void Conversation::overhear(Peer& peer) {
    while (const auto frame = peer.wire ? peer.wire->receive() : std::nullopt) {
        if (frame->empty()) continue;
        const auto kind = script::decode<wire::Kind>(*frame);
        peer.heard += wire::is_counted(kind);
        if (is_request(kind)) peer.requests.push_back(*frame);
        if (kind == wire::Kind::open) {
            const auto open = script::decode<wire::Open>(*frame);
            if (std::exchange(peer.session, open.session) != open.session) peer.heard = peer.told = 0;
        }
        for (size_t at = 8; at + 8 <= std::min<size_t>(frame->size(), 48); at += 8) {
            std::memcpy(&overheard_.emplace_back(), &(*frame)[at], 8);
        }
    }
    if (overheard_.size() > 16) overheard_.erase(overheard_.begin(), overheard_.end() - 16);
}

}  // namespace weir::fuzz
