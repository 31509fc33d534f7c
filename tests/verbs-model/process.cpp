// The agent thread: it shows the fabric that this process lives, runs its timers, and turns notices from
// other processes into readable descriptors.
#include "process.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace model {

Ref<Process> self;

namespace {

Timers* timers;  // never destroyed, because the agent outlives static destructors

void act_on(const Notice& notice) {
    if (!notice.about) return;
    Handle& handle = *notice.about->handle;
    switch (notice.kind) {
        case Notice::async_event: return handle.device->events.push({&handle, notice.event});
        case Notice::resume_sending: return resume_sending(static_cast<QueuePair&>(handle));
        case Notice::completion:
            if (ibv_comp_channel* channel = static_cast<CompletionQueue&>(handle).channel)
                static_cast<Channel*>(channel)->events.push({&handle});
    }
}

void empty_inbox() {
    while (self.serial != 0 && self->inbox.size != 0) {
        act_on(self->inbox.pop());
        commit();
    }
}

// Returns when the next one is due. Runs few at a time, so as to share the lock.
Clock::time_point run_timers() {
    const Locked locked;
    const auto now = Clock::now();
    for (int run = 0; run < 64 && !timers->empty() && timers->begin()->first <= now; ++run) {
        timers->extract(timers->begin()).mapped()();
        commit();
    }
    return timers->empty() ? now + std::chrono::hours(1) : timers->begin()->first;
}

[[noreturn]] void run_agent(const Process* process, sem_t* started) {
    pthread_setname_np(pthread_self(), "verbs-model");
    pthread_mutex_lock(&process->heartbeat);
    sem_post(started);
    for (;;) {
        const auto due = std::chrono::nanoseconds(run_timers().time_since_epoch()).count();
        const timespec until{due / 1'000'000'000, due % 1'000'000'000};
        sem_clockwait(&process->doorbell, CLOCK_MONOTONIC, &until);
    }
}

void start_agent(const Process& process) {
    static sem_t started;
    sem_init(&started, 0, 0);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread(run_agent, &process, &started).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    while (sem_wait(&started) != 0) continue;
}

[[gnu::constructor]] void make_children_strangers() {
    pthread_atfork(nullptr, nullptr, [] { self = {}; });
}

}  // namespace

void enrol_process() {
    if (self) return;
    bury_the_dead();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // under Yama, lets siblings copy to and from this process
    const Process& process = add(Process{.pid = getpid()});
    init_robust(process.heartbeat);
    sem_init(&process.doorbell, 1, 0);
    // A parent's timers may be half changed, so a child builds over them.
    alignas(Timers) static char storage[sizeof(Timers)];
    timers = new (storage) Timers;
    start_agent(process);
    self = ref(process);
    commit();
}

Timers::iterator start_timer(Clock::time_point when, std::function<void()> action) {
    const auto timer = timers->emplace(when, std::move(action));
    if (timer == timers->begin()) sem_post(&self->doorbell);
    return timer;
}

void cancel_timer(Timers::iterator timer) { timers->erase(timer); }

Locked::Locked() {
    lock_fabric();
    // The threads of a killed process end one by one. This one has outlived the agent and been buried.
    if (self.serial != 0 && !self) {
        unlock_fabric();
        for (;;) pause();
    }
}

Locked::~Locked() {
    empty_inbox();
    unlock_fabric();
}

}  // namespace model
