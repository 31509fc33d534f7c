// Retention does what a plain queue of records does, within its budget, while its counts wrap.
#include "lib/session/retention.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace weir {
namespace {

struct Record {
    std::vector<std::byte> bytes;
    bool watched;
};

// The place of the count is the retention's own.
std::vector<std::byte> without_count(Bytes record) {
    std::vector bytes(record.begin(), record.end());
    std::fill_n(bytes.begin() + offsetof(wire::AnyHead, taken), sizeof(uint32_t), std::byte{});
    return bytes;
}

// A retention and its reference, to which the same things are done.
class Twins {
public:
    Twins(RetentionBudget& budget, std::mt19937& random)
        : random_(random), confirmed_(0 - below(300)), retention_(budget, confirmed_) {}

    void act() {
        const uint32_t action = below(40);
        if (action == 0) {
            confirm(below(unconfirmed() + 1), true);
        } else if (action == 1) {
            confirm(below(2) ? unconfirmed() : below(unconfirmed() + 1), false);
        } else if (action == 2) {
            trim(below(unconfirmed() + 5) - 2);
        } else if (action == 3) {
            Retention moved(std::move(retention_));
            retention_ = std::move(moved);
        } else if (action == 4) {
            watches_ = below(3) == 0;
        } else if (action == 5) {
            make_room(8 + below(5000), false);  // as for a frame that then finds the link full
        } else {
            append();
        }
        compare();
    }

    void confirm_all() { confirm(unconfirmed(), true); }
    bool has_wrapped() const { return confirmed_ < 1U << 31; }

private:
    uint32_t below(uint32_t limit) { return random_() % limit; }
    uint32_t unconfirmed() const { return records_.size(); }
    bool has_watched() const {
        return std::any_of(records_.begin(), records_.end(), [](const Record& each) { return each.watched; });
    }

    bool make_room(size_t length, bool essential) {
        return retention_.has_room(length) || retention_.grow(length, essential);
    }

    void append() {
        const size_t length = 8 + below(below(4) ? 57 : below(8) ? 1000 : 20'000);
        const bool essential = length <= RetentionBudget::slip_size && below(2);
        if (!make_room(length, essential)) {
            EXPECT_FALSE(essential && records_.empty()) << "a session with nothing retained can always go on";
            return;
        }
        ASSERT_TRUE(retention_.has_room(length));
        std::vector<std::byte> bytes(length);
        std::generate(bytes.begin(), bytes.end(),
                      [next = random_()]() mutable { return std::byte(next += 7); });
        const bool watched = watches_ && below(4) == 0;
        if (watched || below(2)) {
            retention_.append(bytes, watched);
        } else if (length >= 8 + sizeof(Retention::Unfilled) && below(2)) {
            const std::vector<std::byte>& kept = kept_.emplace_back(bytes);
            auto rest = wire::peek<Retention::Unfilled>(Bytes(kept).subspan(8));
            rest.payload = kept.data() + 24;
            retention_.append_unfilled(wire::peek<uint32_t>(bytes), rest, length - 24);
        } else {
            std::copy(bytes.begin() + 8, bytes.end(), retention_.append(wire::peek<uint32_t>(bytes), length));
        }
        records_.push_back({without_count(bytes), watched});
    }

    void confirm(uint32_t count, bool show_all) {
        if (show_all) retention_.fill(), kept_.clear();
        std::vector<std::vector<std::byte>> shown, expected;
        std::vector<uint32_t> numbers, expected_numbers;
        retention_.confirm(confirmed_ + count, show_all, [&](Bytes record) {
            shown.push_back(without_count(record));
            numbers.push_back(retention_.confirmed());
        });
        for (; count > 0; --count, records_.pop_front()) {
            ++confirmed_;
            if (!show_all && !records_.front().watched) continue;
            expected.push_back(records_.front().bytes);
            expected_numbers.push_back(confirmed_);
        }
        EXPECT_TRUE(shown == expected);
        EXPECT_EQ(numbers, expected_numbers);
    }

    void trim(uint32_t count) {
        retention_.trim(confirmed_ + count);
        if (count > unconfirmed() || has_watched()) return;
        records_.erase(records_.begin(), records_.begin() + count);
        confirmed_ += count;
    }

    void compare() {
        const uint32_t sent = confirmed_ + unconfirmed();
        EXPECT_EQ(retention_.confirmed(), confirmed_);
        EXPECT_EQ(retention_.sent(), sent);
        EXPECT_EQ(retention_.empty(), records_.empty());
        EXPECT_EQ(retention_.has_watched(), has_watched());
        EXPECT_TRUE(retention_.covers(confirmed_) && retention_.covers(sent));
        EXPECT_FALSE(retention_.covers(confirmed_ - 1) || retention_.covers(sent + 1) ||
                     retention_.covers(sent + (1U << 31)));
    }

    std::mt19937& random_;
    uint32_t confirmed_;
    std::deque<Record> records_;
    std::deque<std::vector<std::byte>> kept_;  // as by a transport
    Retention retention_;
    bool watches_ = false;
};

class RetentionWithin : public testing::TestWithParam<uint64_t> {};

TEST_P(RetentionWithin, IsAQueueOfRecords) {
    for (uint32_t seed = 1; seed <= 5; ++seed) {
        std::mt19937 random(seed);
        RetentionBudget budget(GetParam());
        Twins sessions[] = {{budget, random}, {budget, random}};
        for (int step = 0; step < 4000; ++step) {
            sessions[random() % 2].act();
            ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
        }
        for (Twins& session : sessions) {
            session.confirm_all();
            EXPECT_TRUE(session.has_wrapped());
        }
        EXPECT_LE(budget.gauge.peak, GetParam());
        EXPECT_EQ(budget.gauge.used, 0u);
    }
}

INSTANTIATE_TEST_SUITE_P(Bytes, RetentionWithin, testing::Values(0, 5000, 40'000, 8 << 20));

TEST(Retention, LeavesOthersAsMuchAsItTakes) {
    RetentionBudget budget(1 << 20);
    Retention first(budget, 0), second(budget, 0);
    for (Retention* retention : {&first, &second}) {
        const uint64_t before = budget.gauge.used, half = (budget.gauge.limit - before) / 2;
        while (retention->grow(4096, false)) retention->append(0, 4096);
        EXPECT_NEAR(budget.gauge.used - before, half,
                    RetentionBudget::capacity(RetentionBudget::grade_for(4096)));
    }
}

}  // namespace
}  // namespace weir
