#include "tests/service/hosts.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "support/error.hpp"
#include "tests/service/model.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

void write_file(const char* path, const std::string& text) {
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0 || write(file, text.data(), text.size()) < 0) fail_errno(path);
    close(file);
}

int present_network() {
    const int space = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (space < 0) fail_errno("opening the network namespace");
    return space;
}

void join_network(int space) {
    if (setns(space, CLONE_NEWNET) != 0) fail_errno("entering a network namespace");
}

std::string bridge_name(size_t rail) { return rail == 0 ? "switch" : "second"; }
std::string port_name(size_t host, size_t rail) {
    return fmt::format("{}{}", rail == 0 ? "port" : "second", host);
}

}  // namespace

void shell(const std::string& command) {
    if (std::system(("PATH=$PATH:/usr/sbin:/sbin; set -e; " + command).c_str()) != 0) {
        fail(WEIR_ERR_SYSTEM, "this failed: {}", command);
    }
}

void enter_sandbox() {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    if (unshare((user ? CLONE_NEWUSER : 0) | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) != 0) {
        fail_errno("making namespaces, for which these tests need root or user namespaces");
    }
    if (user) {
        write_file("/proc/self/setgroups", "deny");
        write_file("/proc/self/uid_map", fmt::format("0 {} 1", user));
        write_file("/proc/self/gid_map", fmt::format("0 {} 1", group));
    }
    if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) fail_errno("making mounts private");
    shell("ip link set lo up");
    unsetenv("WEIR_TCP_INTERFACE");  // no interface here leads outside, so the default is safe to test
}

Network::Network(size_t hosts, const std::string& before) : bridge_(present_network()) {
    for (size_t host = 0; host < hosts; ++host) {
        if (unshare(CLONE_NEWNET) != 0) fail_errno("making a network namespace");
        namespaces_.push_back(present_network());
        shell("ip link set lo up; " + before);
        join_network(bridge_);
    }
    add_rail(0);
}

void Network::add_rail(size_t rail) const {
    const auto await = [](const std::string& interface) {
        return fmt::format("until ip link show {} | grep -q 'state UP'; do sleep 0.02; done", interface);
    };
    run_in(bridge_, fmt::format("ip link add {} up type bridge", bridge_name(rail)));
    for (size_t host = 0; host < namespaces_.size(); ++host) {
        run(host, fmt::format("ip link add eth{0} up type veth peer name {1} netns /proc/{2}/fd/{3}; "
                              "ip address add 10.{4}.0.{5}/24 dev eth{0}",
                              rail, port_name(host, rail), getpid(), bridge_, 77 + rail, host + 1));
        run_in(bridge_, fmt::format("ip link set {} master {} up", port_name(host, rail), bridge_name(rail)));
    }
    // The kernel reports a carrier a moment after it appears.
    for (size_t host = 0; host < namespaces_.size(); ++host) {
        run_in(bridge_, await(port_name(host, rail)));
        run(host, await(fmt::format("eth{}", rail)));
    }
}

void Network::add_second_rail() const { add_rail(1); }

void Network::cut_rail(size_t rail, bool cut) const {
    run_in(bridge_, fmt::format("ip link set {} {}", bridge_name(rail), cut ? "down" : "up"));
}

void Network::unplug(size_t host, size_t rail, bool unplugged) const {
    run_in(bridge_, fmt::format("ip link set {} {}", port_name(host, rail), unplugged ? "down" : "up"));
}

void Network::shape(size_t host, const std::string& rate) const {
    run(host,
        fmt::format(
            "for each in eth0 eth1; do tc qdisc add dev $each root tbf rate {} burst 128k latency 20ms; done",
            rate));
}

Network::~Network() {
    for (const int space : namespaces_) close(space);
    close(bridge_);
}

void Network::enter(size_t host) const { join_network(namespaces_.at(host)); }

void Network::hand_over(const std::string& interface, size_t from, size_t to) const {
    run(from, fmt::format("ip link set {} netns /proc/{}/fd/{}", interface, getpid(), namespaces_.at(to)));
}

void Network::run(size_t host, const std::string& command) const { run_in(namespaces_.at(host), command); }

void Network::run_in(int space, const std::string& command) const {
    const int home = present_network();
    join_network(space);
    shell(command);
    join_network(home);
    close(home);
}

void Network::cut_off(size_t host, bool cut) const {
    // At both ends' input: a packet dropped on its way out would be reported to its sender.
    const std::string rule =
        "nft 'table ip cut{0} {{ chain in {{ type filter hook input priority 0; "
        "iifname eth0 ip {1} {2} drop; }}; }}'";
    for (const size_t at : {size_t{0}, host}) {
        run(at, cut ? fmt::format(fmt::runtime(rule), host, at == host ? "daddr" : "saddr", address(host))
                    : fmt::format("nft delete table ip cut{}", host));
    }
}

Hosts::Hosts(size_t count) {
    if (transport() != "tcp") return;
    enter_sandbox();
    network_ = std::make_unique<Network>(count);
}

bool Hosts::separable() { return transport() == "tcp" || (transport() == "verbs" && model::loaded()); }

Settings Hosts::settings(Settings more) {
    more.push_back("TRANSPORTS=" + transport());
    return more;
}

void Hosts::enter(size_t host) const {
    if (!separable()) return;
    network_ ? network_->enter(host) : model::use_node(host);
}

void Hosts::cut_off(size_t host, bool cut) const {
    network_ ? network_->cut_off(host, cut) : model::cut_off(host, cut);
}

}  // namespace weir::test
