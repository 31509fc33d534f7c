#include "lib/progress/progress_thread.hpp"

#include <sys/epoll.h>

#include "lib/base/rivals.hpp"
#include "lib/report/inquiry.hpp"
#include "lib/report/report.hpp"
#include "lib/worker.hpp"
#include "support/between_forks.hpp"
#include "support/thread.hpp"

namespace weir {
namespace {

// Looks come often while takeovers find work, and back off while owners poll for themselves.
constexpr Time shortest_period = millisecond;
constexpr Time longest_period = 10 * millisecond;
// An owner that lacks a processor is given time for each of its rivals to have a turn or two.
constexpr Time restraint_per_rival = 8 * millisecond;
constexpr Time usual_restraint = 128 * millisecond;
constexpr Time most_restraint = second;
constexpr int rounds_per_turn = 64;
// Far-off timers are rounded up to this, so that many workers share one sweep.
constexpr Time coarse_grain = 16 * millisecond;

// Names of events, beside workers' incarnations.
constexpr uint64_t bell_name = 0;
constexpr uint64_t inquiry_name = 1;
constexpr uint64_t alarm_name = 2;

// A thread that goes round many workers comes back to each late, and the later for every takeover.
constexpr size_t workers_per_period = 50;
constexpr size_t most_periods = 10;

// A mutex is not fair, and a busy progress thread would keep it: it yields while this count is up.
class CallerLock {
public:
    CallerLock(std::mutex& mutex, std::atomic<int>& callers) : lock_((++callers, mutex)) { --callers; }

private:
    std::lock_guard<std::mutex> lock_;
};

}  // namespace

ProgressThread::ProgressThread(Log& log)
    : log_(log), inquiries_(listen_for_inquiries()), period_(shortest_period) {
    control(EPOLL_CTL_ADD, bell_.descriptor(), EPOLLIN, bell_name);
    control(EPOLL_CTL_ADD, alarm_.descriptor(), EPOLLIN, alarm_name);
    // Edge-triggered, so that an inquiry that finds no free descriptor doesn't make the thread spin.
    if (inquiries_) control(EPOLL_CTL_ADD, inquiries_.get(), EPOLLIN | EPOLLET, inquiry_name);
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
}

ProgressThread::~ProgressThread() {
    {
        const CallerLock lock(mutex_, callers_);
        stopping_ = true;
        bell_.ring();
    }
    thread_.join();
}

void ProgressThread::add(Worker& worker) {
    const CallerLock lock(mutex_, callers_);
    control(EPOLL_CTL_ADD, worker.watches.descriptor(), EPOLLONESHOT, worker.rails.incarnation());
    wards_.emplace(worker.rails.incarnation(), Ward{&worker});
    rouse();
}

void ProgressThread::remove(Worker& worker) {
    const CallerLock lock(mutex_, callers_);
    wards_.erase(worker.rails.incarnation());
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, worker.watches.descriptor(), nullptr);
}

void ProgressThread::rouse() {
    if (dozing_ && dozing_.exchange(false)) bell_.ring();
}

void ProgressThread::judge_takeover(uint64_t owners_rivals) {
    const Time grown = std::min(4 * restraint_ + longest_period, usual_restraint);
    const Time for_rivals = std::min(owners_rivals * restraint_per_rival, most_restraint);
    restraint_ = owners_rivals < rivals::few ? 0 : std::max(grown, for_rivals);
}

void ProgressThread::control(int operation, int descriptor, uint32_t events, uint64_t name) {
    epoll_event event{events, {.u64 = name}};
    if (epoll_ctl(epoll_.get(), operation, descriptor, &event) != 0)
        fail_errno("watching a worker's descriptor");
}

void ProgressThread::run() {
    pthread_setname_np(pthread_self(), "weir-progress");
    Log::mark_own_thread();
    epoll_event events[64];
    for (int count = 0;;) {
        bool is_due = false;
        {
            const BetweenForks turn;
            const std::lock_guard lock(mutex_);
            if (stopping_) return;
            weir_reason reason;
            const weir_status status = guarded(&reason, [&] {
                for (int at = 0; at < count; ++at) on_event(events[at].data.u64);
                if (const Time time = now(); time >= next_sweep_) sweep(time);
            });
            if (status != WEIR_OK) next_sweep_ = now() + longest_period;
            const Time time = now();
            is_due = next_sweep_ <= time;
            if (!is_due) set_alarm(time);
        }
        while (callers_ > 0) std::this_thread::yield();
        count = epoll_wait(epoll_.get(), events, std::size(events), is_due ? 0 : -1);
    }
}

