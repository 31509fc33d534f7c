#include "tools/process.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <fstream>
#include <set>

#include "support/error.hpp"
#include "tools/report.hpp"

namespace weir::tool {

std::string host_name() {
    char name[HOST_NAME_MAX + 1] = {};
    if (gethostname(name, sizeof name) != 0) fail_errno("reading the host's name");
    return name;
}

std::string first_line(const std::string& path) {
    std::ifstream file(path);
    std::string line;
    std::getline(file, line);
    return line;
}

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

std::string output_of(const std::string& command) {
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen((command + " 2>&1 </dev/null").c_str(), "re"),
                                                     pclose);
    if (!pipe) fail_errno("running " + command);
    std::string text;
    for (char piece[4096]; std::fgets(piece, sizeof piece, pipe.get());) text += piece;
    return text;
}

std::vector<int> usable_cpus() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) fail_errno("reading the CPU affinity");
    std::vector<int> cpus, siblings;
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        const std::string core =
            first_line(fmt::format("/sys/devices/system/cpu/cpu{}/topology/core_cpus", cpu));
        (cores.insert(core).second ? cpus : siblings).push_back(cpu);
    }
    cpus.insert(cpus.end(), siblings.begin(), siblings.end());
    return cpus;
}

void pin_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0) {
        fail(WEIR_ERR_INVALID, "CPU {} does not exist, or this process may not use it", cpu);
    }
}

Child::Child(const std::function<void()>& body) {
    std::fflush(nullptr);
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ < 0) fail_errno("starting a process");
    if (pid_ > 0) return;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(exit_fault);
    std::signal(SIGINT, SIG_IGN);  // the terminal signals the parent too, which reports
    try {
        body();
    } catch (const std::exception& error) {
        remark(fmt::format("process {}: {}", getpid(), error.what()));
        _exit(exit_fault);
    }
    _exit(exit_fine);
}

Child::~Child() {
    if (pid_ > 0) kill(pid_, SIGKILL);
    wait();
}

void Child::wait() {
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
    pid_ = 0;
}

}  // namespace weir::tool
