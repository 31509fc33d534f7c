// What /proc says of another process.
#pragma once

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <charconv>
#include <cstring>
#include <string>

#include "support/descriptor.hpp"

namespace weir {

// Empty if it cannot be read.
inline std::string read_process_file(const std::string& path) {
    const Descriptor file = Descriptor::attempt([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); });
    std::string text;
    char block[4096];
    for (ssize_t count = 0; file && (count = read(file.get(), block, sizeof block)) > 0;)
        text.append(block, count);
    return text;
}

// Whether the process or thread with this folder has one of these states, which are the letters of ps(1).
inline bool has_state(const std::string& folder, std::string_view states) {
    const std::string status = read_process_file(folder + "/stat");
    const size_t name_end = status.rfind(") ");  // the name may hold any character
    return name_end != std::string::npos && states.find(status[name_end + 2]) != std::string_view::npos;
}

// Whether a cgroup holds the thread where it would take a signal, between system calls. Its state is only
// "sleeping". Some kernels have the function of version 2 inlined into the last.
inline bool is_frozen(const std::string& folder) {
    const std::string place = read_process_file(folder + "/wchan");
    return place.starts_with("__refrigerator") || place.starts_with("do_freezer_trap") ||
           place == "get_signal";
}

// Earlier kernels may name no place, or the same one for a thread that froze inside a system call.
inline bool are_freezes_visible() {
    utsname system{};
    return uname(&system) == 0 && strverscmp(system.release, "6.1") >= 0 &&
           access("/proc/self/wchan", R_OK) == 0;
}

// Whether the thread is known to be asleep, and not in the system call of this number.
inline bool sleeps_outside(const std::string& folder, long call) {
    const std::string text = read_process_file(folder + "/syscall");
    long number = call;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number != call;
}

}  // namespace weir
