// Connections on which a send may skip every queue: they are open, and no message waits for their peers.
#pragma once

#include <weir/weir.h>

#include <array>

namespace weir {

struct Channel;

// A cache by the peer's handle. A send fills it, and whatever ends either condition calls remove().
class Express {
public:
    Express() {
        for (weir_peer handle = 0; handle < slots; ++handle) remove(handle);
    }

    bool has(weir_peer handle) const { return handles_[handle % slots] == handle; }
    Channel& operator[](weir_peer handle) const { return *links_[handle % slots]; }

    void add(weir_peer handle, Channel& link) {
        handles_[handle % slots] = handle;
        links_[handle % slots] = &link;
    }
    // The complement belongs in another slot, so no handle finds it.
    void remove(weir_peer handle) { handles_[handle % slots] = ~handle; }

private:
    static constexpr size_t slots = 256;

    std::array<weir_peer, slots> handles_;
    std::array<Channel*, slots> links_{};
};

}  // namespace weir
