// Turns "host:port" into the parts of an address to try. Nothing ever waits for a slow name server, and a
// process has few threads that ask one, however many names it has.
#pragma once

#include <weir/transport.h>

#include <future>
#include <memory>
#include <string>
#include <vector>

namespace weir {

// One that is destroyed before its turn costs nothing more.
class Lookup {
public:
    using Parts = std::vector<weir_part>;

    Lookup(decltype(weir_transport::resolve) resolve, const std::string& name);

    bool is_done() const { return answer_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }
    // Throws if the name stands for nothing.
    Parts take() { return answer_.get(); }

private:
    std::shared_ptr<std::packaged_task<Parts()>> task_;
    std::future<Parts> answer_;
};

}  // namespace weir
