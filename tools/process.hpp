// This host's processors, and the child processes of --local.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace weir::tool {

std::string host_name();

// The first line of a file, or "" if there is none.
std::string first_line(const std::string& path);

// The CPUs that this process may use: one of each core first, then their siblings.
std::vector<int> usable_cpus();
void pin_to(int cpu);

// A forked copy of this process that runs `body`. It never outlives this object, or this process.
class Child {
public:
    explicit Child(const std::function<void()>& body);
    Child(const Child&) = delete;
    ~Child();

    // Lets it end by itself.
    void wait();

private:
    pid_t pid_;
};

}  // namespace weir::tool
