// The default settings work in a container. Each test runs in namespaces of its own.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/error.hpp"
#include "tests/service/filter.hpp"
#include "tests/service/hosts.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

using Confinement = std::function<void(size_t rank, const std::function<void()>& body)>;

void unconfined(size_t, const std::function<void()>& body) { body(); }

void mount_memory(const char* folder, const char* options = "") {
    if (mount("tmpfs", folder, "tmpfs", 0, options) != 0) fail_errno(fmt::format("mounting {}", folder));
}

struct Card {
    weir_address address;
    uint64_t key;
};

// Each rank sends to all and reads from all. One that has finished makes no call, and must still be read.
void run_rank(Channel& parent, size_t rank, size_t ranks, const std::string& expected_transport) {
    const size_t length = ranks > 2 ? 40 * KiB : 2 * MiB;
    Context context;
    Worker worker(context);
    const Region region(worker, pattern(length, rank));
    parent.tell(Card{worker.address(), region.key});
    std::vector<Card> cards;
    while (cards.size() < ranks) cards.push_back(parent.hear<Card>());

    std::vector<Operation> sends;
    sends.reserve(cards.size());
    for (const Card& card : cards) sends.push_back(worker.send(worker.add(card.address), 0, region.bytes));
    for (size_t other = 0; other < ranks; ++other) {
        const weir_peer peer = worker.add(cards[other].address);
        EXPECT_TRUE(worker.receive(peer, 0, length).succeed().bytes == pattern(length, other));
        EXPECT_EQ(worker.transport_to(peer), other == rank ? "self" : expected_transport);
    }
    succeed(sends);
    parent.tell(true);
    parent.hear<bool>();
    const size_t next = (rank + 1) % ranks;
    EXPECT_TRUE(worker.get(worker.add(cards[next].address), cards[next].key, 0, length).succeed().bytes ==
                pattern(length, next));
    parent.tell(!testing::Test::HasFailure());
    parent.hear<bool>();
}

void all_to_all(size_t ranks, const std::string& expected_transport,
                const Confinement& confine = unconfined) {
    std::deque<Child> children;
    std::vector<Card> cards;
    for (size_t rank = 0; rank < ranks; ++rank) {
        children.emplace_back([&](Channel& parent) {
            confine(rank, [&] { run_rank(parent, rank, ranks, expected_transport); });
        });
        cards.push_back(children.back().hear<Card>());
    }
    for (Child& child : children) {
        for (const Card& card : cards) child.tell(card);
    }
    for (Child& child : children) child.hear<bool>();
    for (Child& child : children) {
        child.tell(true);
        EXPECT_TRUE(child.hear<bool>());
    }
}

void as_process_one(size_t, const std::function<void()>& body) {
    if (unshare(CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS) != 0) fail_errno("making a PID namespace");
    Child([&](Channel&) {
        EXPECT_EQ(getpid(), 1);
        mount_memory("/dev/shm");
        if (mount("proc", "/proc", "proc", 0, nullptr) != 0) fail_errno("mounting /proc");
        body();
    }).wait();
}

void sandboxed(const std::function<void()>& body) {
    isolated([&] {
        enter_sandbox();
        body();
    });
}

TEST(Container, ATinyOrFullDevShmDoesNotMatter) {
    sandboxed([] {
        mount_memory("/dev/shm", "size=16m");
        all_to_all(32, "shmem");
        shell("head -c 16m /dev/zero > /dev/shm/filler; ! echo more 2> /dev/null > /dev/shm/more");
        all_to_all(32, "shmem");
    });
}

TEST(Container, TwoProcessesThatAreBothNumberOneShareMemory) {
    sandboxed([] { all_to_all(2, "shmem", as_process_one); });
}

TEST(Container, SeparateNetworksFallBackToTcp) {
    sandboxed([] {
        const Network network(2);
        all_to_all(2, "tcp", [&](size_t rank, const std::function<void()>& body) {
            network.enter(rank);
            as_process_one(rank, body);
        });
    });
}

TEST(Container, ABridgeWithTheSameAddressOnEveryHostIsNotTakenForThePeer) {
    for (const std::string bridge : {"docker0", "br-5f3a", "pods"}) {
        SCOPED_TRACE(bridge);
        sandboxed([&] {
            const Network network(
                2, fmt::format("ip link add {0} up type bridge; ip address add 172.17.0.1/16 dev {0}; "
                               "ip link add inner up master {0} type veth peer name outer; "
                               "ip link set outer up",
                               bridge));
            const auto on_its_host = [&](size_t rank, const std::function<void()>& body) {
                network.enter(rank);
                body();
            };
            all_to_all(2, "tcp", on_its_host);
            for (const size_t host : {0, 1}) network.run(host, "ip route add default via 10.77.0.254");
            all_to_all(2, "tcp", on_its_host);
        });
    }
}

TEST(Container, AServerOnEveryInterfaceIsReachedByTheNameThatTheClientUsed) {
    sandboxed([] {
        // Left to itself the server would advertise its default route's interface, which the client cannot
        // reach.
        const Network network(2);
        network.run(1,
                    "ip link add uplink up type veth peer name far; ip link set far up; "
                    "ip address add 10.88.0.1/24 dev uplink; ip route add default via 10.88.0.254");
        const Settings keyed = {"KEY=known at both ends"};
        const Responder server(
            {.settings = keyed, .listen = "0.0.0.0:7400", .prepare = [&] { network.enter(1); }});
        network.enter(0);
        Context context(keyed);
        Worker client(context);
        EXPECT_TRUE(answers(client, by_name(client, Network::address(1) + ":7400"), MiB));
    });
}

TEST(Container, RefusedSystemCallsAreDoneWithout) {
    const std::vector<const char*> privileged = {"membarrier",
                                                 "userfaultfd",
                                                 "mbind",
                                                 "get_mempolicy",
                                                 "set_mempolicy",
                                                 "move_pages",
                                                 "splice",
                                                 "vmsplice",
                                                 "process_vm_readv",
                                                 "process_vm_writev",
                                                 "pidfd_open",
                                                 "epoll_pwait2",
                                                 "io_uring_setup",
                                                 "mlock"};
    for (const int error : {EPERM, ENOSYS}) {
        for (const bool memfd : {true, false}) {
            SCOPED_TRACE(fmt::format("errno {}, memfd_create {}", error, memfd ? "allowed" : "refused"));
            sandboxed([&] {
                refuse(privileged, error);
                if (!memfd) refuse({"memfd_create"}, error);
                all_to_all(2, memfd ? "shmem" : "tcp");
            });
        }
    }
}

TEST(Container, OneSideWithoutMemfdFallsBackToTcp) {
    sandboxed([] {
        all_to_all(2, "tcp", [](size_t rank, const std::function<void()>& body) {
            if (rank == 0) refuse({"memfd_create"}, EPERM);
            body();
        });
    });
}

size_t rows_of(const char* table) {
    std::ifstream file(table);
    return std::count(std::istreambuf_iterator<char>(file), {}, '\n') - 1;
}

// The transports may lie under a folder that is about to be covered.
void hold_transport_folders_open() {
    const char* folders = std::getenv("WEIR_TRANSPORT_PATH");
    std::istringstream list(folders ? folders : "");
    std::string held;
    for (std::string folder; std::getline(list, folder, ':');) {
        held += fmt::format("{}/proc/self/fd/{}", held.empty() ? "" : ":", open(folder.c_str(), O_PATH));
    }
    setenv("WEIR_TRANSPORT_PATH", held.c_str(), 1);
}

TEST(Container, NothingIsLeftAfterSigkill) {
    sandboxed([] {
        const auto folders = {"/dev/shm", "/run", "/tmp", "/var/tmp"};
        hold_transport_folders_open();
        for (const char* folder : folders) mount_memory(folder);
        for (const char* variable : {"HOME", "TMPDIR", "XDG_RUNTIME_DIR"}) setenv(variable, "/tmp", 1);
        std::filesystem::current_path("/tmp");

        const auto talk = [](Channel& parent) {
            Job job(2);
            job.join(0, "127.0.0.1:7400");
            for (size_t round = 0;; ++round) {
                job[0].send(job[1], 0, Bytes(100 * KiB));
                job[1].receive(job[0], 0, 100 * KiB).succeed();
                if (round == 0) parent.tell(true);
            }
        };
        const Time start = now();
        Child(talk).hear<bool>();
        const Time start_up = now() - start;
        Dice dice;
        for (int round = 0; round < 100; ++round) {
            Child process(talk);
            usleep(dice.below(2 * start_up) / microsecond);
            process.kill();
            ASSERT_EQ(process.wait(), 128 + SIGKILL);
        }
        for (const char* folder : folders) EXPECT_TRUE(std::filesystem::is_empty(folder)) << folder;
        EXPECT_EQ(rows_of("/proc/sysvipc/shm"), 0u);
        eventually([] { return rows_of("/proc/self/net/unix") == 0; });
    });
}

}  // namespace
}  // namespace weir::test
