#include "lib/worker.hpp"

namespace weir {

Worker::Worker(Context& context, const weir_worker_options& options)
    : context(context),
      gate(options.flags & WEIR_WORKER_THREAD_SAFE),
      peers(context.settings.number("MAX_GUESTS")),
      operations(*this, context.settings.number("MAX_OPERATIONS")),
      handshake(address, context.settings.text("KEY")),
      sessions(*this, options.flags) {
    open_rails(options.listen);
}

void Worker::open_rails(const char* listen) {
    const std::string name = listen ? clean_name(listen, true) : "";
    Driver* const door = listen ? &context.door() : nullptr;
    std::string reasons;
    weir_status status = WEIR_ERR_UNSUPPORTED;
    size_t usable = 0;
    for (const auto& driver : context.drivers()) {
        const bool is_door = driver.get() == door;
        try {
            const Rail& rail = rail_for(*driver, is_door ? name.c_str() : nullptr);
            if (address.part(rail.transport.id) || !address.set_part(rail.transport.id, rail.info.part)) {
                rails.pop_back();
                fail(WEIR_ERR_LIMIT,
                     "its id is taken, or the address has no room for it; name fewer WEIR_TRANSPORTS");
            }
            ++usable;
        } catch (const Error& error) {
            if (is_door || error.status() == WEIR_ERR_INVALID) throw;
            reasons += context.pass_over(driver->name(), error);
            status = error.status();
        }
    }
    if (usable == 0) fail(status, "no transport can be used{}", reasons);
    if (door) names.listen_on(rail_for(*door, name.c_str()));
}

Rail& Worker::rail_for(Driver& driver, const char* listen) {
    for (const auto& rail : rails) {
        if (&rail->driver == &driver) return *rail;
    }
    return *rails.emplace_back(std::make_unique<Rail>(*this, driver, rails.size(), listen));
}

size_t Worker::poll(weir_completion* to, size_t capacity) {
    const bool look = pace.is_look_due();
    pace.count_poll();
    if (look) look_around();
    if (progress() || !completions.empty()) pace.note_work();
    return completions.take(to, capacity);
}

[[gnu::noinline]] void Worker::look_around() {
    const Time time = now();
    keep_house(time, pace.look(time, connector.is_unsettled(time)), true);
}

void Worker::keep_house(Time time, bool descriptors, bool by_owner) {
    pace.set_clock(time);
    if (descriptors && watches.dispatch()) pace.note_event();
    for (const auto& rail : rails) {
        if (rail->tick_due > time) continue;
        rail->tick_due = never;
        if (rail->transport.tick) rail->transport.tick(rail->endpoint, time);
    }
    if (operations.due() <= time) endings.expire(time);
    connector.on_time(time);
    if (sessions.due() > time) return;
    sessions.patrol(time, by_owner);
    operations.offer_room();
    context.budget->sweep();
}

Time Worker::due() const {
    Time time = std::min({operations.due(), connector.due(), sessions.due()});
    for (const auto& rail : rails) time = std::min(time, rail->tick_due);
    return time;
}

// A link that is left with work after a push is full, and its transport will say when it has room.
bool Worker::arm() {
    pace.alert(Pace::descriptors);
    return !push() && std::all_of(rails.begin(), rails.end(), [](const auto& rail) {
        return rail->transport.arm(rail->endpoint) == WEIR_OK;
    });
}

bool Worker::run_until(const std::function<bool()>& done, Time deadline) {
    while (!done()) {
        const Time time = now();
        keep_house(time, true, false);
        const bool moved = progress();
        if (done()) break;
        if (time >= deadline) return false;
        if (!moved && arm()) watches.wait(std::min(deadline, due()));
    }
    return true;
}

void Worker::close(Time deadline) {
    stage = Stage::closing;
    operations.for_each([&](Operation& operation) {
        if (operation.kind == WEIR_RECEIVE) endings.stop(operation, WEIR_ERR_CANCELED);
    });
    receiver.discard_messages(nullptr);
    if (!run_until([&] { return operations.gauge.used == 0; }, deadline)) {
        operations.for_each([&](const Operation& operation) {
            if (!operation.peer) return;
            fail(WEIR_ERR_TIMEOUT, "closed with {} operations unfinished, such as a {} for {}",
                 operations.gauge.used, kind_name(operation.kind), describe(*operation.peer));
        });
    }
    stage = Stage::parting;
    if (!run_until([&] { return part(); }, deadline)) {
        fail(WEIR_ERR_TIMEOUT,
             "closed before every peer had confirmed what it was sent; allow a longer timeout");
    }
    if (undelivered_) fail(undelivered_->status(), "{}", undelivered_->what());
    sessions.throw_unreported_loss();
}

// True once every link has gone. A peer's Bye is its word that all before ours has arrived.
bool Worker::part() {
    bool gone = true;
    for (const auto& rail : rails) {
        for (Link& link : rail->links) {
            if (link.is_unanswered() || link.state == Link::State::accepted) connector.abandon(link);
            connector.drain(link);
            gone = false;
        }
    }
    return gone;
}

void Worker::note_undelivered(weir_status status, const std::string& sentence) {
    if (stage != Stage::open && !undelivered_) undelivered_.emplace(status, sentence);
}

std::string Worker::describe(const Peer& peer) {
    if (!peer.named) return peers.describe(peer);
    const bool met = peers.address(peer.handle).identity() != 0;
    return met ? fmt::format("{}, {}", names.text(peer), peers.describe(peer)) : names.text(peer);
}

}  // namespace weir
