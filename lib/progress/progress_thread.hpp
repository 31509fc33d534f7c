// A context's one thread. It drives each worker whose owner has stopped polling, so that an accepted send
// leaves and a put lands while the application computes; it tells busy owners of their descriptors and
// timers; and it answers `weir stat`.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "lib/base/log.hpp"
#include "lib/link/watches.hpp"

namespace weir {

class Worker;

class ProgressThread {
public:
    explicit ProgressThread(Log& log);
    ~ProgressThread();

    void add(Worker& worker);
    // On return the progress thread has left it for good.
    void remove(Worker& worker);
    // An owner is back, so it has to be looked in on again.
    void rouse();
    // A takeover from an owner that only lacked a processor takes one from others, so the next comes later.
    void judge_takeover(uint64_t owners_rivals);

    // From an owner that is polling. Waking the thread only to see that would take the core from it.
    void note_poll(Time time) {
        if (time >= stand_in_from_.load(std::memory_order_relaxed)) stand_in(time);
    }

    uint64_t takeovers() const { return takeovers_; }

private:
    struct Ward {
        Worker* worker;
        uint64_t polls = UINT64_MAX;  // at the last look
        Time due = never;             // while tended
        bool watched = false;         // its one-shot watch has not fired
    };

    void run();
    void on_event(uint64_t name);
    void sweep(Time time);
    void set_alarm(Time time);
    void stand_in(Time time);
    void plan_next_look(Time time);
    bool look_in(Ward& ward);
    void tend(Ward& ward);
    void watch(Ward& ward);
    void control(int operation, int descriptor, uint32_t events, uint64_t name);
    void answer_inquiry();

    Log& log_;
    Descriptor epoll_ = open_epoll();
    Bell bell_;
    Alarm alarm_;  // for the next sweep
    Descriptor inquiries_;
    std::mutex mutex_;                          // of what follows; the thread holds it except while it sleeps
    std::unordered_map<uint64_t, Ward> wards_;  // by incarnation
    Time period_;
    Time next_look_ = 0;
    Time next_sweep_ = 0;
    bool stopping_ = false;
    std::atomic<int> callers_ = 0;             // in add() or remove()
    std::atomic<Time> restraint_ = 0;          // added to the period
    std::atomic<Time> stand_in_from_ = never;  // shortly before a look at a lone worker
    std::atomic<bool> dozing_ = false;
    std::atomic<uint64_t> takeovers_ = 0;
    std::thread thread_;
};

}  // namespace weir
