// Regions of a service: memory that cannot take an access, counts, and closing beside a stopped client.
#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "tests/service/hosts.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

// Memory that is mapped for a test, and a region on it.
class Mapped {
public:
    Mapped(size_t length, int protection, int file = -1, int sharing = MAP_SHARED)
        : bytes(static_cast<uint8_t*>(mmap(nullptr, length, protection,
                                           file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : sharing, file, 0)),
                length) {}
    Mapped(const Mapped&) = delete;
    ~Mapped() { weir_region_close(region_), munmap(bytes.data(), bytes.size()); }

    weir_status open(Worker& worker, uint32_t access) {
        const auto options = sized<weir_region_options>({.flags = WEIR_REGION_OWN_KEY, .key = key});
        return weir_region_open(worker, bytes.data(), bytes.size(), access, &options, &region_);
    }

    static constexpr uint64_t key = 7;
    const std::span<uint8_t> bytes;

private:
    weir_region* region_ = nullptr;
};

TEST(Regions, ReadOnlyMemoryIsRefusedForWriting) {
    Job job(2, alone());
    Mapped memory(MiB, PROT_READ | PROT_WRITE);
    mprotect(&memory.bytes[MiB / 2], 64 * KiB, PROT_READ);
    EXPECT_EQ(memory.open(job[0], read_write), WEIR_ERR_ACCESS);
    EXPECT_TRUE(mentions(weir_last_error(), "read-only"));
    check(memory.open(job[0], WEIR_ACCESS_READ));
    EXPECT_EQ(job[1].get(job[0], Mapped::key, 0, MiB).succeed().bytes, Bytes(MiB));
}

TEST(Storage, AReservationServesOnlyWhatHasBeenMapped) {
    Job job(2, alone());
    Mapped memory(MiB, PROT_NONE);
    check(memory.open(job[0], read_write));
    EXPECT_EQ(job[1].put(job[0], Mapped::key, 0, pattern(8)).wait().status, WEIR_ERR_SYSTEM);
    mprotect(memory.bytes.data(), 64 * KiB, PROT_READ | PROT_WRITE);
    job[1].put(job[0], Mapped::key, 0, pattern(8)).succeed();
    EXPECT_EQ(job[1].get(job[0], Mapped::key, 0, 8).succeed().bytes, pattern(8));
}

TEST(Storage, AFullDiskOrAShortFileFailsAtTheClient) {
    isolated([] {
        enter_sandbox();
        shell("mount -t tmpfs -o size=2m small /mnt");
        const int file = open("/mnt/blocks", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        ASSERT_EQ(ftruncate(file, 16 * MiB), 0);
        Job job(2, alone());
        Worker &server = job[0], &client = job[1];
        Mapped memory(16 * MiB, PROT_READ | PROT_WRITE, file);
        check(memory.open(server, read_write));

        client.put(server, Mapped::key, 0, pattern(MiB)).succeed();
        for (const size_t length : {4 * MiB, size_t{8}}) {
            const Completion refused =
                client.put(server, Mapped::key, 15 * MiB - length, Bytes(length)).wait();
            EXPECT_EQ(refused.status, WEIR_ERR_SYSTEM);
            EXPECT_TRUE(mentions(refused.why, "disk is full"));
        }
        const uint64_t one = 1;
        const weir_atomic_args add{.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one};
        EXPECT_EQ(client.atomic(server, Mapped::key, 8 * MiB, add).wait().status, WEIR_ERR_SYSTEM);

        ASSERT_EQ(ftruncate(file, MiB), 0);
        EXPECT_EQ(client.get(server, Mapped::key, 0, 3 * MiB).wait().status, WEIR_ERR_SYSTEM);
        EXPECT_EQ(client.get(server, Mapped::key, 2 * MiB, 8).wait().status, WEIR_ERR_SYSTEM);
        EXPECT_EQ(client.get(server, Mapped::key, 0, MiB).succeed().bytes, pattern(MiB));
    });
}

TEST(Storage, AnAccessPastTheEndOfAnyKindOfFileFailsAtTheClient) {
    for (const bool is_named : {false, true}) {
        for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
            const int file = is_named ? open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
                                      : memfd_create("blocks", MFD_CLOEXEC);
            ASSERT_EQ(ftruncate(file, is_named ? 2 * MiB : MiB), 0);
            Job job(2, alone());
            Mapped memory(2 * MiB, PROT_READ | PROT_WRITE, file, sharing);
            check(memory.open(job[0], read_write));
            ASSERT_EQ(ftruncate(file, MiB), 0);
            close(file);
            EXPECT_EQ(job[1].put(job[0], Mapped::key, MiB, pattern(8)).wait().status, WEIR_ERR_SYSTEM);
            EXPECT_EQ(job[1].get(job[0], Mapped::key, 0, 2 * MiB).wait().status, WEIR_ERR_SYSTEM);
            job[1].put(job[0], Mapped::key, 0, pattern(MiB)).succeed();
            EXPECT_EQ(job[1].get(job[0], Mapped::key, 0, MiB).succeed().bytes, pattern(MiB));
        }
    }
}

