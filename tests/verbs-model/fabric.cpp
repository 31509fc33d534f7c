// Joins the fabric, and keeps its lock usable whatever happens to the holder.
#include "fabric.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>

// Present only in a program built with ThreadSanitizer.
extern "C" [[gnu::weak]] void __tsan_mutex_pre_lock(void* mutex, unsigned flags);
extern "C" [[gnu::weak]] void __tsan_mutex_post_lock(void* mutex, unsigned flags, int recursion);

namespace model {

const Fabric* fabric;

namespace {

using Word [[gnu::may_alias]] = uint64_t;

struct Mapping {
    bool ready;
    pthread_mutex_t lock, waker;
    std::atomic<pid_t> woken_thread;
    size_t journal_size;
    struct {
        uint64_t offset, old_value;
    } journal[1 << 23];
    Fabric fabric;
};

Mapping* mapping;

Word& word_at(uint64_t offset) { return *reinterpret_cast<Word*>(reinterpret_cast<char*>(mapping) + offset); }

// A death is like a signal: only the compiler can reorder this thread's stores around it.
void keep_order() { std::atomic_signal_fence(std::memory_order_seq_cst); }

bool map(int file) {
    struct stat status {};
    if (flock(file, LOCK_EX) != 0 || fstat(file, &status) != 0) return false;
    errno = EINVAL;
    if (status.st_size != sizeof(Mapping) && (status.st_size != 0 || ftruncate(file, sizeof(Mapping)) != 0))
        return false;
    void* memory =
        mmap(nullptr, sizeof(Mapping), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
    if (memory == MAP_FAILED) return false;
    madvise(memory, sizeof(Mapping), MADV_DONTDUMP);
    mapping = static_cast<Mapping*>(memory);
    if (!mapping->ready) {
        init_robust(mapping->lock);
        init_robust(mapping->waker);
        mapping->ready = true;
    }
    fabric = &mapping->fabric;
    return flock(file, LOCK_UN) == 0;
}

// The first process to load the model makes a fabric and names it to its descendants. Its descriptor
// survives exec, so that a wrapper such as env can be that process.
[[gnu::constructor]] void join_fabric() {
    if (const char* path = getenv("VERBS_MODEL_FABRIC")) {
        const int file = open(path, O_RDWR | O_CLOEXEC);
        if (file < 0 || !map(file))
            complain("VERBS_MODEL_FABRIC=%s must name an empty file or a fabric: %s", path, strerror(errno));
        if (file >= 0) close(file);
        return;
    }
    const int file = memfd_create("verbs-model", 0);
    if (file < 0 || !map(file)) return complain("cannot make a fabric: %s", strerror(errno));
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    setenv("VERBS_MODEL_FABRIC", path, 1);
}

pid_t lock_holder() {
    return __atomic_load_n(&mapping->lock.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK;
}

bool is_stopped(pid_t thread) {
    char text[128] = {};
    snprintf(text, sizeof text, "/proc/%d/stat", thread);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const bool was_read = read(file, text, sizeof text - 1) > 0;
    close(file);
    const char* name_end = strrchr(text, ')');
    return was_read && name_end && name_end[2] == 'T';
}

// Stopping a process does not stop an adapter. So one that was stopped inside the model is continued, and
// stops itself again on leaving. Gives that thread, or 0.
pid_t wake_stopped_holder() {
    const int result = pthread_mutex_trylock(&mapping->waker);
    if (result == EBUSY) return 0;
    if (result == EOWNERDEAD) pthread_mutex_consistent(&mapping->waker);
    const pid_t holder = lock_holder();
    const bool wakes = holder != 0 && is_stopped(holder) && lock_holder() == holder;
    if (wakes) {
        mapping->woken_thread = holder;
        kill(holder, SIGCONT);
    }
    pthread_mutex_unlock(&mapping->waker);
    return wakes ? holder : 0;
}

// Or a SIGCONT that the waker's program sent next could come first, and be lost. The thread may have died.
void await_stop(pid_t thread) {
    for (int looks = 0; looks < 2000 && !is_stopped(thread) && kill(thread, 0) == 0; ++looks) usleep(100);
}

}  // namespace

void init_robust(pthread_mutex_t& mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void lock_fabric() {
    constexpr long patience_ns = 20'000'000, second_ns = 1'000'000'000;
    // Most calls hold it for far less than a sleep costs, and an adapter makes no caller sleep.
    for (int spins = 0; spins < 20'000 && lock_holder() != 0; ++spins) continue;
    int result = pthread_mutex_trylock(&mapping->lock);
    pid_t woken = 0;
    while (result == EBUSY || result == ETIMEDOUT) {
        if (const pid_t holder = result == ETIMEDOUT ? wake_stopped_holder() : 0) woken = holder;
        timespec until{};
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += patience_ns;
        until = {until.tv_sec + until.tv_nsec / second_ns, until.tv_nsec % second_ns};
        result = pthread_mutex_timedlock(&mapping->lock, &until);
        if (result == EOWNERDEAD && __tsan_mutex_post_lock) {  // it does not see that this took the lock
            __tsan_mutex_pre_lock(&mapping->lock, 0);
            __tsan_mutex_post_lock(&mapping->lock, 0, 0);
        }
    }
    if (result == EOWNERDEAD) {
        roll_back();
        mapping->woken_thread = 0;
        pthread_mutex_consistent(&mapping->lock);
    } else if (woken != 0) {
        await_stop(woken);
    }
}

void unlock_fabric() {
    commit();
    pthread_mutex_unlock(&mapping->lock);
    pid_t woken = mapping->woken_thread.load(std::memory_order_relaxed);
    if (woken != 0 && woken == gettid() && mapping->woken_thread.compare_exchange_strong(woken, 0))
        raise(SIGSTOP);
}

void journal(const void* address, size_t size) {
    const uint64_t start = static_cast<const char*>(address) - reinterpret_cast<char*>(mapping);
    size_t used = mapping->journal_size;
    for (uint64_t offset = start & ~uint64_t{7}; offset < start + size; offset += 8) {
        if (used == std::size(mapping->journal)) out_of_records();
        mapping->journal[used++] = {offset, word_at(offset)};
    }
    keep_order();
    mapping->journal_size = used;
    keep_order();
}

void commit() {
    keep_order();
    mapping->journal_size = 0;
    keep_order();
}

void roll_back() {
    for (size_t entry = mapping->journal_size; entry-- > 0;)
        word_at(mapping->journal[entry].offset) = mapping->journal[entry].old_value;
    commit();
}

void out_of_records() {
    complain("the run has outgrown the model's tables; raise the capacities in fabric.hpp");
    abort();
}

void complain(const char* format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "verbs-model[%d]: %s\n", getpid(), text);
}

}  // namespace model

// AddressSanitizer would otherwise refuse to start behind a preloaded library.
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }
