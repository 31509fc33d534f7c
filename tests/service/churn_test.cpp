// A server outlives thousands of clients, half of them killed at random points, and keeps nothing of them.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>

#include "tests/service/model.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

constexpr size_t block = 4 * KiB;
constexpr size_t batch = 50;  // clients between audits. Each stores one block by message, and one by put.
constexpr size_t at_once = 3;
enum Tag : uint64_t { store = 1, stored, census };

struct Usage {
    int64_t resident, heap, descriptors, queue_pairs, connections, guests, arrived, lost;
};

void measure(const Worker& worker, Usage& usage) {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    usage.resident = pages * getpagesize();
    usage.heap = mallinfo2().uordblks + mallinfo2().hblkhd;
    usage.descriptors = open_descriptors();
    usage.queue_pairs = model::queue_pairs();
    usage.connections = worker.links(transport());
    usage.guests = worker.counter("guests.used");
}

void serve(Channel& parent) {
    // Huge pages and more receive buffers each add megabytes at a time of their own, and neither is a leak.
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    Context context(alone({"LOG=error", "VERBS_BUFFERS=127"}));
    Worker worker(context, WEIR_WORKER_EVENTS);
    Region disk(worker, Bytes(2 * batch * block));
    Bytes inbox(block);
    Usage usage{};
    const auto quiet = sized<weir_options>({.flags = WEIR_QUIET | WEIR_INJECT});
    check(weir_receive(worker, WEIR_ANY_PEER, store, inbox.data(), block, nullptr, nullptr));
    parent.tell(worker.address());
    parent.tell(disk.key);
    for (;;) {
        weir_completion done;
        size_t count = 0;
        weir_wait(worker, &done, 1, &count, 20);
        if (count == 0 && parent.has_news()) {
            parent.hear<Tag>();
            measure(worker, usage);
            parent.tell(usage);
        }
        if (count == 0) continue;
        usage.arrived += done.kind == WEIR_EVENT_PEER_ARRIVED;
        usage.lost += done.kind == WEIR_EVENT_PEER_LOST;
        if (done.kind != WEIR_RECEIVE) continue;
        if (done.status == WEIR_OK) {
            std::memcpy(&disk.bytes.at(done.data), inbox.data(), block);
            weir_send(worker, done.peer, stored, nullptr, 0, nullptr, &quiet);
        }
        check(weir_receive(worker, WEIR_ANY_PEER, store, inbox.data(), block, nullptr, nullptr));
    }
}

void die_after(Time delay) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGKILL;
    timer_t timer;
    const itimerspec when{
        .it_value = {static_cast<time_t>(delay / second), static_cast<long>(delay % second)}};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &when, nullptr);
}

class Churn : public testing::Test {
protected:
    // Shared with the clients, which cannot report once they are killed.
    struct Ledger {
        bool acknowledged[2 * batch];
        Time lifetime;  // of the latest client that was left to finish
    };

    ~Churn() override { munmap(ledger_, sizeof *ledger_); }

    void visit(size_t client, Time life) {
        Context context(alone());
        Worker worker(context);
        const Time start = now();
        if (life != never) die_after(life);
        const weir_peer server = worker.add(address_);
        const size_t slot = 2 * (client % batch);
        worker.send(server, store, pattern(block, 2 * client),
                    {.flags = WEIR_WITH_DATA, .data = slot * block});
        worker.receive(server, stored, 0).succeed();
        ledger_->acknowledged[slot] = true;
        worker
            .put(server, key_, (slot + 1) * block, pattern(block, 2 * client + 1), {.flags = WEIR_DELIVERED})
            .succeed();
        ledger_->acknowledged[slot + 1] = true;
        while (life != never) worker.get(server, key_, 0, 16 * block).succeed();
        check(worker.close());
        ledger_->lifetime = now() - start;
    }

    void run_batch(size_t first) {
        std::fill_n(ledger_->acknowledged, 2 * batch, false);
        std::deque<Child> running;
        for (size_t client = first, ended = first; ended < first + batch;) {
            if (client < first + batch && running.size() < at_once) {
                const Time life = client % 2 ? 1 + ledger_->lifetime * dice_.below(1000) / 1000 : never;
                running.emplace_back([&](Channel&) { visit(client, life); });
                ++client;
                continue;
            }
            ASSERT_EQ(running.front().wait(), ended % 2 ? 128 + SIGKILL : 0) << "client " << ended;
            running.pop_front();
            ++ended;
        }
        for (size_t slot = 2; slot < 2 * batch; slot += 4) {
            ++killed_after_[ledger_->acknowledged[slot] + ledger_->acknowledged[slot + 1]];
        }
        isolated([&] { audit(first); });
    }

