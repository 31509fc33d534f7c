// Contexts, workers, addresses, peers and pins.
#include "lib/api/boundary.hpp"
#include "lib/report/counters.hpp"
#include "lib/report/peer_report.hpp"
#include "support/between_forks.hpp"

using namespace weir;

struct weir_pin {
    Context& context;
    Pin pin;
};

namespace {

// Opening takes locks that a forked child or an exit handler may need.
struct Opening {
    CriticalSection section;
    BetweenForks between_forks{now() + BetweenForks::longest_wait};
};

void check_own(const Context& context) {
    if (context.is_inherited())
        fail(WEIR_ERR_INVALID, "the context belongs to the parent process; open another");
}

weir_worker_options checked_options(const weir_worker_options* given) {
    weir_worker_options options = sized(given);
    check_flags(options.flags,
                WEIR_WORKER_THREAD_SAFE | WEIR_WORKER_EVENTS | WEIR_WORKER_LOSSES | WEIR_WORKER_WITHDRAWS |
                    WEIR_WORKER_STRICT | WEIR_WORKER_PUBLIC | WEIR_WORKER_SHARES_PORT | WEIR_WORKER_SCREENS |
                    WEIR_WORKER_KEEPS_CLIENTS,
                "a worker");
    if ((options.flags & WEIR_WORKER_SHARES_PORT) && !options.listen)
        fail(WEIR_ERR_INVALID, "a worker with WEIR_WORKER_SHARES_PORT needs a `listen`");
    if ((options.flags & (WEIR_WORKER_SCREENS | WEIR_WORKER_KEEPS_CLIENTS)) &&
        (options.flags & WEIR_WORKER_STRICT))
        fail(WEIR_ERR_INVALID, "a worker with WEIR_WORKER_STRICT has no clients to screen or keep");
    if (options.flags & WEIR_WORKER_SCREENS) options.flags |= WEIR_WORKER_EVENTS;
    return options;
}

void log_counters(Worker& worker) {
    std::string line = fmt::format("stats pid={}", getpid());
    for (const auto& [name, value] : read_counters(worker)) line += fmt::format(" {}={}", name, value);
    worker.context.log.write(WEIR_LOG_INFO, line);
}

}  // namespace

weir_status weir_context_open(const weir_context_options* options, weir_context** context) {
    return entry([&] {
        weir_context*& result = required(context, "context");
        const Opening opening;
        result = reinterpret_cast<weir_context*>(new Context(sized(options)));
    });
}

weir_status weir_context_close(weir_context* handle) {
    if (!handle || unwrap(handle).is_inherited()) return WEIR_OK;
    if (CriticalSection::depth() > 0) return refuse_interruption();
    return entry([&] {
        const CriticalSection section;
        Context& context = unwrap(handle);
        if (const size_t users = context.users)
            fail(WEIR_ERR_INVALID, "the context still has {} workers or pins; close them first", users);
        context.log.flush();
        delete &context;
    });
}

weir_status weir_worker_open(weir_context* handle, const weir_worker_options* options, weir_worker** worker) {
    return entry([&] {
        Context& context = unwrap(handle);
        required(worker, "worker");
        check_own(context);
        const weir_worker_options checked = checked_options(options);
        const Opening opening;
        auto opened = std::make_unique<Worker>(context, checked);
        context.progress_thread.add(*opened);
        ++context.users;
        *worker = reinterpret_cast<weir_worker*>(opened.release());
    });
}

weir_status weir_worker_close(weir_worker* handle, int timeout_ms) {
    if (!handle || unwrap(handle).context.is_inherited()) return WEIR_OK;
    if (unwrap(handle).gate.is_interrupted() || unwrap(handle).sleep.is_awaited_by_another_thread())
        return refuse_interruption();
    const CriticalSection section;
    Context& context = unwrap(handle).context;
    std::unique_ptr<Worker> worker(&unwrap(handle));
    context.progress_thread.remove(*worker);
    const weir_status status = entry([&] { worker->close(deadline_after(timeout_ms)); });
    if (context.settings.number("STATS")) entry([&] { log_counters(*worker); });
    worker.reset();
    context.log.flush();
    --context.users;
    return status;
}

weir_status weir_worker_port(weir_worker* handle, uint16_t* port) {
    return inspect(handle, [&](Worker& worker) {
        if (!worker.rails.listener())
            fail(WEIR_ERR_INVALID, "the worker does not listen by name; open it with `listen`");
        required(port, "port") = worker.rails.listener()->info().port;
    });
}

