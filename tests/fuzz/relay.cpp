#include "tests/fuzz/relay.hpp"

namespace weir::test {
namespace {

bool is_counted(const script::Parcel& parcel) {
    return !parcel.frame.empty() && wire::is_counted(decode<wire::Kind>(parcel.frame));
}

void hang_up(const std::optional<Wire>& end) {
    if (end) end->hang_up(WEIR_AGAIN);
}

}  // namespace

Relay::Relay(const Context& context, script::Abilities abilities, size_t winner, uint32_t seed)
    : abilities_(abilities), random_(seed) {
    for (Side& side : sides_) {
        side.worker = std::make_unique<Worker>(context);
        side.incarnation = script::incarnation_of(*side.worker);
    }
    const auto identity = [&](size_t side) { return script::identity_in(sides_[side].worker->address()); };
    if (identity(winner) < identity(1 - winner)) std::swap(sides_[0], sides_[1]);
}

void Relay::disconnect() {
    sever_all();
    for (const Path& path : paths_) {
        hang_up(path.ends[path.unaware]);
        for (const size_t side : {0, 1})
            eventually(
                [&] { return sides_[side].worker->poll(), !path.ends[side] || !path.ends[side]->open(); });
    }
    for (Side& side : sides_) side.worker->poll();
}

void Relay::evict(size_t side) {
    Worker& worker = *sides_[side].worker;
    const auto dial = [&](uint64_t identity) {
        return Wire::dial(sides_[side].incarnation, encode(script::hello_from(identity, worker.address())));
    };
    const uint64_t before = worker.counter("script.evictions");
    const Wire strangers[] = {dial(1), dial(2)};
    eventually([&] { return worker.poll(), worker.counter("script.evictions") > before; });
    for (const Wire& stranger : strangers) stranger.hang_up();
}

void Relay::until(const std::function<bool()>& condition) {
    eventually([&] { return step(), condition(); });
}

void Relay::finish(const std::vector<Operation>& operations) {
    for (const Operation& operation : operations) {
        if (!operation.done()) until([&] { return operation.done(); });
        operation.succeed();
    }
}

void Relay::step() {
    for (const size_t side : {0, 1}) {
        sides_[side].worker->poll();
        while (const auto dial = Wire::pick_up(sides_[side].incarnation, abilities_))
            paths_.emplace_back(Path{side}).ends[side] = dial;
    }
    paths_.remove_if([&](Path& path) {
        const auto is_open = [&](size_t side) { return path.ends[side] && path.ends[side]->open(); };
        if (path.broken) {
            if (path.lag > 0 && --path.lag == 0) hang_up(path.ends[path.unaware]);
            const bool is_over = !is_open(0) && !is_open(1);
            discard(path, 0), discard(path, 1);
            return is_over;
        }
        path.answered ? carry(path, random_() % 2) : greet(path);
        return false;
    });
}

void Relay::greet(Path& path) {
    const Wire& near = *path.ends[path.dialler];
    std::optional<Wire>& far = path.ends[1 - path.dialler];
    if (!far) {
        if (holds()) far = Wire::dial(sides_[1 - path.dialler].incarnation, near.greeting(), abilities_);
    } else if (const Bytes reply = far->greeting(); !reply.empty() && holds()) {
        path.answered = decode<wire::Reply>(reply).verdict == wire::Verdict::welcome;
        path.broken = !path.answered;
        near.answer(reply, path.answered);
    }
}

void Relay::carry(Path& path, size_t from) {
    const Wire &near = *path.ends[from], &far = *path.ends[1 - from];
    const bool was_open = near.open();
    if (!far.open()) return was_open ? void() : sever(path);
    const std::optional<script::Parcel> parcel = near.take();
    if (!parcel) return was_open ? void() : sever(path);
    if (!parcel->move_bytes) return carry_frame(path, from, *parcel);
    if (!holds()) return;
    parcel->move_bytes();
    if (holds()) near.finish(*parcel);
}

void Relay::carry_frame(Path& path, size_t from, const script::Parcel& parcel) {
    const Wire& far = *path.ends[1 - from];
    const size_t length = parcel.bulk_payload.size();
    if (!holds()) {
        sides_[from].losses += is_counted(parcel);
        return;
    }
    if (length > 0 && !fuses_.empty() && fuses_.front()-- == 0) {
        fuses_.pop_front();
        payload_fuse_ = length / 2;
    }
    const size_t arriving = length > 0 ? std::exchange(payload_fuse_, {}).value_or(length) : 0;
    far.send_part(parcel.frame, parcel.bulk_payload, arriving);
    note_arrival(from, parcel, arriving);
    if (arriving < length) sever_all();
}

void Relay::note_arrival(size_t from, const script::Parcel& parcel, size_t arriving) {
    Arrivals& arrivals = sides_[1 - from].arrivals;
    sides_[from].losses += arriving < parcel.bulk_payload.size();
    const auto kind = decode<wire::Kind>(parcel.frame);
    if (kind == wire::Kind::data || kind == wire::Kind::put) {
        arrivals.payload += parcel.frame.size() + arriving -
                            (kind == wire::Kind::put ? sizeof(wire::Put) : sizeof(wire::Data));
    } else if (kind == wire::Kind::open) {
        session_ = decode<wire::Open>(parcel.frame).session;
    } else if (wire::is_counted(kind)) {
        ++arrivals.frames[kind];
    }
}

void Relay::discard(Path& path, size_t from) {
    while (const auto parcel = path.ends[from] ? path.ends[from]->take() : std::nullopt)
        sides_[from].losses += is_counted(*parcel);
}

// Whether the network carries one more thing.
bool Relay::holds() {
    if (fuses_.empty() || fuses_.front()-- > 0) return true;
    fuses_.pop_front();
    sever_all();
    return false;
}

void Relay::sever(Path& path) {
    if (std::exchange(path.broken, true)) return;
    path.unaware = random_() % 2;
    path.lag = lag_;
    hang_up(path.ends[1 - path.unaware]);
    if (path.lag == 0) hang_up(path.ends[path.unaware]);
}

void Relay::sever_all() {
    has_broken_ = true;
    for (Path& path : paths_) sever(path);
}

}  // namespace weir::test
