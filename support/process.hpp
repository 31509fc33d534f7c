// What /proc says of another process.
#pragma once

#include <fcntl.h>
#include <unistd.h>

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

// A cgroup of version 2 holds a thread where it would take a signal, between system calls. Its state is only
// "sleeping". Some kernels have the first function inlined into the second.
inline bool is_frozen(const std::string& folder) {
    const std::string place = read_process_file(folder + "/wchan");
    return place.starts_with("do_freezer_trap") || place == "get_signal";
}

}  // namespace weir