weir_status weir_worker_address(weir_worker* worker, weir_address* address) {
    return entry([&] { required(address, "address") = unwrap(worker).rails.address().bytes(); });
}

weir_status weir_address_to_text(const weir_address* address, char* text, size_t capacity) {
    return entry([&] {
        const std::string result = Address::from_bytes(required(address, "address")).text();
        if (capacity <= result.size())
            fail(WEIR_ERR_INVALID, "an address's text needs {} bytes, not {}", result.size() + 1, capacity);
        std::memcpy(&required(text, "text"), result.c_str(), result.size() + 1);
    });
}

weir_status weir_address_from_text(const char* text, weir_address* address) {
    return entry([&] { required(address, "address") = Address::from_text(&required(text, "text")).bytes(); });
}

weir_status weir_peer_add(weir_worker* handle, const weir_address* address, weir_peer* peer) {
    return visit(handle, [&](Worker& worker) {
        weir_peer& result = required(peer, "peer");
        result = worker.peers.add(Address::from_bytes(required(address, "address")));
    });
}

weir_status weir_peer_add_by_name(weir_worker* handle, const char* name, weir_peer* peer) {
    return visit(handle, [&](Worker& worker) {
        weir_peer& result = required(peer, "peer");
        result = worker.names.add(&required(name, "name"));
    });
}

weir_status weir_peer_retain(weir_worker* handle, weir_peer peer) {
    return visit(handle, [&](Worker& worker) { worker.peers.retain(peer); });
}

weir_status weir_peer_release(weir_worker* handle, weir_peer peer) {
    return visit(handle, [&](Worker& worker) { worker.peers.release(peer); });
}

weir_status weir_peer_disconnect(weir_worker* handle, weir_peer peer) {
    return visit(handle, [&](Worker& worker) {
        worker.sessions.end(worker.peer(peer), WEIR_ERR_CANCELED, "the application disconnected it");
        // So that the next operation belongs to a new connection.
        worker.engine.run_until(
            [&] {
                const Session* session = worker.peers.state_if_current(peer);
                return !session || !session->link() || !session->link()->is_ending();
            },
            never);
    });
}

weir_status weir_peer_admit(weir_worker* handle, weir_peer peer, int admitted) {
    return inspect(handle, [&](Worker& worker) { Admission::decide(worker.peer(peer), admitted); });
}

weir_status weir_peer_set_user(weir_worker* handle, weir_peer peer, void* user) {
    return inspect(handle, [&](Worker& worker) {
        worker.peer(peer).user = user;
        worker.completions.attach_users();
    });
}

weir_status weir_peer_query(weir_worker* handle, weir_peer peer, weir_peer_info* info) {
    return inspect(handle, [&](Worker& worker) {
        fill_grown(info, "info", offsetof(weir_peer_info, user), describe_peer(worker, peer));
    });
}

weir_status weir_pin_open(weir_context* handle, void* memory, size_t length, const weir_pin_options* options,
                          weir_pin** pin) {
    return entry([&] {
        Context& context = unwrap(handle);
        required(pin, "pin");
        check_own(context);
        check_flags(sized(options).flags, 0, "a pin");
        const CriticalSection section;
        check_memory(memory, length);
        auto opened = std::make_unique<weir_pin>(weir_pin{context, {}});
        // One port is enough. While all are out, the pin does nothing.
        for (Registrar* registrar : context.drivers.registrars()) {
            if (length == 0 || opened->pin) break;
            std::optional<Pin> kept = registrar->keep(memory, length);
            if (!kept) {
                fail(WEIR_ERR_LIMIT,
                     "{} bytes cannot be kept registered: the system will not pin them, or they pass half "
                     "of WEIR_MAX_PINNED ({} of {} are in use); raise that and `ulimit -l`",
                     length, context.budget->used(), context.budget->limit());
            }
            opened->pin = std::move(*kept);
        }
        ++context.users;
        *pin = opened.release();
    });
}

weir_status weir_pin_close(weir_pin* pin) {
    if (!pin || pin->context.is_inherited()) return WEIR_OK;
    if (CriticalSection::depth() > 0) return refuse_interruption();
    const CriticalSection section;
    Context& context = pin->context;
    delete pin;
    --context.users;
    return WEIR_OK;
}
