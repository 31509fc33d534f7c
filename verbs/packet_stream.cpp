#include "verbs/packet_stream.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/error.hpp"

namespace weir::verbs {
namespace {

constexpr size_t least_buffer = 128;
constexpr size_t always_affordable = 8 << 10;
// A packet is taken for lost when so many later ones have arrived.
constexpr int overtakers = 3;

size_t padded(size_t length) { return (length + 7) & ~size_t{7}; }
uint32_t low_bits(uint32_t count) { return (uint64_t{1} << count) - 1; }

}  // namespace

// ---- Buffers ----

std::byte* StreamBuffer::reserve(size_t length, bool essential) noexcept {
    if (end_ + length <= bytes_.size()) return &bytes_[end_];
    const std::span<const std::byte> kept = contents();
    if (kept.size() + length <= bytes_.size() && (essential || begin_ >= kept.size() / 2)) {
        std::memmove(bytes_.data(), kept.data(), kept.size());
    } else {
        const size_t size = std::max({kept.size() + length, essential ? 0 : 2 * bytes_.size(), least_buffer});
        if (!essential && (bytes_.size() >= most || (is_memory_short() && size > always_affordable)))
            return nullptr;
        std::vector<std::byte> larger;
        try {
            larger.resize(size);
        } catch (const std::bad_alloc&) {
            return nullptr;
        }
        std::ranges::copy(kept, larger.begin());
        memory_.used += size - bytes_.size();
        bytes_ = std::move(larger);
    }
    end_ -= std::exchange(begin_, 0);
    return &bytes_[end_];
}

void StreamBuffer::consume(size_t length) {
    if ((begin_ += length) < end_) return;
    begin_ = end_ = 0;
    if (is_memory_short()) release();
}

void StreamBuffer::release() {
    if (!empty()) return;
    memory_.used -= bytes_.size();
    bytes_ = std::vector<std::byte>();
}

// ---- Sending ----

std::byte* Outflow::reserve(size_t length) noexcept {
    const size_t record = Inflow::prefix + padded(length);
    try {
        const size_t packets = flights_.size() + (unsent() + record) / payload_ + 1;
        flights_.reserve(std::bit_ceil(std::min<size_t>(packets, Packet::most_window)));
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
    std::byte* place = buffer_.reserve(record, buffer_.empty());
    if (!place) return nullptr;
    const uint64_t words[] = {length, 0};
    std::memcpy(place + record - sizeof(uint64_t), &words[1], sizeof(uint64_t));
    std::memcpy(place, &words[0], sizeof(uint64_t));
    return place + Inflow::prefix;
}

void Outflow::commit(size_t length) { buffer_.commit(Inflow::prefix + padded(length)); }

bool Outflow::may_send_new() const {
    if (unsent() == 0 || in_flight() == Packet::most_window) return false;
    return precedes(next_, granted_) || (in_flight() == 0 && !precedes(next_, announced_));
}

std::span<const std::byte> Outflow::describe(Packet& header) const {
    const uint32_t end = next_ + (unsent() + payload_ - 1) / payload_;
    std::span<const std::byte> bytes;
    header.sequence = next_;
    if (lost_ != 0) {
        const uint32_t index = std::countr_zero(lost_);
        size_t offset = 0;
        for (const Flight& earlier : std::span(flights_).first(index)) offset += earlier.length;
        header.sequence = confirmed_ + index;
        bytes = buffer_.contents().subspan(offset, flights_[index].length);
    } else if (may_send_new()) {
        bytes = buffer_.contents().subspan(bytes_in_flight_, std::min<size_t>(unsent(), payload_));
    }
    header.waiting = std::min<uint32_t>(end - header.sequence, UINT8_MAX);
    return bytes;
}

void Outflow::note_sent(const Packet& header, size_t length) {
    if (precedes(announced_, header.sequence + header.waiting)) announced_ = header.sequence + header.waiting;
    if (length == 0) return;
    if (header.sequence != next_) {
        flights_[header.sequence - confirmed_].sent_at = header.sent_at;
        lost_ &= lost_ - 1;
        return;
    }
    flights_.push_back({static_cast<uint32_t>(length), header.sent_at});
    bytes_in_flight_ += length;
    ++next_;
}

bool Outflow::hear(const Packet& header, News& news) {
    if (precedes(header.received, confirmed_)) return true;  // it was overtaken
    const uint32_t count = header.received - confirmed_;
    if (count > in_flight() || header.window > Packet::most_window) return false;

    size_t bytes = 0;
    for (const Flight& flight : std::span(flights_).first(count)) bytes += flight.length;
    flights_.erase(flights_.begin(), flights_.begin() + count);
    if (count > 0) buffer_.consume(bytes);
    bytes_in_flight_ -= bytes;
    confirmed_ = header.received;
    arrived_ = (uint64_t{arrived_} >> count | uint64_t{header.beyond} << 1) & low_bits(in_flight()) & ~1U;
    lost_ = uint64_t{lost_} >> count & ~arrived_;
    if (header.answers) find_losses(header.echo);

    const bool grants = precedes(granted_, header.received + header.window);
    if (grants) granted_ = header.received + header.window;
    news = {count, count > 0 || grants};
    return true;
}

// Only a packet that went before the one that is answered can be judged by the answer.
void Outflow::find_losses(uint32_t echo) {
    constexpr uint32_t longest_overtaking = 1000;  // microseconds
    for (uint32_t index = 0; index < in_flight(); ++index) {
        const uint32_t sent_at = flights_[index].sent_at;
        if ((arrived_ >> index & 1) || !precedes(sent_at, echo)) continue;
        if (std::popcount(arrived_ >> index) >= overtakers || echo - sent_at > longest_overtaking)
            lost_ |= 1U << index;
    }
}

// ---- Receiving ----

Inflow::~Inflow() {
    for (const Early& each : early_) memory_.early -= each.bytes.size();
}

void Inflow::note_demand(const Packet& header) {
    if (precedes(wanted_, header.sequence + header.waiting)) wanted_ = header.sequence + header.waiting;
}

uint32_t Inflow::grantable() const {
    const uint32_t end = received_ + window();
    return precedes(end, wanted_) ? std::min(wanted_ - end, Packet::most_window - window()) : 0;
}

uint32_t Inflow::grant(uint32_t most) {
    const uint32_t count = std::min(most, grantable());
    granted_ += count;
    return count;
}

void Inflow::describe(Packet& header) const {
    header.received = received_;
    header.window = window();
    for (const Early& each : early_) header.beyond |= 1U << (each.sequence - received_ - 1);
}

// One that is not kept is sent again.
bool Inflow::keep_early(uint32_t sequence, std::span<const std::byte> bytes) {
    if (sequence - received_ >= window() || memory_.early > StreamMemory::ample ||
        std::ranges::find(early_, sequence, &Early::sequence) != early_.end())
        return false;
    early_.push_back({sequence, {bytes.begin(), bytes.end()}});
    memory_.early += bytes.size();
    return true;
}

std::vector<std::byte> Inflow::take_early() {
    const auto found = std::ranges::find(early_, received_, &Early::sequence);
    if (found == early_.end()) return {};
    std::vector<std::byte> bytes = std::move(found->bytes);
    early_.erase(found);
    memory_.early -= bytes.size();
    return bytes;
}

// Takes from `bytes` up to the end of a frame, and gives that frame if it is whole.
std::span<const std::byte> Inflow::next_frame(std::span<const std::byte>& bytes, size_t max_frame) {
    if (bytes.size() % prefix != 0)
        fail(WEIR_ERR_PROTOCOL, "it sent a packet of {} bytes, which is not padded", bytes.size());
    if (frame_length_ == 0) {
        uint64_t length = 0;
        std::memcpy(&length, bytes.data(), prefix);
        if (length - 1 >= max_frame)
            fail(WEIR_ERR_PROTOCOL, "it sent a frame of {} bytes, outside 1 to {}", length, max_frame);
        bytes = bytes.subspan(prefix);
        if (padded(length) <= bytes.size())
            return std::exchange(bytes, bytes.subspan(padded(length))).first(length);
        frame_length_ = length;
    }
    const size_t missing = padded(frame_length_) - partial_.contents().size();
    std::byte* place = partial_.reserve(missing, true);
    if (!place) throw std::bad_alloc();
    const size_t count = std::min(missing, bytes.size());
    std::ranges::copy(bytes.first(count), place);
    partial_.commit(count);
    bytes = bytes.subspan(count);
    return count < missing ? std::span<const std::byte>()
                           : partial_.contents().first(std::exchange(frame_length_, 0));
}

}  // namespace weir::verbs
