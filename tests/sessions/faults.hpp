// Ways to break connections while both ends live.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

namespace weir::test {

// Breaks the connections that this process makes from now on. It leaves older descriptors alone.
class Breaker {
public:
    Breaker();

    // Shuts down the connected socket that `choice` picks. False if there is none.
    bool break_socket(uint64_t choice) const;
    size_t break_sockets() const;
    size_t break_all() const;  // queue pairs of the verbs model too

private:
    std::vector<int> sockets() const;

    std::set<int> older_;
};

// The verbs model's faults. A build without verbs never has it loaded.
namespace model {
void set_seed(uint64_t seed);  // in this process, as are the next two
void set_break_rate(double chance_per_request);
uint64_t faults_injected();
void isolate(size_t node, bool cut);  // from every node
}  // namespace model

}  // namespace weir::test
