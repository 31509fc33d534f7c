#include "host.hpp"

#include <dlfcn.h>
#include <link.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "provider.hpp"

namespace weir::ofi {
namespace {

// Null where the host hides them.
decltype(&fi_log_enabled) is_logged = nullptr;
decltype(&fi_log) write_log = nullptr;
decltype(&fi_param_define) define_parameter = nullptr;

template <typename Function>
void find_function(void* library, const char* name, Function& function) {
    function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
}

bool is_asked_for(fi_log_level level) {
    constexpr const char* names[] = {"warn", "trace", "info", "debug"};
    const char* asked = std::getenv("FI_LOG_LEVEL");
    for (size_t at = level; asked && at < std::size(names); ++at) {
        if (strcasecmp(asked, names[at]) == 0) return true;
    }
    return false;
}

bool is_unread(int descriptor) {
    struct stat file {};
    int bytes = 0;
    return fstat(descriptor, &file) == 0 && S_ISFIFO(file.st_mode) &&
           ioctl(descriptor, FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

// The library is held open for good, so that its functions stay.
void meet_libfabric(const void* code) {
    Dl_info place{};
    void* library = dladdr(code, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    find_function(library, "fi_log_enabled", is_logged);
    find_function(library, "fi_log", write_log);
    find_function(library, "fi_param_define", define_parameter);
}

void list_setting(const char* name, const std::string& help) {
    if (define_parameter) define_parameter(&provider, name, FI_PARAM_INT, "%s", help.c_str());
}

// MPI will now abort, and Hydra then drops the output that it has not read yet.
void say_cause(std::string_view cause, const char* ending) {
    std::fprintf(stderr, "weir: %.*s%s\n", static_cast<int>(cause.size()), cause.data(), ending);
    static std::atomic<int> patience_ms = 2000;  // in all, since nobody may be reading
    if (!is_unread(STDERR_FILENO) || !is_mpi_process()) return;
    for (; patience_ms > 0 && is_unread(STDERR_FILENO); --patience_ms) usleep(1000);
}

void log(fi_log_level level, const std::string& line) {
    if (!is_logged || !write_log) {
        if (is_asked_for(level)) std::fprintf(stderr, "weir: %s\n", line.c_str());
    } else if (is_logged(&provider, level, FI_LOG_CORE)) {
        write_log(&provider, level, FI_LOG_CORE, __func__, __LINE__, "%s\n", line.c_str());
    }
}

// A library that an interpreter has loaded keeps its symbols to itself, so names are searched too.
bool is_mpi_process() {
    const auto is_mpi = [](dl_phdr_info* library, size_t, void*) -> int {
        const std::string_view path = library->dlpi_name;
        return path.substr(path.rfind('/') + 1).starts_with("libmpi");
    };
    return dlsym(RTLD_DEFAULT, "PMPI_Init") || dl_iterate_phdr(is_mpi, nullptr) != 0;
}

}  // namespace weir::ofi
