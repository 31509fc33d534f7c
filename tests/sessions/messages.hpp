// One member's random sends and receives. A message's tag holds its number, from which all else follows.
#pragma once

#include "tests/sessions/member.hpp"

namespace weir::test {

class Messages {
public:
    explicit Messages(Member& member) : member_(member) {}

    bool send(size_t to);   // false if too many wait there
    void receive();         // or probe, or claim
    void keep_receiving();  // posts what is needed for every message to find a receive
    size_t receives_posted() const { return posted_; }
    bool all_taken() const;

    // At the end: each receive must have got the oldest message that it could match, and none may be left.
    void check_order();

private:
    static constexpr size_t anyone = Ledger::max_members;

    // Each has its own tag. A pattern may ask for any that is tagged.
    enum Topic : uint64_t { tagged_topics = 3, untagged = tagged_topics, any_tagged };

    struct Shape {
        Topic topic;
        size_t length;
        uint64_t contents;
        bool has_data;
    };
    struct Pattern {
        size_t from;
        Topic topic;
    };
    struct Match {
        uint64_t turn;  // in the order of posting
        Topic topic;    // that was asked for
        size_t from;
        uint64_t number;
        const void* place;  // orders the messages of one WEIR_MULTIPLE receive
        bool taken;         // or only probed
    };

    Shape shape_of(size_t from, size_t to, uint64_t number) const;
    weir_peer peer_of(Pattern wanted) const;
    static uint32_t flags_of(Pattern wanted);
    static uint64_t ignored_by(Pattern wanted);

    void post_receive(Pattern wanted);
    void probe(Pattern wanted, bool claim);
    Shape record(uint64_t turn, Pattern wanted, const weir_message& message, const void* place, bool taken);
    void take(uint64_t turn, Pattern wanted, const weir_completion& done, uint8_t* place);

    Member& member_;
    uint64_t turns_ = 0;
    std::vector<Time> taken_at_ = std::vector(member_.members, now());  // by sender
    size_t posted_ = 0;
    size_t posted_for_[anyone + 1][any_tagged + 1] = {};
    std::vector<Match> matches_;
};

}  // namespace weir::test