// Timers that fall close together share a sweep.
void ProgressThread::set_alarm(Time time) {
    alarm_.set(std::clamp(next_sweep_ - time, shortest_period, 3600 * second));
    const bool is_for_lone_look =
        wards_.size() == 1 && next_sweep_ == next_look_ && period_ == longest_period;
    stand_in_from_ = is_for_lone_look ? next_look_ - shortest_period : never;
}

// The owner makes the look itself. It is inside its gate, so it must not wait for the lock.
void ProgressThread::stand_in(Time time) {
    stand_in_from_ = never;
    const CriticalSection section;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || wards_.size() != 1 || next_sweep_ != next_look_) return;
    Ward& ward = wards_.begin()->second;
    if (!ward.watched) return;
    ward.polls = ward.worker->pace.polls();
    plan_next_look(time);
    next_sweep_ = next_look_;
    set_alarm(time);
}

void ProgressThread::plan_next_look(Time time) {
    const Time restraint = restraint_;
    if (restraint > 0) restraint_ = restraint - std::min(restraint, restraint / 16 + millisecond);
    const Time for_many = std::min(wards_.size() / workers_per_period, most_periods) * longest_period;
    next_look_ = time + std::max(period_, for_many) + restraint;
    period_ = std::min(2 * period_, longest_period);
}

void ProgressThread::on_event(uint64_t name) {
    if (name == alarm_name) return;  // setting it again silences it
    if (name == inquiry_name) return answer_inquiry();
    if (name == bell_name) {
        bell_.silence();
        next_sweep_ = 0;
        return;
    }
    const auto found = wards_.find(name);
    if (found == wards_.end()) return;
    Ward& ward = found->second;
    ward.watched = false;
    ward.worker->pace.alert(Pace::descriptors);
    if (ward.worker->sleep.is_tended()) tend(ward);
}

void ProgressThread::sweep(Time time) {
    // Raised before the workers are read, and an owner reads it after it has changed them: one sees the
    // other.
    dozing_ = true;
    const bool looking = time >= next_look_;
    if (looking) plan_next_look(time);
    next_sweep_ = never;
    bool active = false;
    for (auto& [name, ward] : wards_) {
        if (ward.worker->sleep.is_tended()) {
            if (ward.due <= time) tend(ward);
            next_sweep_ = std::min(next_sweep_, ward.due);
        } else {
            active |= !looking || look_in(ward);
        }
    }
    if (!active) return;
    dozing_ = false;
    next_sweep_ = std::min(next_sweep_, next_look_);
}

// Gives whether to look again.
bool ProgressThread::look_in(Ward& ward) {
    Worker& worker = *ward.worker;
    const uint64_t polls = worker.pace.polls();
    const bool polled = std::exchange(ward.polls, polls) != polls;
    if (worker.sleep.is_asleep()) return polled;
    if (!polled) tend(ward);
    worker.pace.alert(Pace::timers);
    watch(ward);
    return true;
}

void ProgressThread::tend(Ward& ward) {
    Worker& worker = *ward.worker;
    const bool taking_over = !worker.sleep.is_tended();
    ward.due = now() + shortest_period;
    if (worker.gate.seize(0)) {
        // The owner may have come between.
        if (worker.sleep.is_asleep() || (!taking_over && !worker.sleep.is_tended()))
            return worker.gate.unlock(true);
        takeovers_ += taking_over;
        weir_reason reason;
        const weir_status status = guarded(&reason, [&] {
            if (worker.sleep.is_listened_to()) worker.engine.attend(now());
            bool armed = false;
            for (int round = 0; !armed && round < rounds_per_turn && !worker.gate.is_contended(); ++round) {
                worker.engine.keep_house(now(), true, false);
                const bool moved = worker.engine.progress();
                if (moved && taking_over) period_ = shortest_period;
                armed = !moved && worker.engine.arm();
            }
            ward.due = armed ? worker.engine.due() : 0;
        });
        worker.sleep.on_tended();
        worker.gate.unlock(true);
        if (status != WEIR_OK) log_(WEIR_LOG_ERROR, "background progress failed: {}", reason.text);
        if (ward.due > now() + 8 * coarse_grain) ward.due += coarse_grain - ward.due % coarse_grain;
        watch(ward);
    }
    next_sweep_ = std::min(next_sweep_, ward.due);
}

void ProgressThread::watch(Ward& ward) {
    if (ward.watched) return;
    control(EPOLL_CTL_MOD, ward.worker->watches.descriptor(), EPOLLIN | EPOLLONESHOT,
            ward.worker->rails.incarnation());
    ward.watched = true;
}

void ProgressThread::answer_inquiry() {
    answer_inquiries(inquiries_, [&] {
        std::vector<Worker*> workers;
        workers.reserve(wards_.size());
        for (const auto& [name, ward] : wards_) workers.push_back(ward.worker);
        return report_workers(workers);
    });
}

}  // namespace weir
