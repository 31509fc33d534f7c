// Workers on the nodes of the verbs model, whose own counts say what they use.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <map>
#include <optional>

#include "tests/harness/harness.hpp"
#include "verbs-model/control.h"

namespace weir::test {

const verbs_model& model();
void set(const std::string& name, const std::string& value);
void set(int node, const std::string& name, const std::string& value);
std::vector<verbs_model_qp> queue_pairs(int node, ibv_qp_type type);

Settings operator+(Settings first, const Settings& second);
// Only verbs, with no limit on pinned memory that a test would meet by chance.
Settings on_verbs(const Settings& more = {});
extern const Settings with_xrc;
extern const Settings slim;  // for thousands of workers in one process

// Of a node, with the model's ADAPTERS.
inline int adapter(int node, int index) { return verbs_model_adapter(node, index); }

// What opening a worker on node 0 fails with, or "".
std::string refusal(const Settings& settings);
testing::AssertionResult mentions(const std::string& text, std::initializer_list<const char*> words);

// Starts and ends with the model as new, and checks that no queue overran and nothing leaked.
class Fabric {
public:
    Fabric();
    Fabric(const Fabric&) = delete;
    ~Fabric();

    // Workers of one node with the same settings share a context.
    Worker& add(int node, const Settings& settings = {}, uint64_t flags = 0);
    void add_nodes(int nodes, int workers_each, const Settings& settings);
    Worker& operator[](size_t rank) { return (*job_)[rank]; }
    Job& job() { return *job_; }
    const Context& context(int node, const Settings& settings) const {
        return contexts_.at({node, settings});
    }
    size_t lines_logged(int node, const std::string& words) const;

private:
    std::map<std::pair<int, Settings>, Context> contexts_;
    std::optional<Job> job_;
};

// Sends a message each way and checks both.
void trade(Worker& one, Worker& other, size_t length = 8);

// Trades until the two have earned a connection.
void connect(Worker& one, Worker& other);

// Messages of mixed protocols. A lost, repeated or misplaced one shows as wrong bytes.
struct Stream {
    Stream(Worker& from, Worker& to, size_t count);
    Stream(Worker& worker, weir_peer echo, size_t count);  // there and back
    void verify() const;

    std::vector<Operation> sends, receives;
};

// A worker in a process of its own, which can be stopped. It returns each message of tag 1 with tag 2.
class Echo : public Child {
public:
    Echo(int node, const Settings& settings, size_t longest = 64 * KiB);

    // Its handle at `worker`, once they have traded a message.
    weir_peer meet(Worker& worker) const;

    const weir_address address = hear<weir_address>();
};

// Polls the job at leisure.
void idle(Job& job, std::chrono::milliseconds span);

// Every worker sends `each` messages to every other at once; checks their bytes and order.
void all_pairs(Job& job, size_t each);

}  // namespace weir::test
