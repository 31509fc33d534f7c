// The transport "script". It carries nothing: a test stands at the far end of each link, and says what it
// likes. A program links libweir-script.so, and the core then loads that same copy by name.
#pragma once

#include <weir/transport.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace weir::script {

using Bytes = std::vector<uint8_t>;

inline constexpr uint8_t transport_id = 200;
inline constexpr size_t max_frame = 1024;

// What a link can do besides frames.
struct Abilities {
    bool bulk = false;
    bool rdma = false;         // reads give 'R's, and writes go nowhere;
    bool real_rdma = false;    // or each is a parcel, for a peer in this process
    size_t longest = 1 << 16;  // of a bulk payload or an RDMA transfer
};

// One thing that a worker has put on a link: a frame, or else an RDMA transfer.
struct Parcel {
    Bytes frame;
    Bytes bulk_payload;
    std::function<void()> move_bytes;  // does nothing once the link is closing
    void* token = nullptr;
};

struct Link;

// The test's end of a link. The worker learns what was done here when it next polls.
class Wire {
public:
    // Dials the worker with this incarnation.
    static Wire dial(uint64_t worker, Bytes hello, Abilities abilities = {});
    // The oldest dial by that worker that has not been picked up.
    static std::optional<Wire> pick_up(uint64_t worker, Abilities abilities = {});
    // Of any worker, even one that has closed since.
    static Wire latest_dial();

    // The worker's hello, or its reply once it has given one.
    Bytes greeting() const;
    bool open() const;  // the worker has neither refused nor closed it

    void answer(Bytes reply, bool accept = true) const;
    void send(Bytes frame, Bytes bulk_payload = {}) const;
    // Only the first bytes of the payload arrive, and so nothing but hang_up() may follow.
    void send_part(Bytes frame, Bytes bulk_payload, size_t arriving) const;
    std::optional<Parcel> take() const;
    void finish(const Parcel& transfer) const;
    std::optional<Bytes> receive() const;  // a bulk frame comes whole, and a transfer empty
    void clog() const;                     // from now on the worker can send nothing
    void hang_up(weir_status if_unanswered = WEIR_ERR_UNREACHABLE) const;

private:
    explicit Wire(std::shared_ptr<Link> link) : link_(std::move(link)) {}
    std::shared_ptr<Link> link_;
};

}  // namespace weir::script
