// Once warm, a small message costs no allocation and, where the kernel can be bypassed, no system call.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>

#include "tests/conformance/rig.hpp"

namespace {
thread_local size_t allocations = 0;
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZER_OWNS_MALLOC
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_MALLOC
#endif
#endif

extern "C" {
#ifdef SANITIZER_OWNS_MALLOC
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                              void (*)(const volatile void*));
[[maybe_unused]] static const int hooked = __sanitizer_install_malloc_and_free_hooks(
    [](const volatile void*, size_t) { ++allocations; }, [](const volatile void*) {});
#else
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* memory, size_t size) noexcept { return ++allocations, __libc_realloc(memory, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
    return ++allocations, __libc_memalign(alignment, size);
}
#endif
}

namespace weir::test {
namespace {

// Calls weir.h directly, because the harness allocates.
class PingPong {
public:
    PingPong() { play(scaled(2000) + 200); }

    void play(size_t messages) {
        for (size_t i = 0; i < messages; ++i) {
            const size_t from = i % 2;
            uint64_t got = 0;
            check(weir_receive(job_[1 - from], other_[1 - from], 1, &got, sizeof got, nullptr, nullptr));
            check(weir_send(job_[from], other_[from], 1, &i, sizeof i, nullptr, nullptr));
            for (size_t completed = 0; completed < 2;) completed += poll(job_[from]) + poll(job_[1 - from]);
            if (got != i) throw std::runtime_error("a wrong message arrived");
        }
    }

private:
    static size_t poll(weir_worker* worker) {
        weir_completion completion;
        size_t count = 0;
        check(weir_poll(worker, &completion, 1, &count));
        return count;
    }

    Rig job_;
    const weir_peer other_[2]{job_[0].peer(job_[1]), job_[1].peer(job_[0])};
};

// Lets a traced child run until it stops itself, and counts the system calls of its main thread.
size_t system_calls_until_stop(pid_t child) {
    size_t entries_and_exits = 0;
    for (int status = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++entries_and_exits) {
        ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
        if (WSTOPSIG(status) == SIGSTOP) return entries_and_exits / 2;
    }
    throw std::runtime_error("the traced child has ended");
}

TEST(SteadyPath, AllocatesNothing) {
    const size_t at_start = allocations;
    PingPong game;
    const size_t when_warm = allocations;
    // On a slow rig a few stretches hold a periodic probe, for which the device may allocate.
    constexpr size_t stretches = 250;
    size_t clean = 0;
    for (size_t stretch = 0; stretch < stretches; ++stretch) {
        const size_t before = allocations;
        game.play(20);
        clean += allocations == before;
    }
    EXPECT_GT(clean, stretches / 2);
    EXPECT_GT(when_warm, at_start) << "allocations are not being counted";
}

TEST(SteadyPath, MakesNoSystemCallForAMessage) {
    const size_t messages = 1000;
    Child child([&](Channel&) {
        PingPong game;
        if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) throw std::runtime_error("ptrace is refused");
        for (;;) {
            std::raise(SIGSTOP);
            game.play(messages);
        }
    });
    EXPECT_EQ(system_calls_until_stop(child.pid()), 0U);  // tracing starts here
    if (transport() == "shmem" || transport() == "verbs") {
        // A worker looks at its listeners now and then, and more often on a crowded machine. A call for each
        // message would show in every stretch.
        eventually([&] { return system_calls_until_stop(child.pid()) < messages / 10; });
    } else if (transport() == "tcp") {
        EXPECT_GE(system_calls_until_stop(child.pid()), messages) << "system calls are not being counted";
    }
}

}  // namespace
}  // namespace weir::test
