// A process's workers share its descriptors: with few of them they are slower, and all still arrives.
#include <fcntl.h>
#include <sys/resource.h>

#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

void limit_descriptors(rlim_t most) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = most;
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

// A process of workers that only wait to be sent to.
class Listeners : public Child {
public:
    explicit Listeners(size_t count)
        : Child([count](Channel& parent) {
              limit_descriptors(4096);
              Job job(count, alone());
              for (const Worker& worker : job) parent.tell(worker.address());
              parent.hear<char>();
          }) {
        while (addresses.size() < count) addresses.push_back(hear<weir_address>());
    }

    void send_to_all(Worker& worker) const {
        std::vector<Operation> sends;
        sends.reserve(addresses.size());
        for (const weir_address& address : addresses)
            sends.push_back(worker.send(worker.add(address), 0, pattern(8), {.flags = WEIR_DELIVERED}));
        succeed(sends);
    }

    std::vector<weir_address> addresses;
};

uint64_t links_of(const Worker& worker) { return worker.counter(transport() + ".connections.used"); }

TEST(Descriptors, AllPairsOfManyWorkersTalkAndLeaveSomeForTheApplication) {
    isolated([] {
        limit_descriptors(1024);
        Job job(40, alone());
        std::vector<Operation> operations;
        for (Worker& from : job) {
            for (Worker& to : job)
                operations.push_back(from.send(to, 0, pattern(8), {.flags = WEIR_DELIVERED}));
        }
        succeed(operations);
        EXPECT_EQ(job.total(transport() + ".messages_received"), 40U * 39);
        job.until([] { return open_descriptors() < 1024 * 7 / 8; });
    });
}

TEST(Descriptors, AWorkerThatCameFirstGivesBackWhatALaterOneNeeds) {
    const Listeners listeners(60);
    isolated([&] {
        limit_descriptors(192);
        Job job(3, alone());
        listeners.send_to_all(job[0]);
        listeners.send_to_all(job[1]);
        EXPECT_EQ(job.total(transport() + ".evictions"), 0U);
        job.until([&] {
            listeners.send_to_all(job[2]);
            return links_of(job[2]) >= 36;
        });
        job.until([&] { return links_of(job[0]) + links_of(job[1]) <= 90; });
    });
}

TEST(Descriptors, WhenTheApplicationHoldsTheRestAnIdleWorkerMakesRoom) {
    const Listeners listeners(16);
    isolated([&] {
        limit_descriptors(256);
        Job job(2, alone());
        listeners.send_to_all(job[0]);
        job[0].away = true;
        while (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0) continue;
        listeners.send_to_all(job[1]);
    });
}

TEST(Descriptors, WhenTheApplicationHoldsThemAllASendFailsWithTheRemedy) {
    const Listeners listeners(1);
    isolated([&] {
        limit_descriptors(256);
        Job job(1, alone());
        const weir_peer peer = job[0].add(listeners.addresses[0]);
        while (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0) continue;
        const Completion end = job[0].send(peer, 0, pattern(8), {.flags = WEIR_DELIVERED}).wait();
        EXPECT_EQ(end.status, WEIR_ERR_LIMIT);
        EXPECT_TRUE(mentions(end.why, "ulimit -n"));
    });
}

TEST(Descriptors, OnlyTheDefaultCeilingOfTcpFollowsTheLimit) {
    isolated([] {
        const auto ceiling = [](const Settings& settings) {
            return Job(1, alone(settings))[0].counter(transport() + ".connections.limit");
        };
        const bool is_tcp = transport() == "tcp";
        limit_descriptors(1024);
        EXPECT_EQ(ceiling({}), is_tcp ? 396U : 128U);
        EXPECT_EQ(ceiling({"MAX_CONNECTIONS=128"}), 128U);
        limit_descriptors(4096);
        EXPECT_EQ(ceiling({}), is_tcp ? 1625U : 128U);
        EXPECT_EQ(ceiling({"MAX_ENVELOPES=2048"}), is_tcp ? 256U : 128U);
    });
}

}  // namespace
}  // namespace weir::test
