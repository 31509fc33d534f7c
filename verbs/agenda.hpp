// What an endpoint does besides moving frames: dialling, closing and mending, as small state machines.
#pragma once

#include <weir/transport.h>

#include <algorithm>

#include "support/clock.hpp"
#include "support/list.hpp"

namespace weir::verbs {

class Task : public Hook<Task> {
public:
    Task() = default;
    Task(const Task&) = delete;
    virtual ~Task() { unlink(); }

    // Runs inside poll() or tick(), so it may make upcalls. It may run early, and may destroy the task.
    virtual void advance(Time now) noexcept = 0;

private:
    friend class Agenda;
    Time due_ = 0;
};

class Agenda {
public:
    explicit Agenda(const weir_core& core) : core_(core) {}

    bool idle() const { return ready_.empty(); }

    void soon(Task& task) {
        Tasks::remove(task);
        task.due_ = 0;
        ready_.push_back(task);
    }

    // An earlier request stands.
    void at(Task& task, Time time) {
        if (Tasks::contains(task) && task.due_ <= time) return;
        task.due_ = time;
        waiting_.include(task);
        core_.wake_at(&core_, time);
    }

    // Only if it waits for a time.
    static void cancel(Task& task) {
        if (task.due_ != 0) Tasks::remove(task);
    }

    // The more wait, the more of them each pass serves.
    void release_due(Time now) {
        Time next = never, soonest = now;
        for (Task& task : waiting_) {
            if (task.due_ <= now) {
                soon(task);
            } else {
                next = std::min(next, task.due_);
                soonest += 2 * microsecond;
            }
        }
        if (next != never) core_.wake_at(&core_, std::max(next, soonest));
    }

    void run(Time now) {
        Tasks running;
        running.take(ready_);
        while (Task* task = running.pop_front()) task->advance(now);
    }

private:
    using Tasks = List<Task, Task>;

    const weir_core& core_;
    Tasks ready_;
    Tasks waiting_;
};

}  // namespace weir::verbs
