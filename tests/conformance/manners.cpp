// The library is a guest in its process.
#include <dirent.h>
#include <pthread.h>

#include <csignal>
#include <set>

#include "support/clock.hpp"
#include "support/helper_threads.hpp"
#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

std::set<int> open_descriptors() {
    std::set<int> descriptors;
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
    while (const dirent* entry = readdir(folder.get())) {
        if (entry->d_name[0] != '.') descriptors.insert(std::stoi(entry->d_name));
    }
    descriptors.erase(dirfd(folder.get()));
    return descriptors;
}

// Uses everything that takes a descriptor.
void exercise(Job& job) {
    succeed({job[0].send(job[1], 1, pattern(large)), job[1].receive(job[0], 1, large)});
    int descriptor = -1;
    check(weir_worker_descriptor(job[0], &descriptor));
    process_report();
}

size_t descriptors_in_a_child() {
    Child child([](Channel& parent) { parent.tell(open_descriptors().size()); });
    return child.hear<size_t>();
}

TEST(Manners, AForkedChildHoldsNoDescriptor) {
    const size_t without_weir = descriptors_in_a_child();
    Rig job;
    exercise(job);
    EXPECT_EQ(descriptors_in_a_child(), without_weir);
}

TEST(Manners, AForkedChildMayCloseWhatItInheritedAndHarmsNothing) {
    Rig job;
    Region region(job[1], pattern(8));
    exercise(job);
    Child child([&](Channel&) {
        check(region.close());
        for (Worker& worker : job) check(worker.close());
        check(weir_context_close(job.context));
    });
    EXPECT_EQ(child.wait(), 0);
    EXPECT_EQ(job[0].get(job[1], region.key, 0, 8).succeed().bytes, pattern(8));
}

#ifndef __SANITIZE_THREAD__  // which cannot follow a new thread in the child of a threaded process
TEST(Manners, AForkedChildMayOpenItsOwn) {
    Rig job({.latecomers = 1});
    exercise(job);
    Child child([&](Channel&) {
        Job own(1);
        own[0].send(job[0], 2, pattern(large));
        check(own[0].close());
    });
    EXPECT_EQ(job[0].receive(WEIR_ANY_PEER, 2, large).succeed().bytes, pattern(large));
    EXPECT_EQ(child.wait(), 0);
}

// Registered before weir's handlers, so it runs after them.
std::function<void()> during_fork;
[[maybe_unused]] const int registered = pthread_atfork(
    [] {
        if (during_fork) during_fork();
    },
    nullptr, nullptr);

// Its free() could reach only half of the child's copy of a heap that has pinned pages.
TEST(Manners, TheProgressThreadStandsStillDuringAFork) {
    Rig job;
    Region region(job[1], Bytes(8));
    job[1].away = true;
    const uint64_t one = 1;
    const auto add = [&] {
        return job[0].atomic(job[1], region.key, 0,
                             {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one});
    };
    add().succeed();

    Operation served_meanwhile;
    during_fork = [&] {
        served_meanwhile = add();
        for (const Time end = now() + 50 * millisecond; now() < end;) job[0].poll();
        EXPECT_FALSE(served_meanwhile.done());
    };
    const Child child([](Channel&) {});
    during_fork = nullptr;
    served_meanwhile.succeed();
}

TEST(Manners, AForkHandlerMayMakeAFirstContactAndOpenAWorker) {
    Rig job;
    Operation receive;
    during_fork = [&] {
        job[0].send(job[1], 1, pattern(8));
        receive = job[1].receive(job[0], 1, 8);
        receive.wait();
        EXPECT_EQ(Worker(job.context).close(), WEIR_OK);
    };
    const Child child([](Channel&) {});
    during_fork = nullptr;
    EXPECT_EQ(receive.succeed().bytes, pattern(8));
}

TEST(Manners, AHelperThreadStandsStillDuringAFork) {
    using Threads = HelperThreads<Time>;
    Threads threads;
    Threads::Errand first(now), meanwhile(now);
    threads.start(first);
    first.await();

    Time began = 0, resumed = 0;
    during_fork = [&] {
        began = now();
        threads.start(meanwhile);
        usleep(50'000);
        resumed = now();
    };
    const Child child([](Channel&) {});
    during_fork = nullptr;
    EXPECT_GE(meanwhile.take(), std::min(resumed, began + BetweenForks::longest_wait));
}
#endif

TEST(Manners, ClosingLeavesNoDescriptorAndNoSignalHandler) {
    const auto handlers = [] {
        std::vector<sighandler_t> all;
        for (int signal = 1; signal < SIGRTMIN; ++signal) {
            struct sigaction action {};
            sigaction(signal, nullptr, &action);
            all.push_back(action.sa_handler);
        }
        return all;
    };
    const std::set<int> descriptors_before = open_descriptors();
    const auto handlers_before = handlers();
    {
        Rig job;
        exercise(job);
        EXPECT_EQ(handlers(), handlers_before);
    }
    EXPECT_EQ(open_descriptors(), descriptors_before);
}

}  // namespace
}  // namespace weir::test
