#include "lib/protocol/striping.hpp"

#include <algorithm>
#include <bit>

#include "lib/base/best_effort.hpp"

namespace weir {
namespace {

constexpr uint64_t longest_load = 64 << 20;  // what a break may cost
constexpr size_t shortest_slice = 64 << 10;
constexpr size_t longest_slice = 512 << 10;
constexpr size_t slices_per_load = 16;
constexpr size_t window = 16;  // slices under way on one stripe
constexpr size_t first_window = 2;
// A stripe that has had nothing for so long is tried afresh, since it may have become faster.
constexpr Time speed_span = second;
constexpr double fading = 15.0 / 16;

bool is_own(const Link& stripe) { return stripe.was_dialled() && stripe.is_up(); }

size_t count_own(const Channel& link) {
    return std::ranges::count_if(link.stripes(), [](const Link* stripe) { return is_own(*stripe); });
}

Channel& link_of(const Channel& stripe) { return Channel::of(stripe.main_connection()); }

const weir_registration* pin_for(const Channel& stripe, const Load& load) {
    const Registrar* registrar = stripe.rail().driver.registrar();
    const bool has_key =
        (load.keys.head.code >> stripe.far_port() & 1) && stripe.stripes_opened() <= load.keys.stripes_opened;
    return has_key && stripe.max_rdma() ? load.operation->transfer.pin.on(*registrar) : nullptr;
}

bool can_carry(const Channel& stripe, const Load& load) {
    return is_own(stripe) && (load.keys.head.code ? pin_for(stripe, load) != nullptr : stripe.max_bulk() > 0);
}

// Its receiver has taken the receive back.
bool is_rewound(const Load& load) {
    return load.operation->kind == WEIR_SEND && !load.operation->transfer.matched;
}

bool has_more(const Load& load) {
    return load.cut < load.bytes.size() && !load.is_refused && !is_rewound(load) &&
           load.operation->transfer.verdict == WEIR_OK;
}

size_t next_length(const Load& load) {
    const size_t usual = std::clamp(load.bytes.size() / slices_per_load, shortest_slice, longest_slice);
    return std::min(usual, load.bytes.size() - load.cut);
}

Load* next_load(Channel& link) {
    if (!link.loads) return nullptr;
    const auto found = std::ranges::find_if(link.loads->queue, has_more);
    return found == link.loads->queue.end() ? nullptr : &*found;
}

// The one that would have the next slice there first; or null, if that must be waited for.
Channel* choose_stripe(Channel& link, const Load& load) {
    const Time time = now();
    Channel* best = nullptr;
    double soonest = 0;
    for (Link* each : link.stripes()) {
        auto& stripe = static_cast<Channel&>(*each);
        if (!can_carry(stripe, load)) continue;
        Loads* own = stripe.loads.get();
        if (own && own->flights.empty() && time > own->last_landing + speed_span)
            own->bytes_moved = own->time_taken = 0;
        if (!own || own->bytes_moved == 0) {
            if (!own || own->flights.size() < first_window) return &stripe;
            continue;
        }
        const double wait =
            static_cast<double>(own->backlog + next_length(load)) * own->time_taken / own->bytes_moved;
        if (!best || wait < soonest) best = &stripe, soonest = wait;
    }
    return best && best->loads->flights.size() < window ? best : nullptr;
}

}  // namespace

Loads& Striping::loads_of(Channel& link) {
    if (!link.loads) link.loads = std::make_unique<Loads>();
    return *link.loads;
}

// ---- Starting ----

bool Striping::has_stripes(Channel& link) {
    stripes_.want(link);
    return count_own(link) > 1;
}

// The bytes are pinned once for each stripe. Where that is too much, some go without.
uint64_t Striping::share_among(size_t stripes) const {
    const uint64_t whole = transfers_.pin_chunk();
    return stripes < 2 || whole < 2 * least_load ? 0 : std::max(whole / stripes, least_load);
}

size_t Striping::start_slices(Channel& link, Operation& operation, uint64_t most, wire::Slice heading) {
    const std::span<std::byte> piece = operation.buffer.piece(operation.transfer.done);
    const size_t length = std::min<uint64_t>({most, piece.size(), longest_load});
    if (link.max_rdma() || (length < least_load && length < most)) return 0;
    heading.at = operation.transfer.done;
    return start(link, {.operation = &operation, .bytes = piece.first(length), .heading = heading});
}

size_t Striping::start_rdma(Channel& link, Operation& operation, uint64_t most, Direction direction,
                            uint64_t address, const HeldKeys& keys, bool is_readable) {
    const uint64_t share = share_among(count_own(link));
    if (std::popcount(keys.head.code) < 2 || share == 0) return 0;
    const uint32_t access = direction == Direction::read ? WEIR_REGISTER_LOCAL_WRITE : 0;
    const size_t length = transfers_.pin(link, operation, std::min(most, share), access);
    if (length < least_load) return 0;
    const std::span<std::byte> bytes = operation.buffer.piece(operation.transfer.done).first(length);
    Pin& pin = operation.transfer.pin;
    for (const Link* stripe : link.stripes()) {
        Registrar* registrar = stripe->rail().driver.registrar();
        if (is_own(*stripe) && registrar)
            pin.ensure(*registrar, [&](Registrar& each) { return each.pin(bytes.data(), length, access); });
    }
    return start(link, {.operation = &operation,
                        .bytes = bytes,
                        .direction = direction,
                        .address = address,
                        .keys = keys,
                        .is_readable = is_readable});
}

size_t Striping::start(Channel& link, const Load& load) {
    const auto is_able = [&](const Link* stripe) {
        return can_carry(static_cast<const Channel&>(*stripe), load);
    };
    if (std::ranges::count_if(link.stripes(), is_able) < 2) return 0;
    std::list<Load> fresh;
    const auto lend = [&] {
        loads_of(link);
        fresh.push_back(load);
        fresh.front().token = &transfers_.lend_to_stripes(link, *load.operation, load.bytes.size());
    };
    if (!best_effort(lend)) return 0;
    link.loads->queue.splice(link.loads->queue.end(), fresh);
    hand_out(link);
    return load.bytes.size();
}

std::optional<wire::Keys> Striping::take_keys(Channel& link) {
    return link.loads ? std::exchange(link.loads->keys, std::nullopt) : std::nullopt;
}

// ---- Moving ----

void Striping::hand_out(Channel& link) {
    const Load* load = next_load(link);
    if (Channel* stripe = load ? choose_stripe(link, *load) : nullptr) sessions_.wake(*stripe);
}

Flow Striping::send_next(Channel& stripe) {
    Loads& own = loads_of(stripe);
    if (own.answers.size() > (own.missing > 0 ? 1U : 0U)) {
        if (stripe.tell(own.answers.front()) == Flow::blocked) return Flow::blocked;
        own.answers.pop_front();
        return Flow::moved;
    }
    if (own.fence) return send_fence(stripe);
    Channel& link = link_of(stripe);
    Load* load = stripe.was_dialled() ? next_load(link) : nullptr;
    Channel* chosen = load ? choose_stripe(link, *load) : nullptr;
    if (chosen == &stripe) return send_slice(stripe, *load);
    if (chosen) sessions_.wake(*chosen);
    if (!load && link.loads) end_loads(link);  // one may have been stopped before its first slice
    return Flow::idle;
}

Flow Striping::send_slice(Channel& stripe, Load& load) {
    Loads& own = *stripe.loads;
    const bool by_rdma = load.keys.head.code != 0;
    const size_t length = std::min(next_length(load), by_rdma ? stripe.max_rdma() : stripe.max_bulk());
    Flight& flight = own.flights.emplace_back(Flight{&load, length, now(), 2});
    bool has_gone = false;
    if (by_rdma) {
        const weir_transfer transfer{.size = sizeof transfer,
                                     .local = load.bytes.data() + load.cut,
                                     .length = length,
                                     .registration = pin_for(stripe, load),
                                     .remote_address = load.address + load.cut,
                                     .remote_key = load.keys.keys[stripe.far_port()],
                                     .token = &flight};
        has_gone = stripe.start_rdma(load.direction, transfer);
        if (load.direction == Direction::read) {
            --flight.awaited;
        } else if (has_gone) {
            own.fence = Remote{transfer.remote_address + length - 1, transfer.remote_key};
        }
        if (has_gone) stripe.rail().counters.rdma_bytes += length;
    } else {
        wire::Slice heading = load.heading;
        heading.at += load.cut;
        const weir_bulk bulk{.size = sizeof bulk,
                             .header = &heading,
                             .header_length = sizeof heading,
                             .payload = load.bytes.data() + load.cut,
                             .length = length,
                             .flags = load.operation->flags & WEIR_NO_CANCEL ? WEIR_BULK_LEND_PAGES : 0,
                             .token = &flight};
        int copied = 0;
        has_gone = stripe.send_bulk(bulk, copied);
        flight.awaited -= copied != 0;
        flight.awaits_answer = true;
    }
    if (!has_gone) return own.flights.pop_back(), Flow::blocked;
    own.backlog += length;
    load.cut += length;
    ++load.flights;
    return Flow::moved;
}

// An adapter acknowledges a write before it is in memory, and word of it will go by another adapter. A read
// of those bytes on the same path shows that they are there, and so does the answer to a frame.
Flow Striping::send_fence(Channel& stripe) {
    Loads& own = *stripe.loads;
    Flight& flight = own.flights.back();
    const weir_transfer read{.size = sizeof read,
                             .local = &flight.read_back,
                             .length = 1,
                             .remote_address = own.fence->address,
                             .remote_key = own.fence->key,
                             .token = &flight};
    flight.awaits_answer = !flight.load->is_readable;
    const bool has_gone = flight.awaits_answer
                              ? stripe.tell(wire::Slice{{.flags = wire::Slice::written}}) == Flow::moved
                              : stripe.start_rdma(Direction::read, read);
    if (!has_gone) return flight.awaits_answer = false, Flow::blocked;
    own.fence.reset();
    return Flow::moved;
}

// ---- Ending ----

void Striping::on_done(Channel& stripe, Flight& flight) {
    --flight.awaited;
    land(stripe);
}

// All of a put must go into one region, though another may take its key meanwhile.
void Striping::on_landed(Channel& stripe, const wire::Landed& landed) {
    Loads& own = loads_of(stripe);
    const auto found = std::ranges::find(own.flights, true, &Flight::awaits_answer);
    wire::require(found != own.flights.end(), "word of a slice that was never sent");
    Flight& flight = *found;
    flight.awaits_answer = false;
    if (Load& load = *flight.load; load.heading.head.flags & wire::Slice::of_put) {
        Transfer& transfer = load.operation->transfer;
        transfer.wrote |= landed.region != 0;
        if (transfer.region == 0 && !load.is_refused) transfer.region = landed.region;
        load.is_refused |= (landed.head.flags & wire::Landed::refused) || landed.region != transfer.region;
        if (load.is_refused) transfer.region = 0;
    }
    on_done(stripe, flight);
}

void Striping::land(Channel& stripe) {
    Loads& own = *stripe.loads;
    Channel& link = link_of(stripe);
    for (; !own.flights.empty() && own.flights.front().awaited == 0; own.flights.pop_front()) {
        const Flight& flight = own.flights.front();
        const Time time = now();
        const Time began = std::max(flight.began, std::exchange(own.last_landing, time));
        own.time_taken = own.time_taken * fading + static_cast<double>(time - began);
        own.bytes_moved = own.bytes_moved * fading + static_cast<double>(flight.length);
        own.backlog -= flight.length;
        --flight.load->flights;
        stripe.count_striped(flight.length);
        link.pipeline.advance();
    }
    end_loads(link);
    hand_out(link);
}

void Striping::end_loads(Channel& link) {
    link.loads->queue.remove_if([&](const Load& load) {
        if (load.flights > 0 || has_more(load)) return false;
        if (Operation& access = *load.operation;
            load.is_refused && load.cut < load.bytes.size() && access.transfer.verdict == WEIR_OK) {
            access.transfer.done = load.token->offset;
            access.step = Step::accessing;
        }
        link.take_back_token();
        transfers_.on_done(link, *load.token);
        sessions_.wake(link);
        return true;
    });
}

void Striping::on_revoke(Channel& link, uint64_t key) {
    if (!link.loads) return;
    for (Load& load : link.loads->queue) {
        const Operation& access = *load.operation;
        load.is_refused |= (access.kind == WEIR_PUT || access.kind == WEIR_GET) && access.key() == key;
    }
    end_loads(link);
}

bool Striping::holds_back(Channel& link, const wire::Withdraw& withdraw) {
    if (!link.loads) return false;
    end_loads(link);
    return std::ranges::any_of(link.loads->queue, [&](const Load& load) {
        return withdraw.head.flags & wire::Withdraw::rewound ? is_rewound(load)
                                                             : load.operation->id() == withdraw.send;
    });
}

// ---- At the other side ----

uint64_t Striping::share_to_pin(const Channel& link) const {
    const auto count =
        std::ranges::count_if(link.stripes(), [](const Link* each) { return is_peers(*each); });
    return link.max_rdma() ? share_among(count) : 0;
}

void Striping::on_slice(Channel& stripe, const wire::Slice& slice, uint64_t length) {
    Loads& own = loads_of(stripe);
    const bool is_question = slice.head.flags & wire::Slice::written;
    wire::require(!stripe.was_dialled() && is_question == (length == 0) && own.answers.size() < window,
                  "a slice out of turn");
    if (is_question) sessions_.wake(stripe), link_of(stripe).pipeline.advance();
    own.answers.emplace_back();
    own.arriving = slice;
    own.missing = length;
}

void Striping::on_placed(Channel& stripe, size_t length) {
    Loads& own = *stripe.loads;
    own.arriving.at += length;
    stripe.count_striped(length);
    link_of(stripe).pipeline.advance();
    if ((own.missing -= length) == 0) sessions_.wake(stripe);
}

}  // namespace weir
