// The kernel's table of MACs, laid over the verbs model. On RoCE, ibv_create_ah and the move to RTR consult
// it.
//
// A call that finds no entry sends an ARP. The test decides when that is answered or lost, so nothing here
// depends on the clock. Node N has the address 10.0.0.N+1, and all nodes share the table.
#pragma once

namespace weir::test {

// Only one exists at a time. It starts empty, and each ARP is answered at once.
class NeighbourTable {
public:
    struct Counts {
        int arps = 0;
        int waits_in_a_caller = 0;  // ARPs sent by any thread but weir's helper threads
    };

    NeighbourTable();
    NeighbourTable(const NeighbourTable&) = delete;
    ~NeighbourTable();

    // Helper threads that ask for this node wait, until release().
    void hold(int node);
    void release(int node);
    // The next ARP for this node is answered, but the call that sent it sleeps on until release().
    void miss_answer(int node);
    // The next so many ARPs for this node end in ETIMEDOUT.
    void lose(int node, int arps);
    // As happens under a busy link, whose traffic the kernel does not see.
    void expire(int node);
    // Handles that were made before lead nowhere.
    void change_mac(int node);

    Counts counts(int node) const;
};

}  // namespace weir::test
