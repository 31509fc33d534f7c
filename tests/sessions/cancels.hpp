// One member's operations that are canceled, or run into their deadlines. They must disturb no other.
#pragma once

#include "tests/sessions/member.hpp"

namespace weir::test {

class Cancels {
public:
    explicit Cancels(Member& member) : member_(member) {}

    void post(size_t peer);
    void cancel_some();

private:
    using Call = std::function<weir_status(void* user, const weir_options* options)>;

    void send(size_t to);
    void receive();
    void put(size_t target);
    void get(size_t target);
    void post(uint32_t flags, const Call& call, Member::Ending ending);
    size_t pick_length();

    Member& member_;
    std::vector<void*> to_cancel_;
};

}  // namespace weir::test
