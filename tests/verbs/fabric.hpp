// Workers on the nodes of the verbs model, whose own counts say what they use.
#pragma once

#include <gtest/gtest.h>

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

private:
    std::map<std::pair<int, Settings>, Context> contexts_;
    std::optional<Job> job_;
};

// Sends a message each way and checks both.
void trade(Worker& one, Worker& other, size_t length = 8);

// Every worker sends `each` messages to every other at once; checks their bytes and order.
void all_pairs(Job& job, size_t each);

}  // namespace weir::test
