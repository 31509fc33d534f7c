// What tests of weir.h share: owning wrappers, a job of workers that one thread drives, and child processes.
//
//     Job job(2);
//     job[0].send(job[1], tag, pattern(100));
//     EXPECT_EQ(job[1].receive(job[0], tag, 100).succeed().bytes, pattern(100));
//
// A refused call, a wait that runs out of patience and a second completion all throw.
#pragma once

#include <sys/types.h>
#include <weir/weir.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weir::test {

using Bytes = std::vector<uint8_t>;
using Settings = std::vector<std::string>;  // "NAME=value"

inline constexpr size_t KiB = 1024;
inline constexpr size_t MiB = 1024 * KiB;
inline constexpr uint32_t read_write = WEIR_ACCESS_READ | WEIR_ACCESS_WRITE;

// Throws weir's own sentence unless the status is WEIR_OK.
void check(weir_status status, const char* file = __builtin_FILE(), int line = __builtin_LINE());

// Bytes that depend on their offset and on the seed, so that a misplaced piece shows.
Bytes pattern(size_t length, uint64_t seed = 0);

// `count` cut to WEIRTEST_SCALE percent (100) for slow rigs; at least 1.
size_t scaled(size_t count);

// How long any one wait may last: WEIRTEST_PATIENCE seconds (60).
int patience_ms();

// Repeats `step` until it gives true. Throws this process's report when patience runs out.
void eventually(const std::function<bool()>& step, const char* file = __builtin_FILE(),
                int line = __builtin_LINE());

// Fills in `size`: sized<weir_options>({.flags = WEIR_QUIET}).
template <typename Struct>
Struct sized(Struct value = {}) {
    value.size = sizeof value;
    return value;
}

// The NULL-ended list for weir_context_options, which borrows from `settings`.
std::vector<const char*> c_strings(const Settings& settings);

size_t open_descriptors();  // of this process

std::string process_report();
std::string host_report(const Settings& settings = {});

class Context {
public:
    explicit Context(const Settings& settings = {});
    Context(const Context&) = delete;
    ~Context() { close(); }

    weir_status close() { return weir_context_close(std::exchange(context_, nullptr)); }
    operator weir_context*() const { return context_; }
    std::vector<std::string> log() const;  // every line so far; they go to standard error too

private:
    weir_context* context_ = nullptr;
    mutable std::mutex mutex_;
    std::vector<std::string> log_;
};

struct Completion : weir_completion {
    std::string why;  // a lasting copy of `error`
    Bytes bytes;      // the buffer, if the harness owned it, cut to `length` after a receive
};

class Job;
class Worker;

// A handle on something posted. Dropping it neither cancels nor frees anything early.
class Operation {
public:
    void* user() const { return state_.get(); }
    bool done() const { return state_->done; }
    void cancel() const;

    // Each drives the worker's job until the operation ends; succeed() throws if it failed. The result lasts
    // as long as this handle: copy it from a temporary.
    const Completion& wait(const char* file = __builtin_FILE(), int line = __builtin_LINE()) const;
    const Completion& succeed(const char* file = __builtin_FILE(), int line = __builtin_LINE()) const;

    // The completions so far that had WEIR_MORE.
    const std::vector<Completion>& parts() const { return state_->parts; }

private:
    friend class Worker;
    struct State {
        Worker* worker = nullptr;
        bool done = false;
        Completion last{};
        std::vector<Completion> parts;
    };
    std::shared_ptr<State> state_ = std::make_shared<State>();
};

void succeed(const std::vector<Operation>& operations, const char* file = __builtin_FILE(),
             int line = __builtin_LINE());

// Names a peer by its handle, or by the worker itself, which is then added.
struct Peer {
    Peer(weir_peer peer) : handle(peer) {}
    Peer(const Worker& other) : worker(&other) {}
    weir_peer handle = 0;
    const Worker* worker = nullptr;
};

// For one thread at a time; others use the weir_worker*. Options need no `size`.
class Worker {
public:
    explicit Worker(weir_context* context, uint64_t flags = 0, const char* listen = nullptr);
    Worker(const Worker&) = delete;
    ~Worker() { close(0); }

    operator weir_worker*() const { return worker_; }
    weir_status close(int timeout_ms = patience_ms());

