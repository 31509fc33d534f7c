// Memory from the system, on one NUMA node and registered for as long as it lives.
#pragma once

#include <weir/weir.h>

#include <memory>

namespace weir {

// Throws unless this process may put memory on the node.
void check_node(uint64_t node);

class Block {
public:
    Block(weir_context* context, unsigned node, size_t length, size_t alignment);
    void* start() const { return start_; }

private:
    struct Unmap {
        size_t length;
        void operator()(void* memory) const;
    };
    struct Unpin {
        void operator()(weir_pin* pin) const { weir_pin_close(pin); }
    };
    using Mapping = std::unique_ptr<void, Unmap>;
    static Mapping map(size_t length);

    Mapping mapping_;
    void* start_;
    std::unique_ptr<weir_pin, Unpin> pin_;
};

}  // namespace weir
