// A worker: its parts, and the loop that drives them. Whoever is inside its gate may use any part.
#pragma once

#include <functional>

#include "lib/base/pace.hpp"
#include "lib/context.hpp"
#include "lib/link/handshake.hpp"
#include "lib/link/links.hpp"
#include "lib/link/watches.hpp"
#include "lib/progress/gate.hpp"
#include "lib/progress/sleep.hpp"
#include "lib/protocol/completions.hpp"
#include "lib/protocol/credits.hpp"
#include "lib/protocol/endings.hpp"
#include "lib/protocol/express.hpp"
#include "lib/protocol/operations.hpp"
#include "lib/protocol/placements.hpp"
#include "lib/protocol/receiver.hpp"
#include "lib/protocol/sender.hpp"
#include "lib/protocol/transfers.hpp"
#include "lib/rma/initiator.hpp"
#include "lib/rma/regions.hpp"
#include "lib/session/admission.hpp"
#include "lib/session/dialer.hpp"
#include "lib/session/keep_alives.hpp"
#include "lib/session/names.hpp"
#include "lib/session/peers.hpp"
#include "lib/session/sessions.hpp"
#include "support/text.hpp"

namespace weir {

class Worker {
public:
    enum class Stage : uint8_t {
        open,
        closing,  // delivers what it has accepted
        parting   // says Bye on every link
    };

    Worker(Context& context, const weir_worker_options& options);

    // Each of these returns whether anything moved.
    bool progress() {
        const bool moved = poll_rails();
        return push() || moved;
    }
    bool poll_rails() {
        int moved = 0;
        for (const auto& rail : rails) moved |= rail->transport.poll(rail->endpoint);
        return moved != 0;
    }
    bool push() { return connector.has_work() && connector.advance(); }

    // One call of the application's: progress, and now and then the clock. Gives the number of completions.
    size_t poll(weir_completion* to, size_t capacity);
    // Descriptors, if asked, and everything that has fallen due.
    void keep_house(Time time, bool descriptors, bool by_owner);
    Time due() const;
    // After this, a watched descriptor becomes ready when there is work. False if there is some now.
    bool arm();
    // Drives the worker without leaving its gate. False if the deadline came first.
    bool run_until(const std::function<bool()>& done, Time deadline);

    // Throws if something may not have arrived.
    void close(Time deadline);
    void note_undelivered(weir_status status, const std::string& sentence);

    Rail& rail_for(Driver& driver, const char* listen = nullptr);
    Rail& rail_to_self() { return rail_for(context.loopback()); }
    std::string describe(const Peer& peer);
    // Wraps, and is never zero.
    static uint32_t milliseconds() { return static_cast<uint32_t>(now() / millisecond) | 1; }

    Context& context;
    Gate gate;
    Pace pace;
    Stage stage = Stage::open;
    Address address = Address::generate();
    const uint64_t incarnation = address.incarnation();
    Completions completions;
    Peers peers;
    Express express;
    Operations operations;
    Credits credits{*this};
    Sender sender{*this};
    Receiver receiver{*this};
    Transfers transfers{*this};
    Placements placements{*this};
    Endings endings{*this};
    Initiator initiator{*this};
    Regions regions{*this};
    Handshake handshake;
    Connector connector{*this};
    Admission admission{*this};
    Dialer dialer{*this};
    Knocks knocks{*this};
    Names names{*this};
    Sessions sessions;
    Watches watches;
    Sleep sleep{*this};
    // Last, so that the transports let go of buffers and pins before those are freed.
    std::vector<std::unique_ptr<Rail>> rails;

private:
    void open_rails(const char* listen);
    void look_around();
    bool part();

    std::optional<Error> undelivered_;
};

// The owner's stay inside the gate, for one call.
class Visit {
public:
    explicit Visit(Worker& worker, bool lock = false)
        : worker_(worker), locked_(lock || !worker.gate.try_enter()) {
        if (locked_) [[unlikely]]
            worker.sleep.on_return();
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
        if (locked_) [[unlikely]] {
            worker_.sleep.on_leave();
        } else {
            worker_.gate.leave();
        }
    }

    bool is_locked() const { return locked_; }

private:
    Worker& worker_;
    const bool locked_;
};

}  // namespace weir
