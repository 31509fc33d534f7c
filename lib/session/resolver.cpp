#include "lib/session/resolver.hpp"

#include <arpa/inet.h>

#include <deque>
#include <mutex>
#include <thread>

#include "support/error.hpp"
#include "support/per_process.hpp"
#include "support/thread.hpp"

namespace weir {
namespace {

constexpr int most_resolvers = 8;

using LookupTask = std::packaged_task<Lookup::Parts()>;

// Its threads are detached, and end when no name waits.
class Resolvers {
public:
    void submit(const std::shared_ptr<LookupTask>& task) {
        const std::lock_guard lock(mutex_);
        waiting_.push_back(task);
        if (threads_ == most_resolvers) return;
        const SignalsBlocked blocked;
        std::thread([this] {
            while (const std::shared_ptr<LookupTask> next = take()) (*next)();
        }).detach();
        ++threads_;
    }

private:
    std::shared_ptr<LookupTask> take() {
        const std::lock_guard lock(mutex_);
        std::shared_ptr<LookupTask> task;
        for (; !task && !waiting_.empty(); waiting_.pop_front()) task = waiting_.front().lock();
        threads_ -= !task;
        return task;
    }

    std::mutex mutex_;
    std::deque<std::weak_ptr<LookupTask>> waiting_;
    int threads_ = 0;
};

Lookup::Parts look_up_parts(decltype(weir_transport::resolve) resolve, const std::string& name) {
    Lookup::Parts parts(8);
    size_t count = parts.size();
    weir_reason reason{};
    if (resolve(name.c_str(), parts.data(), &count, &reason) != WEIR_OK || count == 0)
        fail(WEIR_ERR_UNREACHABLE, "{}", reason.text);
    parts.resize(count);
    return parts;
}

bool has_numeric_host(const std::string& name) {
    in_addr address{};
    return inet_pton(AF_INET, name.substr(0, name.rfind(':')).c_str(), &address) == 1 ||
           (name.starts_with('[') && name.find(':') < name.find(']'));
}

}  // namespace

// A number needs no name server, and must not queue behind the names that do.
Lookup::Lookup(decltype(weir_transport::resolve) resolve, const std::string& name)
    : task_(std::make_shared<LookupTask>([=] { return look_up_parts(resolve, name); })),
      answer_(task_->get_future()) {
    has_numeric_host(name) ? (*task_)() : per_process<Resolvers>().submit(task_);
}

}  // namespace weir
