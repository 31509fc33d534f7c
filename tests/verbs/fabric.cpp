#include "tests/verbs/fabric.hpp"

#include <sys/resource.h>

#include <array>
#include <thread>

#include "support/error.hpp"

namespace weir::test {

const Settings with_xrc{"XRC_DOMAIN=/proc/self/exe"};
const Settings slim{"VERBS_BUFFERS=16", "MAX_CQ_ENTRIES=256"};

const verbs_model& model() {
    const verbs_model* found = verbs_model_find();
    if (!found) fail(WEIR_ERR_UNSUPPORTED, "this test needs libverbs-model.so in LD_PRELOAD");
    return *found;
}

void set(const std::string& name, const std::string& value) {
    if (model().set(name.c_str(), value.c_str()) != 0) fail(WEIR_ERR_INVALID, "the model refused {}", name);
}

void set(int node, const std::string& name, const std::string& value) {
    set("node", std::to_string(node));
    set(name, value);
}

std::vector<verbs_model_qp> queue_pairs(int node, ibv_qp_type type) {
    std::vector<verbs_model_qp> found(model().list_qps(node, nullptr, 0));
    found.resize(std::min(found.size(), model().list_qps(node, found.data(), found.size())));
    std::erase_if(found, [&](const verbs_model_qp& qp) { return qp.type != type; });
    return found;
}

Settings operator+(Settings first, const Settings& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Settings on_verbs(const Settings& more) { return Settings{"TRANSPORTS=verbs", "MAX_PINNED=64G"} + more; }

std::string refusal(const Settings& settings) {
    try {
        set("node", "0");
        const Job job(1, on_verbs(settings));
        return "";
    } catch (const Error& error) {
        return error.what();
    }
}

testing::AssertionResult mentions(const std::string& text, std::initializer_list<const char*> words) {
    for (const char* word : words) {
        if (text.find(word) != std::string::npos) continue;
        return testing::AssertionFailure() << "no \"" << word << "\" in: " << text;
    }
    return testing::AssertionSuccess();
}

Fabric::Fabric() {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    model().reset();
    set("memlock", "unlimited");
    set("strict_cq", "1");
}

Fabric::~Fabric() {  // NOLINT(bugprone-exception-escape): without the model, no test can go on
    job_.reset();
    contexts_.clear();
    const verbs_model_counts left = model().counts(VERBS_MODEL_PROCESS);
    EXPECT_EQ(left.cq_overruns, 0U);
    EXPECT_EQ(left.objects_leaked, 0U);
    EXPECT_EQ(left.pinned_bytes.now, 0U);
    model().reset();
}

Worker& Fabric::add(int node, const Settings& settings, uint64_t flags) {
    set("node", std::to_string(node));
    Context& context = contexts_.try_emplace({node, settings}, on_verbs(settings)).first->second;
    if (!job_) job_.emplace(0, on_verbs(settings));
    return job_->join(flags, nullptr, context);
}

void Fabric::add_nodes(int nodes, int workers_each, const Settings& settings) {
    for (int rank = 0; rank < nodes * workers_each; ++rank) add(rank / workers_each, settings);
}

size_t Fabric::lines_logged(int node, const std::string& words) const {
    size_t count = 0;
    for (const auto& [key, context] : contexts_) {
        for (const std::string& line : context.log())
            count += key.first == node && mentions(line, {words.c_str()});
    }
    return count;
}

void trade(Worker& one, Worker& other, size_t length) {
    for (const auto& [from, to] : {std::pair(&one, &other), std::pair(&other, &one)}) {
        const Bytes bytes = pattern(length, from == &one);
        const Operation receive = to->receive(*from, 1, length);
        from->send(*to, 1, bytes).succeed();
        EXPECT_TRUE(receive.succeed().bytes == bytes) << length << " bytes";
    }
}

void connect(Worker& one, Worker& other) {
    eventually([&] {
        const uint64_t before = one.counter("verbs.cold.messages_sent");
        trade(one, other);
        return one.counter("verbs.cold.messages_sent") == before;
    });
}

namespace {

size_t length_of(size_t index) { return index % 16 == 5 ? 64 * KiB : index * 37 % 400; }

void echo(int node, const Settings& settings, size_t longest, Channel& parent) {
    set("node", std::to_string(node));
    Job job(1, on_verbs(settings));
    parent.tell(job[0].address());
    for (;;) {
        const Operation receive = job[0].receive(WEIR_ANY_PEER, 1, longest);
        while (!receive.done()) idle(job, std::chrono::milliseconds(0));
        job[0].send(receive.succeed().peer, 2, receive.succeed().bytes);
    }
}

}  // namespace

Stream::Stream(Worker& from, Worker& to, size_t count) {
    for (size_t index = 0; index < count; ++index) {
        receives.push_back(to.receive(from, 3, 64 * KiB));
        sends.push_back(from.send(to, 3, pattern(length_of(index), index)));
    }
}

Stream::Stream(Worker& worker, weir_peer echo, size_t count) {
    for (size_t index = 0; index < count; ++index) {
        receives.push_back(worker.receive(echo, 2, 64 * KiB));
        sends.push_back(worker.send(echo, 1, pattern(length_of(index), index)));
    }
}

void Stream::verify() const {
    succeed(sends);
    for (size_t index = 0; index < receives.size(); ++index) {
        ASSERT_TRUE(receives[index].succeed().bytes == pattern(length_of(index), index)) << index;
    }
}

Echo::Echo(int node, const Settings& settings, size_t longest)
    : Child([&](Channel& parent) { echo(node, settings, longest, parent); }) {}

weir_peer Echo::meet(Worker& worker) const {
    const weir_peer peer = worker.add(address);
    Stream(worker, peer, 1).verify();
    return peer;
}

void idle(Job& job, std::chrono::milliseconds span) {
    const auto end = std::chrono::steady_clock::now() + span;
    do {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        job.progress();
    } while (std::chrono::steady_clock::now() < end);
}

// It keeps to weir.h, since the harness's record of each operation would outweigh what is measured.
void all_pairs(Job& job, size_t each) {
    using Message = std::array<uint64_t, 3>;  // sender, receiver and serial number
    const size_t size = job.size();
    const size_t per_worker = (size - 1) * each;
    std::vector<Message> inboxes(size * per_worker);
    const auto inject = sized<weir_options>({.flags = WEIR_INJECT});
    for (size_t rank = 0; rank < size; ++rank) {
        for (size_t index = 0; index < per_worker; ++index) {
            Message& inbox = inboxes[rank * per_worker + index];
            check(weir_receive(job[rank], WEIR_ANY_PEER, 0, &inbox, sizeof inbox, nullptr, nullptr));
            const size_t to = (rank + 1 + index / each) % size;
            const Message message{rank, to, index % each};
            check(weir_send(job[rank], job[rank].add(job[to].address()), 0, &message, sizeof message, nullptr,
                            &inject));
        }
    }

    for (size_t left = 2 * size * per_worker; left > 0;) {
        const size_t before = left;
        eventually([&] {
            for (Worker& worker : job) {
                std::array<weir_completion, 64> completions;
                size_t count = 0;
                check(weir_poll(worker, completions.data(), completions.size(), &count));
                for (size_t index = 0; index < count; ++index) {
                    if (completions[index].error)
                        fail(completions[index].status, "{}", completions[index].error);
                }
                left -= count;
            }
            return left < before;
        });
    }

    for (size_t rank = 0; rank < size; ++rank) {
        std::vector<uint64_t> next(size);
        for (size_t index = 0; index < per_worker; ++index) {
            const Message& message = inboxes[rank * per_worker + index];
            ASSERT_EQ(message, (Message{message[0], rank, next.at(message[0])++}));
            ASSERT_LT(message[2], each);
        }
    }
}

}  // namespace weir::test
