// Peers known as "host:port". Before each dial such a peer is met at that port, and says who it is now.
#pragma once

#include <future>
#include <unordered_map>

#include "lib/base/address.hpp"
#include "lib/link/link.hpp"

namespace weir {

// Checks the form "host:port", and gives it without spaces and in lower case.
std::string clean_name(std::string_view typed, bool listening);

class Names {
public:
    explicit Names(Worker& worker) : worker_(worker) {}

    weir_peer add(std::string_view typed);
    void forget(const Peer& peer);
    const std::string& text(const Peer& peer) { return names_.at(peer.handle).text; }

    void listen_on(Rail& rail) { door_ = &rail, listening_ = true; }
    bool answers_on(const Rail& rail) const { return listening_ && door_ == &rail; }
    bool is_listening() const { return listening_; }
    // The rail on which meetings take place.
    Rail& door();

    bool must_meet(const Peer& peer) { return peer.named && !names_.at(peer.handle).met; }
    void unmeet(const Peer& peer);
    // False while the resolver is still at work.
    bool resolve(const Peer& peer);
    weir_part part(const Peer& peer) { return names_.at(peer.handle).parts.front(); }
    bool try_next_part(const Peer& peer);
    void on_met(Peer& peer, Address address);

private:
    struct Name {
        std::string text;
        std::future<std::vector<weir_part>> resolver;
        std::vector<weir_part> parts;  // those that have not failed
        bool met = false;
    };

    void merge(Peer& named, Peer& kept);

    Worker& worker_;
    Rail* door_ = nullptr;
    bool listening_ = false;
    std::unordered_map<weir_peer, Name> names_;
    std::unordered_map<std::string, weir_peer> handles_;
};

}  // namespace weir
