// Every counter of a worker, by name.
#pragma once

#include <weir/transport.h>

#include <string>
#include <vector>

namespace weir {

class Worker;

using Counters = std::vector<std::pair<std::string, uint64_t>>;

Counters read_counters(Worker& worker);

// Keeps what a transport says about itself.
struct Collector : weir_sink {
    struct Fact {
        std::string device, name, value;
    };

    Collector();

    Counters numbers;
    std::vector<Fact> facts;
    std::vector<std::pair<std::string, std::string>> problems;  // each with its fix
};

}  // namespace weir
