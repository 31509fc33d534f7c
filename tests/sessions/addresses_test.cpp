// An address has room for every way in, the longest included.
#include "tests/service/hosts.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

TEST(EveryTransport, ReachesAWorkerThatListensOnIpv6) {
    isolated([] {
        enter_sandbox();
        const std::string name = "[::1]:7000";
        const Responder server(
            {.settings = {"TRANSPORTS=shmem,verbs,tcp", "TCP_INTERFACE=::1"}, .listen = name});
        for (const std::string way : {"shmem", "verbs", "tcp"}) {
            Job job(1, {"TRANSPORTS=" + way, "TCP_INTERFACE=::1"});
            const weir_peer peer = job[0].add(server.address);
            EXPECT_TRUE(answers(job[0], peer, MiB)) << way;
            EXPECT_EQ(job[0].transport_to(peer), way);
        }
        Job job(1, {"TRANSPORTS=shmem,verbs,tcp", "TCP_INTERFACE=::1"});
        weir_peer peer = 0;
        check(weir_peer_add_by_name(job[0], name.c_str(), &peer));
        EXPECT_TRUE(answers(job[0], peer, MiB));
    });
}

}  // namespace
}  // namespace weir::test
