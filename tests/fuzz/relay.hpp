// Two real workers, and the network between them. It carries one thing at a time, and can break at any.
#pragma once

#include <list>
#include <map>
#include <random>

#include "tests/fuzz/victim.hpp"

namespace weir::test {

class Relay {
public:
    // What reached one worker, over all connections.
    struct Arrivals {
        std::map<wire::Kind, size_t> frames;  // the counted ones, but for puts and Data,
        size_t payload = 0;                   // and the bytes of those
    };

    // Of two dials that cross, that of worker `winner` goes on. The seed picks the order of the two
    // directions.
    Relay(const Context& context, script::Abilities abilities, size_t winner = 0, uint32_t seed = 1);

    Worker& operator[](size_t side) { return *sides_[side].worker; }

    // The network breaks once it has carried each of these numbers of things, counted from the break before.
    // A thing is a hello, a reply, a frame, the first half of a bulk frame, an RDMA transfer or its
    // completion.
    void break_after(std::deque<size_t> things) { fuses_ = std::move(things); }
    // It breaks when so many bytes of the next bulk payload have arrived.
    void break_in_payload(size_t bytes) { payload_fuse_ = bytes; }
    // One end of each connection learns of a break only so many steps after the other.
    void set_lag(size_t steps) { lag_ = steps; }
    bool has_broken() const { return has_broken_; }
    bool is_break_due() const { return !fuses_.empty() || payload_fuse_; }
    void mend() { fuses_.clear(), payload_fuse_.reset(); }

    // Until both workers have seen it. A region then closes without waiting for the peer that had a lease.
    void disconnect();

    // Makes a worker with MAX_CONNECTIONS=2 begin to drain its connection.
    void evict(size_t side);

    void until(const std::function<bool()>& condition);
    void finish(const std::vector<Operation>& operations);

    const Arrivals& arrivals(size_t side) const { return sides_[side].arrivals; }
    // Counted frames that this worker has sent, and that did not arrive whole.
    size_t losses(size_t side) const { return sides_[side].losses; }
    uint32_t session() const { return session_; }

private:
    struct Side {
        std::unique_ptr<Worker> worker;
        uint64_t incarnation;
        Arrivals arrivals;
        size_t losses = 0;
    };
    struct Path {
        size_t dialler;
        std::optional<Wire> ends[2];
        bool answered = false, broken = false;
        size_t unaware = 0, lag = 0;  // that end learns of the break after so many steps
    };

    void step();
    void greet(Path& path);
    void carry(Path& path, size_t from);
    void carry_frame(Path& path, size_t from, const script::Parcel& parcel);
    void note_arrival(size_t from, const script::Parcel& parcel, size_t arriving);
    void discard(Path& path, size_t from);
    bool holds();
    void sever(Path& path);
    void sever_all();

    script::Abilities abilities_;
    std::minstd_rand random_;
    Side sides_[2];
    std::list<Path> paths_;
    std::deque<size_t> fuses_;
    std::optional<size_t> payload_fuse_;
    size_t lag_ = 0;
    bool has_broken_ = false;
    uint32_t session_ = 0;
};

}  // namespace weir::test
