// Several hosts on one machine: network namespaces joined by a bridge, or nodes of the verbs model.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace weir::test {

// Makes the caller root of new user, mount, IPC and network namespaces, with loopback up. Use it in
// isolated().
void enter_sandbox();

void shell(const std::string& command);

// Host N is 10.77.0.(N + 1) on its eth0. Needs enter_sandbox().
class Network {
public:
    // `before` runs on each host ahead of eth0's making.
    explicit Network(size_t hosts, const std::string& before = "true");
    Network(const Network&) = delete;
    ~Network();

    static std::string address(size_t host) { return "10.77.0." + std::to_string(host + 1); }

    void enter(size_t host) const;  // moves the calling thread
    void run(size_t host, const std::string& command) const;

    void hand_over(const std::string& interface, size_t from, size_t to) const;

    // Drops, in silence, all that passes between this host and host 0.
    void cut_off(size_t host, bool cut) const;

    // Another bridge, on which host N is 10.78.0.(N + 1) on its eth1. Rails are numbered as the interfaces
    // are.
    void add_second_rail() const;
    void cut_rail(size_t rail, bool cut) const;                   // at the bridge, in silence
    void unplug(size_t host, size_t rail, bool unplugged) const;  // it loses its carrier
    void shape(size_t host, const std::string& rate) const;       // what it sends on each

private:
    void add_rail(size_t rail) const;
    void run_in(int space, const std::string& command) const;

    int bridge_;  // held open, or its namespace would go when the last thread left it
    std::vector<int> namespaces_;
};

// Whatever stands for separate hosts on the transport under test. shmem and a real device have only one.
class Hosts {
public:
    explicit Hosts(size_t count);  // for tcp, enters a sandbox

    static bool separable();
    static std::vector<std::string> settings(std::vector<std::string> more);
    void enter(size_t host) const;
    void cut_off(size_t host, bool cut) const;

private:
    std::unique_ptr<Network> network_;
};

}  // namespace weir::test
