#include "verbs/endpoint.hpp"

#include <algorithm>
#include <cstring>

#include "verbs/cold_link.hpp"
#include "verbs/rc_link.hpp"
#include "verbs/xrc_link.hpp"

namespace weir::verbs {
namespace {

constexpr size_t most_unanswered = 256;
constexpr int most_rounds = 16;  // enough to answer a mailbox full of dials

}  // namespace

Endpoint::Endpoint(Device& on, const weir_core& worker, const Sizes& fitted)
    : device(on),
      core(worker),
      sizes(fitted),
      charge(device.settings().host, sizes.fixed_bytes()),
      slots(device.settings().host, sizes),
      pool(device, sizes.pool_bytes(), IBV_ACCESS_LOCAL_WRITE),
      works(pool, sizes),
      cq(device, domain, core, sizes.cq_entries),
      receives(device, domain.pd(), cq, pool, Kind::frame, sizes.private_receives(), sizes),
      agenda(core),
      mailbox(device, domain.pd(), cq, agenda, arp_patience, pool, sizes),
      xrc(sizes.xrc ? std::make_unique<Xrc>(*this) : nullptr),
      past_epochs_(std::clamp(4 * sizes.queue_pairs, 128U, 4096U)) {
    if (device.xrcd() && !xrc) {
        device.settings().log(WEIR_LOG_INFO, "XRC needs room for 4 queue pairs, so this worker uses RC");
    }
}

Endpoint::~Endpoint() {
    try {
        close_all();
    } catch (const std::bad_alloc&) {
        // The peers will find out by probing.
    }
}

// Telling the peers spares each of them a retry window.
void Endpoint::close_all() {
    std::vector<std::pair<Path, uint64_t>> farewells;
    for (const auto& [epoch, link] : links_) {
        if (link->known_to_peer()) farewells.emplace_back(link->path(), other_end(epoch));
    }
    indices_ = 0;
    links_.clear();
    for (const auto& [path, epoch] : farewells)
        mailbox.send(path, {.message = Message::closed, .epoch = epoch});
    const Time deadline = now() + 20 * millisecond;
    for (auto found = leftovers_.completions; mailbox.sending() && now() < deadline; found = cq.poll()) {
        for (const ibv_wc& completion : found) {
            if (kind_of(completion.wr_id) == Kind::datagram) mailbox.complete(completion);
        }
        if (!mailbox.sending()) break;
    }
}

// ---- The port ----

void Endpoint::follow_port() {
    device.catch_up();
    mailbox.follow_partition();
}

weir_rail Endpoint::rail() {
    follow_port();
    weir_rail rail = device.port().rail();
    device.name().copy(rail.name, sizeof rail.name - 1);
    rail.part = address().part();
    return rail;
}

Path Endpoint::path_for(const weir_dial& dial) {
    const Address peer = Address::from(dial.part);
    follow_port();
    device.require_usable();
    return device.port().path_to(peer);
}

// ---- Links ----

Link& Endpoint::add(Carrier carrier, const Path& path, uint64_t epoch) {
    if (carrier == Carrier::datagrams)
        return *links_.emplace(epoch, std::make_unique<ColdLink>(*this, path, epoch)).first->second;
    if (free_indices_.empty()) {
        connections_.resize(indices_ + 1);
        free_indices_.reserve(connections_.capacity());  // so that remove() can't fail
        free_indices_.push_back(indices_++);
    }
    const uint32_t index = free_indices_.back();
    std::unique_ptr<Connection> owned;
    if (carrier == Carrier::xrc) {
        owned = std::make_unique<XrcLink>(*this, path, epoch, index);
    } else {
        owned = std::make_unique<RcLink>(*this, path, epoch, index);
    }
    Connection& link = *owned;
    links_.emplace(epoch, std::move(owned));
    free_indices_.pop_back();
    return *(connections_[index] = &link);
}

void Endpoint::remove(Link& link) {
    if (link.epoch() & 1) memory_of(link.epoch()) = link.epoch();
    if (!link.is_cold()) {
        const uint32_t index = static_cast<Connection&>(link).index();
        connections_[index] = nullptr;
        free_indices_.push_back(index);
    }
    links_.erase(link.epoch());
    weir_reason no_memory;
    if (links_.bucket_count() > 512 + 8 * links_.size()) guarded(&no_memory, [&] { links_.rehash(0); });
}

void Endpoint::break_links() {
    for (const auto& [epoch, link] : links_) link->check_adapter();
}

// Pairs are shared with links that others dial, and those always come to the primary GID.
Link& Endpoint::connect(const weir_dial& request, weir_owner* owner) {
    const Path path = path_for(request);
    const bool shared = xrc && path.peer.xrc_domain != 0 && path.gid_index == device.port().primary().index;
    return dial(shared ? Carrier::xrc : Carrier::rc, path, request, owner);
}

Link& Endpoint::connect_cold(const weir_dial& request, weir_owner* owner) {
    return dial(Carrier::datagrams, path_for(request), request, owner);
}

Link& Endpoint::dial(Carrier carrier, const Path& path, const weir_dial& dial, weir_owner* owner) {
    mailbox.check_route(path);
    Link& link = add(carrier, path, random_bits() & ~uint64_t{1});
    try {
        link.dial(dial, owner);
    } catch (const std::exception&) {
        remove(link);
        throw;
    }
    return link;
}

void Endpoint::hear(std::span<const std::byte> bytes) {
    if (bytes.size() >= sizeof(Packet) &&
        static_cast<Message>(bytes[offsetof(Packet, message)]) == Message::packet)
        return hear_packet(bytes);
    if (const std::optional<Datagram> datagram = Mailbox::parse(bytes)) hear(*datagram);
}

void Endpoint::hear_packet(std::span<const std::byte> bytes) {
    Packet packet;
    std::memcpy(&packet, bytes.data(), sizeof packet);
    if (packet.version != Datagram::present_version) return;
    if (const auto found = links_.find(packet.epoch); found != links_.end()) {
        if (found->second->is_cold())
            static_cast<ColdLink&>(*found->second).hear_packet(packet, bytes.subspan(sizeof packet));
    } else if (packet.from.plausible() && (packet.asks || bytes.size() > sizeof packet)) {
        hear_stranger({.message = Message::packet, .from = packet.from, .epoch = packet.epoch});
    }
}

void Endpoint::hear(const Datagram& datagram) {
    const auto found = links_.find(datagram.epoch);
    if (found != links_.end()) {
        Link& link = *found->second;
        const Message message = datagram.message;
        if (message == Message::accept || message == Message::refuse || message == Message::bound)
            pacer.note_answer();
        return link.hear(datagram);
    }
    try {
        hear_stranger(datagram);
    } catch (const std::bad_alloc&) {
        // As if it were lost.
    }
}

void Endpoint::hear_stranger(const Datagram& datagram) {
    const Port::Source& source = device.port().primary();
    if (datagram.from.network != source.network) return;
    const Path path{datagram.from, source.index};
    const auto answer = [&](Message message) {
        mailbox.send(path, {.message = message, .epoch = other_end(datagram.epoch)});
    };

    if (datagram.asks_about_link()) return answer(Message::closed);
    if (!(datagram.epoch & 1)) return;
    if (datagram.message == Message::closed)
        memory_of(datagram.epoch) = datagram.epoch;  // it overtook its request
    const Carrier carrier = datagram.terms.carrier;
    if (datagram.message != Message::request || !sound(datagram.terms) || (carrier == Carrier::xrc && !xrc))
        return;
    if (memory_of(datagram.epoch) == datagram.epoch) return answer(Message::closed);
    if (unanswered_ >= most_unanswered) return answer(Message::wait);

    Link& link = add(carrier, path, datagram.epoch);
    link.note_request(datagram.terms);
    ++unanswered_;
    (link.is_cold() ? core.requested_cold : core.requested)(&core, &link, datagram.greeting,
                                                            datagram.greeting_length);
}

// ---- Progress ----

bool Endpoint::take(int count) {
    dispatch(cq.fetched(count));
    return count > 0;
}

[[gnu::noinline]] bool Endpoint::poll_with_tasks() {
    dispatch(std::exchange(leftovers_.completions, {}));
    for (int round = 0; round < most_rounds; ++round) {
        agenda.run(now());
        dispatch(cq.poll());
        if (agenda.idle() && !mailbox.has_backlog()) break;
    }
    return true;
}

[[gnu::always_inline]] inline void Endpoint::dispatch(std::span<const ibv_wc> completions) {
    for (const ibv_wc& completion : completions) {
        if (kind_of(completion.wr_id) != Kind::frame) {
            dispatch_rest(completion);
            continue;
        }
        Connection* link = link_at(completion.imm_data);
        if (completion.status == IBV_WC_SUCCESS && link) [[likely]]
            link->receive(reinterpret_cast<std::byte*>(completion.wr_id), completion.byte_len,
                          completion.qp_num);
        receives.give_back(completion.wr_id);
    }
}

[[gnu::noinline]] void Endpoint::dispatch_rest(const ibv_wc& completion) {
    const Kind kind = kind_of(completion.wr_id);
    if (kind == Kind::work) {
        Work& work = *object_of<Work>(completion.wr_id);
        work.link->queue().complete(work, completion.status);
    } else if (kind == Kind::shared_frame) {
        Connection* link = link_at(completion.imm_data);
        if (completion.status == IBV_WC_SUCCESS && link) {
            link->receive_shared(object_of<std::byte>(completion.wr_id), completion.byte_len);
        }
        xrc->receives.give_back(completion.wr_id);
    } else if (const std::span<const std::byte> bytes = mailbox.complete(completion); !bytes.empty()) {
        hear(bytes);
        mailbox.give_back(completion);
    } else {
        courier.on_room();
    }
}

bool Endpoint::arm() {
    if (!agenda.idle()) return false;
    leftovers_.completions = cq.arm();
    if (!leftovers_.completions.empty()) agenda.soon(leftovers_);
    return agenda.idle();
}

void Endpoint::tick(Time now) {
    poll();  // an answer that has come makes a repeat needless
    agenda.release_due(now);
    poll();
}

Endpoint::Counters Endpoint::counters() const {
    return {{{"queue_pairs.used", slots.used()},
             {"queue_pairs.peak", slots.peak()},
             {"queue_pairs.limit", slots.limit()},
             {"address_handles.used", mailbox.handles().used()},
             {"address_handles.peak", mailbox.handles().peak()},
             {"address_handles.limit", mailbox.handles().limit()},
             {"cq_entries.used", sizes.cq_entries - works.left()},
             {"cq_entries.peak", sizes.cq_entries - sizes.works() + works.peak()},
             {"cq_entries.limit", sizes.cq_entries},
             {"signalled", counts.signalled},
             {"send_stalls", counts.send_stalls},
             {"datagrams", mailbox.sent()},
             {"resends", counts.resends},
             {"pooled_bytes", counts.pooled_bytes},
             {"receive_buffers", receives.buffers() + (xrc ? xrc->receives.buffers() : 0)},
             {"reposts", receives.reposts() + (xrc ? xrc->receives.reposts() : 0)},
             {"receive_stalls", receives.stalls() + (xrc ? xrc->receives.stalls() : 0)},
             {"xrc.initiators", slots.count(Use::initiator)},
             {"xrc.targets", slots.count(Use::target)},
             {"xrc.rebuilds", xrc ? xrc->rebuilds : 0},
             {"xrc.replays", xrc ? xrc->replays : 0}}};
}

}  // namespace weir::verbs
