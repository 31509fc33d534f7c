// A few threads for calls that may block, as on a name server or on ARP. They start when needed, and end soon
// after.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "support/between_forks.hpp"
#include "support/thread.hpp"

namespace weir {

template <typename Result>
class HelperThreads {
public:
    // One that is destroyed before its turn is never run.
    class Errand {
    public:
        template <typename Call>
        explicit Errand(Call call)
            : task_(std::make_shared<Task>(std::move(call))), result_(task_->get_future()) {}

        void run_here() { (*task_)(); }
        bool has_ended(std::chrono::microseconds patience = {}) const {
            return result_.wait_for(patience) == std::future_status::ready;
        }
        // If its turn has not come it ends now, and is never run.
        void withdraw() { task_.reset(); }
        void await() const { result_.wait(); }
        // Throws what the call threw.
        Result take() { return result_.get(); }

    private:
        friend HelperThreads;
        using Task = std::packaged_task<Result()>;

        std::shared_ptr<Task> task_;
        std::future<Result> result_;
    };

    HelperThreads() { BetweenForks::watch_forks(); }
    // Waits for the calls that have begun.
    ~HelperThreads() {
        std::unique_lock lock(shared_->mutex);
        shared_->is_ending = true;
        shared_->changed.notify_all();
        shared_->changed.wait(lock, [&] { return shared_->threads == 0; });
    }

    // One that is likely to be slow goes behind the others.
    void start(const Errand& errand, bool is_likely_slow = false) {
        const std::lock_guard lock(shared_->mutex);
        // First, so that an errand whose start has failed is never run.
        if (shared_->threads < most_threads &&
            shared_->idle <= shared_->fresh.size() + shared_->slow.size()) {
            const SignalsBlocked blocked;
            std::thread([shared = shared_] { shared->serve(); }).detach();
            ++shared_->threads;
        }
        (is_likely_slow ? shared_->slow : shared_->fresh).push_back(errand.task_);
        shared_->changed.notify_one();
    }

private:
    static constexpr size_t most_threads = 8;
    static constexpr std::chrono::milliseconds lingering{100};

    // The threads share it, since each still unlocks the mutex after its owner may have gone.
    struct Shared {
        void serve() {
            pthread_setname_np(pthread_self(), "weir-helper");
            while (await_errand()) run_next();
            BetweenForks(now() + BetweenForks::longest_wait).extend_to_end_of_thread();
        }
        // Half of the threads are kept from the slow ones.
        bool has_errand() const { return !fresh.empty() || (!slow.empty() && on_slow < most_threads / 2); }
        // False as the thread ends.
        bool await_errand() {
            std::unique_lock lock(mutex);
            ++idle;
            const bool has_work =
                changed.wait_for(lock, lingering, [&] { return is_ending || has_errand(); });
            --idle;
            if (has_work && !is_ending) return true;
            --threads;
            changed.notify_all();
            return false;
        }
        void run_next() {
            const BetweenForks turn(now() + BetweenForks::longest_wait);
            std::unique_lock lock(mutex);
            if (!has_errand()) return;
            const bool is_slow = fresh.empty();
            auto& queue = is_slow ? slow : fresh;
            auto task = queue.front().lock();
            queue.pop_front();
            on_slow += is_slow;
            lock.unlock();
            if (task) (*task)();
            task.reset();
            lock.lock();
            on_slow -= is_slow;
        }

        std::mutex mutex;
        std::condition_variable changed;
        std::deque<std::weak_ptr<typename Errand::Task>> fresh, slow;
        size_t threads = 0, idle = 0, on_slow = 0;
        bool is_ending = false;
    };

    const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace weir
