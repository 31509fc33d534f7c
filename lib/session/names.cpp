#include "lib/session/names.hpp"

#include <charconv>
#include <thread>

#include "lib/worker.hpp"
#include "support/text.hpp"
#include "support/thread.hpp"

namespace weir {
namespace {

constexpr size_t longest_name = 300;

std::vector<weir_part> look_up_parts(decltype(weir_transport::resolve) resolve, const std::string& name) {
    std::vector<weir_part> parts(8);
    size_t count = parts.size();
    weir_reason reason{};
    if (resolve(name.c_str(), parts.data(), &count, &reason) != WEIR_OK || count == 0) {
        fail(WEIR_ERR_UNREACHABLE, "{}", reason.text);
    }
    parts.resize(count);
    return parts;
}

}  // namespace

std::string clean_name(std::string_view typed, bool listening) {
    const size_t colon = typed.rfind(':');
    const std::string_view host = trim(typed.substr(0, colon));
    const std::string_view digits = colon == std::string_view::npos ? "" : trim(typed.substr(colon + 1));
    uint16_t port = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), port);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (parsed.ec != std::errc{} || parsed.ptr != digits.data() + digits.size() ||
        host.size() > longest_name || (host.find(':') != std::string_view::npos && !bracketed) ||
        (!listening && (host.empty() || port == 0))) {
        fail(WEIR_ERR_INVALID,
             "'{}' is not a name: write host:port or [IPv6 address]:port, with a port up to 65535",
             typed.substr(0, 80));
    }
    // What is in brackets may name an interface, whose case matters.
    return fmt::format("{}:{}", bracketed ? std::string(host) : lower_case(host), port);
}

weir_peer Names::add(std::string_view typed) {
    std::string text = clean_name(typed, false);
    if (const auto known = handles_.find(text); known != handles_.end()) {
        if (worker_.peers.state_if_current(known->second)) {
            worker_.peers.retain(known->second);
            return known->second;
        }
    }
    const weir_peer handle = worker_.peers.add({});
    worker_.peers.state(handle).named = true;
    handles_[text] = handle;
    names_[handle].text = std::move(text);
    return handle;
}

void Names::forget(const Peer& peer) {
    if (!peer.named) return;
    handles_.erase(text(peer));
    names_.erase(peer.handle);
}

Rail& Names::door() {
    if (!door_) door_ = &worker_.rail_for(worker_.context.door());
    return *door_;
}

void Names::unmeet(const Peer& peer) {
    if (peer.named) names_.at(peer.handle).met = false;
}

bool Names::resolve(const Peer& peer) {
    Name& name = names_.at(peer.handle);
    if (!name.parts.empty()) return true;
    if (!name.resolver.valid()) {
        const SignalsBlocked blocked;
        // Detached, so that nothing ever waits for a slow name server.
        std::packaged_task task(look_up_parts);
        std::future answer = task.get_future();
        std::thread(std::move(task), door().transport.resolve, name.text).detach();
        name.resolver = std::move(answer);
    }
    if (name.resolver.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    name.parts = name.resolver.get();
    return true;
}

bool Names::try_next_part(const Peer& peer) {
    std::vector<weir_part>& parts = names_.at(peer.handle).parts;
    if (!parts.empty()) parts.erase(parts.begin());
    return !parts.empty();
}

void Names::on_met(Peer& peer, Address address) {
    // The route that has just worked is better than the one that the worker advertises.
    const uint8_t id = door().transport.id;
    if (Address routed = address; address.part(id) && routed.set_part(id, part(peer))) address = routed;

    const uint64_t former = worker_.peers.address(peer.handle).identity();
    if (former != 0 && former != address.identity()) {
        worker_.sessions.interrupt(peer, "it has restarted");
        worker_.dialer.reset(peer);
        peer.restarted = true;
        peer.closed = false;
    }
    names_.at(peer.handle).met = true;
    const weir_peer other = worker_.peers.find(address.identity());
    if (other && other != peer.handle) return merge(peer, worker_.peers.state(other));
    worker_.peers.readdress(peer, address);
    worker_.connector.wake(peer);
}

// The worker behind the name had been here under another handle. The named side has started nothing with it.
void Names::merge(Peer& named, Peer& kept) {
    const bool restarted = named.restarted;
    worker_.express.remove(kept.handle);
    if (kept.named) names_.erase(kept.handle);
    kept.named = true;
    kept.sought = named.sought && !kept.link;
    kept.requests.take(named.requests);
    kept.messages.take(named.messages);
    kept.backlog += named.backlog;
    List<Operation> receives;
    worker_.receiver.reassign(named, kept, receives);
    worker_.operations.for_each(&named,
                                [&](Operation& operation) { worker_.operations.assign(operation, &kept); });
    worker_.dialer.reset(named);
    worker_.peers.merge(named, kept);
    names_.at(kept.handle).met = !kept.link;
    kept.restarted = restarted;
    if (kept.session) worker_.sessions.announce(kept);
    while (Operation* receive = receives.pop_front()) worker_.receiver.start(*receive);
    worker_.connector.wake(kept);
}

}  // namespace weir
