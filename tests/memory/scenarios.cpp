#include "tests/memory/scenarios.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <thread>

#include "support/descriptor.hpp"

namespace weir::test {
namespace {

constexpr size_t length = size_t{128} << 10;  // enough for zero-copy, and two pages of the largest size
constexpr size_t half = length / 2;
constexpr int writable = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

void map_at(Memory place, int flags = anonymous | MAP_FIXED_NOREPLACE, int file = -1) {
    must(mmap(place.data(), place.size(), writable, flags, file, 0) == place.data());
}

void map_again(Memory memory) {
    must(munmap(memory.data(), memory.size()) == 0);
    map_at(memory);
}

void advise(Memory memory, int advice) { must(madvise(memory.data(), memory.size(), advice) == 0); }

void move_onto(Memory from, Memory to, int flags = 0) {
    must(mremap(from.data(), from.size(), to.size(), MREMAP_MAYMOVE | MREMAP_FIXED | flags, to.data()) ==
         to.data());
}

// SHM_REMAP replaces a mapping with no event.
uint8_t* attach_segment(void* place = nullptr) {
    const int segment = shmget(IPC_PRIVATE, length, 0600);
    must(segment >= 0);
    void* memory = shmat(segment, place, place ? SHM_REMAP : 0);
    shmctl(segment, IPC_RMID, nullptr);
    must(memory != MAP_FAILED);
    return static_cast<uint8_t*>(memory);
}

Descriptor filled(Descriptor file) {
    const std::string contents(length, 'f');
    must(write(file.get(), contents.data(), length) == static_cast<ssize_t>(length));
    return file;
}

Descriptor memory_file() {
    return filled(Descriptor::open("memfd_create", [] { return memfd_create("test", MFD_CLOEXEC); }));
}

Descriptor plain_file() {
    return filled(
        Descriptor::open("a file in /var/tmp", [] { return open("/var/tmp", O_TMPFILE | O_RDWR, 0600); }));
}

template <typename Body>
void in_child(Body body) {
    const pid_t child = fork();
    if (child == 0) _exit(body());
    int status = 0;
    must(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

template <typename Change>
void around(Rig& rig, Change change) {
    const Mapping memory(length);
    rig.use(memory);
    change(memory);
    rig.use(memory);
}

template <typename Change>
void around_shared(Rig& rig, Change change) {
    const Descriptor file = memory_file();
    const Mapping memory(length, writable, MAP_SHARED, file.get());
    rig.use(memory);
    change(memory, file.get());
    rig.use(memory);
}

void twice(Rig& rig, Memory memory) {
    rig.use(memory);
    rig.use(memory);
}

void twice_read_only(Rig& rig, Memory memory) {
    rig.use_read_only(memory);
    rig.use_read_only(memory);
}

// ---- Changes ----

void unmapped(Rig& rig) { around(rig, map_again); }

void unmapped_in_part(Rig& rig) {
    around(rig, [](Memory memory) { map_again(memory.last(half)); });
}

void unmapped_by_raw_system_calls(Rig& rig) {
    around(rig, [](Memory memory) {
        must(syscall(SYS_munmap, memory.data(), length) == 0);
        must(syscall(SYS_mmap, memory.data(), length, writable, anonymous | MAP_FIXED_NOREPLACE, -1, 0) !=
             -1);
    });
}

void unmapped_by_another_thread(Rig& rig) {
    around(rig, [](Memory memory) { std::thread(map_again, memory).join(); });
}

void mapped_over(Rig& rig) {
    around(rig, [](Memory memory) { map_at(memory, anonymous | MAP_FIXED); });
}

void mapped_over_by_a_file(Rig& rig) {
    around(rig, [](Memory memory) { map_at(memory, MAP_SHARED | MAP_FIXED, memory_file().get()); });
}

void discarded(Rig& rig) {
    around(rig, [](Memory memory) { advise(memory, MADV_DONTNEED); });
}

void discarded_in_part(Rig& rig) {
    around(rig, [](Memory memory) { advise(memory.last(getpagesize()), MADV_DONTNEED); });
}

void discarded_after_many_other_events(Rig& rig) {
    const Mapping memory(2 * length);
    rig.use(memory.first(length));
    for (int event = 0; event < 1100; ++event) advise(memory.last(half), MADV_DONTNEED);
    advise(memory.first(length), MADV_DONTNEED);
    rig.use(memory.first(length));
}

void moved_away(Rig& rig) {
    const Mapping memory(length);
    const Mapping target(length);
    rig.use(memory);
    move_onto(memory, target);
    map_at(memory);
    rig.use(memory);
    rig.use(target);
}

void moved_leaving_the_mapping(Rig& rig) {
    around(rig, [](Memory memory) { move_onto(memory, Mapping(length), MREMAP_DONTUNMAP); });
}

void moved_onto(Rig& rig) {
    const Mapping memory(length);
    const Mapping other(length);
    rig.use(memory);
    rig.use(other);
    move_onto(other, memory);
    map_at(other);
    rig.use(memory);
}

// mremap() refuses a mapping that has been split, as by watching a part of it.
void grown_after_use_in_part(Rig& rig) {
    const Mapping memory(2 * length);
    const Mapping target(4 * length);
    rig.use(memory.subspan(half, length));
    move_onto(memory, target);
    map_at(memory);
    rig.use(memory.subspan(half, length));
    rig.use(target.subspan(half, length));
}

void shrunk_and_grown(Rig& rig) {
    around(rig, [](Memory memory) {
        must(mremap(memory.data(), length, half, 0) == memory.data());
        must(mremap(memory.data(), half, length, 0) == memory.data());
    });
}

// The rig runs on a new thread, whose malloc() leaves the break alone.
void break_lowered(Rig& rig) {
    std::thread([&] {
        constexpr intptr_t step = 2 * length;
        auto* start = static_cast<uint8_t*>(sbrk(step));
        must(start != MAP_FAILED);
        rig.use({start + length, length});
        must(sbrk(-step) == start + step && sbrk(step) == start);
        rig.use({start + length, length});
    }).join();
}

void segment_attached_over(Rig& rig) {
    around(rig, [](Memory memory) { attach_segment(memory.data()); });
}

// The new mapping comes to be watched through another buffer, which must not revive the first one's entry.
void segment_attached_over_and_replaced(Rig& rig) {
    around(rig, [&](Memory memory) {
        must(shmdt(attach_segment(memory.data())) == 0);
        map_at(memory);
        rig.use(memory.last(half));
    });
}

void segment_detached(Rig& rig) {
    uint8_t* memory = attach_segment();
    rig.use({memory, length});
    must(shmdt(memory) == 0);
    rig.use({attach_segment(memory), length});
    must(shmdt(memory) == 0);
}

void shared_pages_removed(Rig& rig) {
    around_shared(rig, [](Memory memory, int) { advise(memory, MADV_REMOVE); });
}

void file_truncated(Rig& rig) {
    around_shared(rig,
                  [](Memory, int file) { must(ftruncate(file, 0) == 0 && ftruncate(file, length) == 0); });
}

void hole_punched_by_a_child(Rig& rig) {
    around_shared(rig, [](Memory, int file) {
        const int inherited = dup(file);  // a Descriptor itself is closed in the child
        in_child([&] { return fallocate(inherited, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, length); });
        close(inherited);
    });
}

// ---- Kinds ----

void heap(Rig& rig) {
    std::vector<uint8_t> bytes(half + 77);
    twice(rig, Memory(bytes).subspan(3));
}

void heap_freed_and_trimmed(Rig& rig) {
    for (const size_t size : {half, 4 * length, half, 4 * length}) {
        std::vector<uint8_t> bytes(size);
        twice(rig, bytes);
        bytes = std::vector<uint8_t>();
        malloc_trim(0);
    }
}

void stack(Rig& rig) {
    std::array<uint8_t, half> bytes{};
    twice(rig, bytes);
}

// A thread discards its stack as it ends, and the next one inherits it.
void stacks_of_threads(Rig& rig) {
    for (int thread = 0; thread < 2; ++thread) std::thread(stack, std::ref(rig)).join();
}

void zeroed_global(Rig& rig) {
    static std::array<uint8_t, 2 * length> bytes;
    twice(rig, Memory(bytes).last(length));  // its first page may be the file's
}

void two_mappings_side_by_side(Rig& rig) {
    const Mapping memory(length);
    advise(memory.last(half), MADV_DONTDUMP);
    twice(rig, memory);
}

void transparent_huge_page(Rig& rig) {
    const Mapping memory(size_t{4} << 20);
    madvise(memory.data(), memory.size(), MADV_HUGEPAGE);  // a kernel may have none
    twice(rig, memory.subspan(memory.size() / 2, length));
}

void read_only_for_a_while(Rig& rig) {
    const Mapping memory(length);
    std::fill(memory.begin(), memory.end(), 'r');
    must(mprotect(memory.data(), length, PROT_READ) == 0);
    twice_read_only(rig, memory);
    must(mprotect(memory.data(), length, writable) == 0);
    rig.use(memory);
}

// Its first write must not leave the device with the shared page of zeros.
void never_written(Rig& rig) {
    const Mapping memory(length);
    twice_read_only(rig, memory);
    rig.use(memory);
}

void lazily_freed(Rig& rig) {
    const Mapping memory(length);
    rig.use(memory);
    advise(memory, MADV_FREE);
    rig.use_read_only(memory);
    advise(memory, MADV_PAGEOUT);  // would drop the pages now, were they not pinned
    rig.use(memory);
    rig.use(memory);
}

// The parent writes while a child shares the pages, and must not be the one that gets the copy.
void shared_with_a_child(Rig& rig) {
    const Mapping memory(length);
    rig.use(memory);
    const pid_t child = fork();
    if (child == 0) {
        alarm(600);
        pause();
    }
    must(child > 0);
    rig.use(memory);
    must(kill(child, SIGKILL) == 0 && waitpid(child, nullptr, 0) == child);
    rig.use(memory);
}

void unmapped_by_a_child(Rig& rig) {
    around(rig, [](Memory memory) {
        in_child([&] { return munmap(memory.data(), length); });
        must(std::system("exit 0") == 0);
    });
}

void initialised_global(Rig& rig) {
    static std::array<uint8_t, half> bytes{1};
    twice(rig, bytes);
}

void constant(Rig& rig) {
    static const std::array<uint8_t, half> bytes{1, 2, 3};
    twice_read_only(rig, {const_cast<uint8_t*>(bytes.data()), bytes.size()});
}

void shared_anonymous(Rig& rig) { twice(rig, Mapping(length, writable, MAP_SHARED | MAP_ANONYMOUS, -1)); }
void private_memory_file(Rig& rig) {
    twice(rig, Mapping(length, writable, MAP_PRIVATE, memory_file().get()));
}
void private_file(Rig& rig) { twice(rig, Mapping(length, writable, MAP_PRIVATE, plain_file().get())); }
void shared_file(Rig& rig) { twice(rig, Mapping(length, writable, MAP_SHARED, plain_file().get())); }
void read_only_file(Rig& rig) {
    twice_read_only(rig, Mapping(length, PROT_READ, MAP_SHARED, plain_file().get()));
}

void half_anonymous_half_shared(Rig& rig) {
    const Mapping memory(length);
    map_at(memory.last(half), MAP_SHARED | MAP_FIXED, memory_file().get());
    twice(rig, memory);
}

}  // namespace

#define SCENARIO(function) (Scenario{#function, function})

std::vector<Scenario> page_changes() {
    return {SCENARIO(unmapped),
            SCENARIO(unmapped_in_part),
            SCENARIO(unmapped_by_raw_system_calls),
            SCENARIO(unmapped_by_another_thread),
            SCENARIO(mapped_over),
            SCENARIO(mapped_over_by_a_file),
            SCENARIO(discarded),
            SCENARIO(discarded_in_part),
            SCENARIO(discarded_after_many_other_events),
            SCENARIO(moved_away),
            SCENARIO(moved_leaving_the_mapping),
            SCENARIO(moved_onto),
            SCENARIO(grown_after_use_in_part),
            SCENARIO(shrunk_and_grown),
            SCENARIO(break_lowered),
            SCENARIO(segment_attached_over),
            SCENARIO(segment_attached_over_and_replaced),
            SCENARIO(segment_detached),
            SCENARIO(shared_pages_removed),
            SCENARIO(file_truncated),
            SCENARIO(hole_punched_by_a_child)};
}

std::vector<Scenario> cached_kinds() {
    return {SCENARIO(heap),
            SCENARIO(heap_freed_and_trimmed),
            SCENARIO(stack),
            SCENARIO(stacks_of_threads),
            SCENARIO(zeroed_global),
            SCENARIO(two_mappings_side_by_side),
            SCENARIO(transparent_huge_page),
            SCENARIO(read_only_for_a_while),
            SCENARIO(never_written),
            SCENARIO(lazily_freed),
            SCENARIO(shared_with_a_child),
            SCENARIO(unmapped_by_a_child)};
}

std::vector<Scenario> uncached_kinds() {
    return {SCENARIO(initialised_global), SCENARIO(constant),
            SCENARIO(shared_anonymous),   SCENARIO(private_memory_file),
            SCENARIO(private_file),       SCENARIO(shared_file),
            SCENARIO(read_only_file),     SCENARIO(half_anonymous_half_shared)};
}

Mapping::Mapping(size_t length) : Mapping(length, writable, anonymous, -1) {}

Mapping::Mapping(size_t length, int protection, int flags, int file)
    : Memory(static_cast<uint8_t*>(mmap(nullptr, length, protection, flags, file, 0)), length) {
    must(data() != MAP_FAILED);
}

Mapping::~Mapping() { munmap(data(), size()); }

void must(bool succeeded, const char* file, int line) {
    if (const int error = errno; !succeeded) fail_errno(fmt::format("{}:{}", file, line), error);
}

}  // namespace weir::test
