#include "tests/harness/harness.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>

#include "support/clock.hpp"
#include "support/error.hpp"

namespace weir::test {
namespace {

size_t from_environment(const char* name, size_t otherwise) {
    const char* text = std::getenv(name);
    return text ? std::stoul(text) : otherwise;
}

std::string take_json(char* json) { return std::unique_ptr<char, void (*)(void*)>(json, std::free).get(); }

}  // namespace

void check(weir_status status, const char* file, int line) {
    if (status == WEIR_OK) return;
    const std::string why = weir_last_error();
    fail(status, "{}:{}: {}: {}", file, line, weir_status_name(status), why);
}

Bytes pattern(size_t length, uint64_t seed) {
    Bytes bytes(length);
    for (size_t offset = 0; offset < length; offset += sizeof(uint64_t)) {
        uint64_t word = (seed + 1) * 0x9e3779b97f4a7c15 + offset * 0xd1b54a32d192ed03;
        word ^= word >> 29;
        std::memcpy(&bytes[offset], &word, std::min(sizeof word, length - offset));
    }
    return bytes;
}

size_t scaled(size_t count) {
    return std::max<size_t>(1, count * from_environment("WEIRTEST_SCALE", 100) / 100);
}

int patience_ms() {
    static const int patience = static_cast<int>(from_environment("WEIRTEST_PATIENCE", 60)) * 1000;
    return patience;
}

void eventually(const std::function<bool()>& step, const char* file, int line) {
    const Time deadline = now() + patience_ms() * millisecond;
    while (!step()) {
        if (now() < deadline) continue;
        fail(WEIR_ERR_TIMEOUT, "{}:{}: waited in vain: {:.4000}", file, line, process_report());
    }
}

std::vector<const char*> c_strings(const Settings& settings) {
    std::vector<const char*> strings(settings.size() + 1);
    for (size_t i = 0; i < settings.size(); ++i) strings[i] = settings[i].c_str();
    return strings;
}

size_t open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

std::string process_report() {
    char* json = nullptr;
    return weir_report_process(getpid(), &json) == WEIR_OK ? take_json(json) : weir_last_error();
}

std::string host_report(const Settings& settings) {
    const auto strings = c_strings(settings);
    const auto options = sized<weir_context_options>({.settings = strings.data()});
    char* json = nullptr;
    check(weir_report_host(&options, &json));
    return take_json(json);
}

Context::Context(const Settings& settings) {
    const auto remember = [](void* user, weir_log_level, const char* line) {
        auto& self = *static_cast<Context*>(user);
        const std::lock_guard lock(self.mutex_);
        self.log_.emplace_back(line);
        std::fprintf(stderr, "%s\n", line);
    };
    const auto strings = c_strings(settings);
    const auto options =
        sized<weir_context_options>({.settings = strings.data(), .log = remember, .log_user = this});
    check(weir_context_open(&options, &context_));
}

std::vector<std::string> Context::log() const {
    const std::lock_guard lock(mutex_);
    return log_;
}

// ---- Operations ----

void Operation::cancel() const { check(weir_cancel(*state_->worker, user())); }

const Completion& Operation::wait(const char* file, int line) const {
    const auto step = [&] {
        if (!done()) state_->worker->progress();
        return done();
    };
    eventually(step, file, line);
    return state_->last;
}

const Completion& Operation::succeed(const char* file, int line) const {
    const Completion& end = wait(file, line);
    if (end.status != WEIR_OK) {
        fail(end.status, "{}:{}: ended with {}: {}", file, line, weir_status_name(end.status), end.why);
    }
    return end;
}

void succeed(const std::vector<Operation>& operations, const char* file, int line) {
    for (const Operation& operation : operations) operation.succeed(file, line);
}

// ---- Workers ----

Worker::Worker(weir_context* context, uint64_t flags, const char* listen) {
    const auto options = sized<weir_worker_options>({.flags = flags, .listen = listen});
    check(weir_worker_open(context, &options, &worker_));
    check(weir_worker_address(worker_, &address_));
}

weir_status Worker::close(int timeout_ms) {
    return weir_worker_close(std::exchange(worker_, nullptr), timeout_ms);
}

weir_peer Worker::add(const weir_address& address) {
    weir_peer handle = 0;
    check(weir_peer_add(worker_, &address, &handle));
    return handle;
}

weir_peer Worker::peer(Peer other) {
    if (!other.worker) return other.handle;
    const weir_address& address = other.worker->address();
    weir_peer& handle = peers_[std::string(std::begin(address.bytes), std::end(address.bytes))];
    if (handle == 0) handle = add(address);
    return handle;
}

weir_peer_info Worker::query(Peer other) {
    auto info = sized<weir_peer_info>();
    check(weir_peer_query(worker_, peer(other), &info));
    return info;
}

std::string Worker::transport_to(Peer other) { return query(other).transport; }

uint64_t Worker::both(const std::string& transport, const std::string& connected,
                      const std::string& cold) const {
    uint64_t of_cold = 0;
    weir_worker_counter(worker_, (transport + ".cold." + cold).c_str(), &of_cold);
    return counter(transport + "." + connected) + of_cold;
}

uint64_t Worker::counter(const std::string& name) const {
    uint64_t value = 0;
    check(weir_worker_counter(worker_, name.c_str(), &value));
    return value;
}

Operation Worker::post(Bytes bytes, const std::function<weir_status(Bytes&, void*)>& call) {
    Operation operation;
    operation.state_->worker = this;
    Bytes& buffer = operation.state_->last.bytes = std::move(bytes);
    eventually([&] {
        const weir_status status = call(buffer, operation.user());
        status == WEIR_AGAIN ? progress() : check(status);
        return status == WEIR_OK;
    });
    pending_.emplace(operation.user(), operation);
    return operation;
}

Operation Worker::post(const std::function<weir_status(void*)>& call) {
    return post({}, [&](Bytes&, void* user) { return call(user); });
}

Operation Worker::send(Peer to, uint64_t tag, Bytes bytes, weir_options options) {
    options = sized(options);
    return post(std::move(bytes), [&](Bytes& buffer, void* user) {
        return weir_send(worker_, peer(to), tag, buffer.data(), buffer.size(), user, &options);
    });
}

Operation Worker::receive(Peer from, uint64_t tag, size_t capacity, weir_options options) {
    options = sized(options);
    return post(Bytes(capacity), [&](Bytes& buffer, void* user) {
        return weir_receive(worker_, peer(from), tag, buffer.data(), capacity, user, &options);
    });
}

Operation Worker::put(Peer to, uint64_t key, uint64_t offset, Bytes bytes, weir_options options) {
    options = sized(options);
    return post(std::move(bytes), [&](Bytes& buffer, void* user) {
        return weir_put(worker_, peer(to), key, offset, buffer.data(), buffer.size(), user, &options);
    });
}

Operation Worker::get(Peer from, uint64_t key, uint64_t offset, size_t length, weir_options options) {
    options = sized(options);
    return post(Bytes(length), [&](Bytes& buffer, void* user) {
        return weir_get(worker_, peer(from), key, offset, buffer.data(), length, user, &options);
    });
}

Operation Worker::atomic(Peer at, uint64_t key, uint64_t offset, weir_atomic_args args,
                         weir_options options) {
    args = sized(args);
    options = sized(options);
    return post(
        [&](void* user) { return weir_atomic(worker_, peer(at), key, offset, &args, user, &options); });
}

Operation Worker::flush(Peer to, weir_options options) {
    options = sized(options);
    return post([&](void* user) { return weir_flush(worker_, peer(to), user, &options); });
}

weir_message Worker::await_message(Peer from, uint64_t tag, weir_options options) {
    options = sized(options);
    auto message = sized<weir_message>();
    eventually([&] {
        const weir_status status = weir_probe(worker_, peer(from), tag, &message, &options);
        status == WEIR_ERR_NOT_FOUND ? progress() : check(status);
        return status == WEIR_OK;
    });
    return message;
}

size_t Worker::poll() {
    weir_completion completions[64];
    size_t count = 0;
    check(weir_poll(worker_, completions, std::size(completions), &count));
    for (size_t i = 0; i < count; ++i) record(completions[i]);
    return count;
}

void Worker::progress() {
    if (job_) job_->progress();
    if (!job_ || away) poll();
}

void Worker::record(const weir_completion& completion) {
    Completion copy{completion, completion.error ? completion.error : ""};
    if (completion.kind >= WEIR_EVENT_PEER_ARRIVED && completion.kind <= WEIR_EVENT_PEER_ASKS) {
        return events.push_back(std::move(copy));
    }
    const auto found = pending_.find(completion.user);
    if (found == pending_.end()) {
        fail(WEIR_ERR_INVALID, "a completion of kind {} and tag {} belongs to no operation under way",
             completion.kind, completion.tag);
    }
    Operation::State& state = *found->second.state_;
    if (completion.flags & WEIR_MORE) return state.parts.push_back(std::move(copy));

    copy.bytes = std::move(state.last.bytes);
    // With WEIR_MULTIPLE the messages lie all over the buffer, which therefore stays whole.
    if (copy.kind == WEIR_RECEIVE && state.parts.empty() && copy.length < copy.bytes.size()) {
        copy.bytes.resize(copy.length);
    }
    state.last = std::move(copy);
    state.done = true;
    pending_.erase(found);
}

Region::Region(Worker& worker, Bytes contents, uint32_t access, weir_region_options options)
    : bytes(std::move(contents)) {
    options = sized(options);
    check(weir_region_open(worker, bytes.data(), bytes.size(), access, &options, &region_));
    check(weir_region_key(region_, &key));
}

Operation Region::post_close(Worker& worker) {
    return worker.post(
        [&](void* user) { return weir_region_post_close(std::exchange(region_, nullptr), user, nullptr); });
}

weir_region_info Region::traffic() const {
    auto info = sized<weir_region_info>();
    check(weir_region_query(region_, &info));
    return info;
}

weir_status Region::close() { return weir_region_close(std::exchange(region_, nullptr)); }

// ---- Jobs ----

Job::Job(size_t workers, const Settings& settings, uint64_t flags) : context(settings) {
    for (size_t rank = 0; rank < workers; ++rank) join(flags);
    for (Worker& worker : workers_) {
        for (const Worker& other : workers_) worker.peer(other);
    }
}

Worker& Job::join(uint64_t flags, const char* listen, weir_context* other) {
    Worker& worker = workers_.emplace_back(other ? other : context, flags, listen);
    worker.job_ = this;
    return worker;
}

void Job::progress() {
    for (Worker& worker : workers_) {
        if (!worker.away && worker.worker_) worker.poll();
    }
}

void Job::until(const std::function<bool()>& condition, const char* file, int line) {
    const auto step = [&] {
        progress();
        return condition();
    };
    eventually(step, file, line);
}

uint64_t Job::total(const std::string& counter) {
    uint64_t sum = 0;
    for (const Worker& worker : workers_) sum += worker.worker_ ? worker.counter(counter) : 0;
    return sum;
}

}  // namespace weir::test