TEST(Regions, TheirTrafficIsCounted) {
    Job job(2, alone());
    const Region region(job[0], Bytes(MiB));
    for (const size_t length : {size_t{8}, 100 * KiB}) {
        job[1].put(job[0], region.key, 0, Bytes(length)).succeed();
        job[1].get(job[0], region.key, 0, 2 * length).succeed();
    }
    const uint64_t one = 1;
    job[1]
        .atomic(job[0], region.key, 0, {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one})
        .succeed();
    EXPECT_EQ(job[1].put(job[0], region.key, MiB, Bytes(1)).wait().status, WEIR_ERR_ACCESS);
    check(job[1].close());
    const weir_region_info traffic = region.traffic();
    EXPECT_EQ((std::array{traffic.puts, traffic.gets, traffic.atomics, traffic.refusals}),
              (std::array<uint64_t, 4>{2, 2, 1, 1}));
    EXPECT_EQ(traffic.bytes_written, 100 * KiB + 8);
    EXPECT_EQ(traffic.bytes_read, 200 * KiB + 16);
}

TEST(Regions, AFlushReportsAQuietPutThatWasRefused) {
    Job job(2, alone());
    const Region region(job[0], Bytes(64));
    for (const bool is_for_all : {false, true}) {
        for (const bool is_refused_first : {false, true}) {
            const Peer whom = is_for_all ? Peer(WEIR_ANY_PEER) : Peer(job[0]);
            const Operation good = job[1].put(job[0], region.key, 0, pattern(8), {.flags = WEIR_QUIET});
            const Operation bad = job[1].put(job[0], region.key, 60, Bytes(8), {.flags = WEIR_QUIET});
            if (is_refused_first) bad.wait();
            EXPECT_EQ(job[1].flush(whom).wait().status, WEIR_ERR_ACCESS);
            EXPECT_EQ(bad.wait().status, WEIR_ERR_ACCESS);
            EXPECT_TRUE(std::equal(region.bytes.begin(), region.bytes.begin() + 8, pattern(8).begin()));
            job[1].flush(whom).succeed();
        }
    }
}

// A client that has been stopped while it gets a region again and again.
class StoppedReader : public testing::Test {
protected:
    static constexpr size_t length = 32 * MiB;

    void SetUp() override {
        reader_.tell(server_.address());
        reader_.tell(region_.key);
        job_.until([&] { return reader_.has_news(); });
        reader_.stop();
        idle(server_, 10 * millisecond);
    }
    // The memory is the owner's again, so what it writes now must never be read.
    void overwrite_and_resume() {
        std::ranges::fill(region_.bytes, 2);
        reader_.resume();
        reader_.hear<char>();
        job_.until([&] { return reader_.has_news(); });
        EXPECT_EQ(reader_.hear<weir_status>(), WEIR_ERR_ACCESS);
    }

    Child reader_{[](Channel& parent) {
        Job job(1, alone());
        const weir_peer server = job[0].add(parent.hear<weir_address>());
        const auto key = parent.hear<uint64_t>();
        job[0].get(server, key, 0, 8).succeed();
        for (bool is_first = true;; is_first = false) {
            const Operation get = job[0].get(server, key, 0, length);
            if (is_first) parent.tell('!');
            if (std::memchr(get.wait().bytes.data(), 2, length))
                fail(WEIR_ERR_INVALID, "it read closed memory");
            if (get.wait().status != WEIR_OK) return parent.tell(get.wait().status);
        }
    }};
    Job job_{0, alone()};
    Worker& server_ = job_.join(WEIR_WORKER_THREAD_SAFE);
    Region region_{server_, Bytes(length, 1)};
};

TEST_F(StoppedReader, ACloseWithACompletionServesOthersMeanwhile) {
    Region other(server_, pattern(8));
    const Operation closed = region_.post_close(server_);
    EXPECT_EQ(job_.join().get(server_, other.key, 0, 8).succeed().bytes, pattern(8));
    EXPECT_EQ(other.post_close(server_).succeed().kind, WEIR_REGION_CLOSED);
    EXPECT_EQ(closed.succeed().kind, WEIR_REGION_CLOSED);
    overwrite_and_resume();
}

TEST_F(StoppedReader, ABlockingCloseEndsBesideAThreadThatPolls) {
    std::atomic<bool> has_returned = false;
    std::thread closer([&] {
        EXPECT_EQ(region_.close(), WEIR_OK);
        has_returned = true;
    });
    while (!has_returned) server_.poll();
    closer.join();
    overwrite_and_resume();
}

}  // namespace
}  // namespace weir::test
