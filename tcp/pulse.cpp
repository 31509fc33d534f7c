#include "tcp/pulse.hpp"

#include <linux/tcp.h>

#include <algorithm>
#include <optional>

#include "tcp/socket.hpp"

namespace weir::tcp {
namespace {

constexpr Time clock_error = 50 * millisecond;  // the kernel gives these times in jiffies
// A live kernel ignores a probe that comes within 500 ms of the last. By now it has answered the next one.
constexpr Time probe_rate_limit = 2 * second;

Time silence_of(const tcp_info& state) {
    return std::min(state.tcpi_last_ack_recv, state.tcpi_last_data_recv) * millisecond;
}

// How long ago, at least, a timer fired that was set for `delay` at the last answer. It may be 1/8 late.
Time since_timer(Time silence, Time delay) { return silence - std::min(silence, delay + delay / 7); }

// The least age of the oldest question that is still open, if one is.
std::optional<Time> age_of_question(const tcp_info& state) {
    const Time silence = silence_of(state);
    if (state.tcpi_unacked > 0) {
        const Time since_sent = state.tcpi_last_data_sent * millisecond;
        if (since_sent < silence) return since_sent;
        // A retransmission that found no route leaves no trace.
        if (const Time overdue = since_timer(silence, state.tcpi_rto * microsecond)) return overdue;
    }
    return state.tcpi_probes > 0 ? std::optional<Time>(0) : std::nullopt;
}

}  // namespace

KeepAlive::KeepAlive(Time peer_timeout) : patience(peer_timeout / 2) {
    const int seconds = std::clamp<Time>((patience + second - 1) / second, 1, 3 * INT16_MAX);
    idle_seconds = std::max(seconds / 3, 1);
    interval_seconds = std::max(seconds / 16, 1);
    count = (seconds + interval_seconds - 1) / interval_seconds;
}

Time Pulse::deadline(int socket, const KeepAlive& keep_alive) {
    const tcp_info state = state_of(socket);
    const Time silence = silence_of(state);
    std::optional<Time> age = age_of_question(state);
    if (!age || silence < 2 * clock_error) return asked_by_ = never;
    // Keep-alive, retransmission or a window probe: one of them has asked after an idle spell.
    if (has_bounded_backoff(socket))
        age = std::max(*age, since_timer(silence, keep_alive.idle_seconds * second));

    const Time time = now();
    if (time - silence > answered_at_ + clock_error) asked_by_ = never;
    answered_at_ = time - silence;
    asked_by_ = std::min(asked_by_, time - *age);
    return std::max(asked_by_ + keep_alive.patience,
                    state.tcpi_unacked > 0 ? 0 : answered_at_ + probe_rate_limit);
}

bool Pulse::keep_alive_expired(int socket, const KeepAlive& keep_alive) {
    const tcp_info state = state_of(socket);
    return state.tcpi_probes >= keep_alive.count &&
           silence_of(state) + clock_error >= keep_alive.idle_seconds * second + keep_alive.patience;
}

}  // namespace weir::tcp