    void audit(size_t first) {
        Context context(alone());
        Worker worker(context);
        const Bytes disk = worker.get(worker.add(address_), key_, 0, 2 * batch * block).succeed().bytes;
        for (size_t slot = 0; slot < 2 * batch; ++slot) {
            if (!ledger_->acknowledged[slot]) continue;
            EXPECT_EQ(std::memcmp(&disk[slot * block], pattern(block, 2 * first + slot).data(), block), 0)
                << "client " << first + slot / 2;
        }
        check(worker.close());
    }

    Usage usage_once_all_have_gone() {
        Usage usage{};
        for (const Time end = now() + patience_ms() * millisecond; now() < end;) {
            server_.tell(census);
            usage = server_.hear<Usage>();
            if (usage.connections == 0 && usage.guests == 0 && usage.arrived == usage.lost) break;
        }
        EXPECT_EQ(usage.connections, 0);
        EXPECT_EQ(usage.guests, 0);
        EXPECT_EQ(usage.arrived, usage.lost);
        return usage;
    }

    Dice dice_;
    Child server_{serve};
    weir_address address_ = server_.hear<weir_address>();
    uint64_t key_ = server_.hear<uint64_t>();
    size_t killed_after_[3] = {};  // so many acknowledgements
    Ledger* ledger_ = static_cast<Ledger*>(
        mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(Churn, ServerStaysFlatAndKeepsEveryAcknowledgedBlock) {
    const size_t batches = std::max<size_t>(2, scaled(5000 / batch));
    const size_t warm_up = std::max<size_t>(1, batches / 10);
    Usage early{};
    for (size_t index = 0; index < batches; ++index) {
        if (index == warm_up) early = usage_once_all_have_gone();
        ASSERT_NO_FATAL_FAILURE(run_batch(index * batch));
    }
    const Usage late = usage_once_all_have_gone();

    figure("killed with 0, 1 and 2 blocks acknowledged: {}, {}, {}", killed_after_[0], killed_after_[1],
           killed_after_[2]);
    figure(
        "after {} and {} clients: resident {} and {} KiB, heap {} and {} KiB, descriptors {} and {}, "
        "queue pairs in the model {} and {}",
        warm_up * batch, batches * batch, early.resident / KiB, late.resident / KiB, early.heap / KiB,
        late.heap / KiB, early.descriptors, late.descriptors, early.queue_pairs, late.queue_pairs);
    EXPECT_GE(late.arrived, batches * batch / 2);
    EXPECT_EQ(late.descriptors, early.descriptors);
    EXPECT_EQ(late.queue_pairs, early.queue_pairs);
    if (early.heap == 0) return;  // a sanitizer's allocator, which keeps freed memory on purpose
    EXPECT_LT(late.heap - early.heap, int64_t{128 * KiB});
    EXPECT_LT(late.resident - early.resident, int64_t{2 * MiB});
}

using Peak = Churn;

TEST_F(Peak, OfClientsThatAreKilledLeavesNoMemoryBehind) {
    const auto usage_after = [&](size_t clients) {
        std::deque<Child> crowd;
        while (crowd.size() < clients) {
            crowd.emplace_back([&](Channel& parent) {
                Context context(alone());
                Worker worker(context);
                const weir_peer server = worker.add(address_);
                worker.send(server, store, pattern(8));
                worker.receive(server, stored, 0).succeed();
                parent.tell(true);
                pause();
            });
            crowd.back().hear<bool>();
            crowd.back().stop();  // before it acknowledges, so that the server keeps a copy of its answer
        }
        crowd.clear();
        return usage_once_all_have_gone();
    };
    const Usage few = usage_after(4);
    const Usage many = usage_after(70);
    figure("after 4 and 70 clients at once: heap {} and {} KiB", few.heap / KiB, many.heap / KiB);
    EXPECT_LT(many.heap - few.heap, int64_t{96 * KiB});
}

}  // namespace
}  // namespace weir::test