    const weir_address& address() const { return address_; }
    weir_peer add(const weir_address& address);
    weir_peer peer(Peer other);  // adds a worker once
    weir_peer_info query(Peer other);
    std::string transport_to(Peer other);
    uint64_t counter(const std::string& name) const;
    // A transport's count of its connections, plus the same of its cold links if it has those.
    uint64_t links(const std::string& transport) const { return both(transport, "connections.used", "used"); }
    uint64_t links_opened(const std::string& transport) const {
        return both(transport, "connects", "opened");
    }
    uint64_t evictions(const std::string& transport) const {
        return both(transport, "evictions", "evictions");
    }

    // The buffers of these four live until the completion, in which they come back.
    Operation send(Peer to, uint64_t tag, Bytes bytes, weir_options options = {});
    Operation receive(Peer from, uint64_t tag, size_t capacity, weir_options options = {});
    Operation put(Peer to, uint64_t key, uint64_t offset, Bytes bytes, weir_options options = {});
    Operation get(Peer from, uint64_t key, uint64_t offset, size_t length, weir_options options = {});
    Operation atomic(Peer at, uint64_t key, uint64_t offset, weir_atomic_args args,
                     weir_options options = {});
    Operation flush(Peer to, weir_options options = {});

    // Any other call: it gets the `user` to pass on, and is repeated while it says WEIR_AGAIN.
    Operation post(const std::function<weir_status(void* user)>& call);

    // Drives the job until a probe finds the message.
    weir_message await_message(Peer from, uint64_t tag, weir_options options = {});

    size_t poll();    // this worker alone; gives the number of completions
    void progress();  // this worker's whole job

    std::deque<Completion> events;  // of peers, oldest first
    bool away = false;              // the job leaves it alone, so another thread may use it

private:
    friend class Job;
    Operation post(Bytes bytes, const std::function<weir_status(Bytes& buffer, void* user)>& call);
    void record(const weir_completion& completion);

    weir_worker* worker_ = nullptr;
    uint64_t both(const std::string& transport, const std::string& connected, const std::string& cold) const;

    weir_address address_{};
    Job* job_ = nullptr;
    std::unordered_map<std::string, weir_peer> peers_;
    std::unordered_map<void*, Operation> pending_;
};

// Memory that peers may reach. Close it, or let it go, before its worker.
class Region {
public:
    Region(Worker& worker, Bytes contents, uint32_t access = read_write, weir_region_options options = {});
    Region(const Region&) = delete;
    ~Region() { close(); }

    weir_status close();
    Operation post_close(Worker& worker);
    weir_region_info traffic() const;

    Bytes bytes;
    uint64_t key = 0;

private:
    weir_region* region_ = nullptr;
};

// Workers of one context that have all added each other. A wait on any of them polls them all.
class Job {
public:
    explicit Job(size_t workers, const Settings& settings = {}, uint64_t flags = 0);

    Worker& operator[](size_t rank) { return workers_.at(rank); }
    size_t size() const { return workers_.size(); }
    auto begin() { return workers_.begin(); }
    auto end() { return workers_.end(); }

    // One more, which nobody has added; of another context if one is given, which must outlive the job.
    Worker& join(uint64_t flags = 0, const char* listen = nullptr, weir_context* other = nullptr);

    void progress();
    void until(const std::function<bool()>& condition, const char* file = __builtin_FILE(),
               int line = __builtin_LINE());
    uint64_t total(const std::string& counter);  // over the workers still open

    Context context;

private:
    std::deque<Worker> workers_;
};

// One end of a socket pair, for plain values such as addresses and keys.
class Channel {
public:
    Channel() = default;
    Channel(const Channel&) = delete;
    ~Channel();

    template <typename T>
    void tell(const T& value) {
        write(&value, sizeof value);
    }
    template <typename T>
    T hear() {
        T value;
        read(&value, sizeof value);
        return value;
    }
    bool has_news() const;  // hear() would not block

protected:
    int socket_ = -1;

private:
    void write(const void* data, size_t length);
    void read(void* data, size_t length);
};

// Waits up to half a second for each.
void await_sleep_of_other_threads();

// A forked process that runs `body`, and dies with this object or this thread. It exits with 1 if the body
// throws. ThreadSanitizer lets it open a context only if the parent had none open at the fork.
class Child : public Channel {
public:
    explicit Child(const std::function<void(Channel& parent)>& body);
    ~Child() { kill(); }

    pid_t pid() const { return pid_; }
    int wait();  // the exit code, or 128 plus the signal
    void kill();
    void stop();  // returns once it has stopped
    void resume();

private:
    pid_t pid_ = 0;
    int result_ = 0;
};

}  // namespace weir::test
