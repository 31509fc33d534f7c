// This host's processors, this process's environment, and its children.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace weir::tool {

std::string host_name();

// The first line of a file, or "" if there is none.
std::string first_line(const std::string& path);

// A variable's value, or "" if it is not set.
std::string environment(const char* name);

// All that a shell command prints, complaints included.
std::string output_of(const std::string& command);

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
