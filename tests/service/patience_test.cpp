// When a waiting thread spins in place of a costly yield.
#include "lib/base/patience.hpp"

#include <gtest/gtest.h>

namespace weir::test {
namespace {

constexpr Time turn_of_a_rival = 3 * millisecond;

// A wait that ends after `length`, if the processor is kept. Gives whether it spun.
bool wait_beside_rival(Patience& patience, Time length) {
    const bool spins = patience.span() > 0;
    if (spins) patience.note_spin();
    if (length > patience.span()) patience.note_yield(turn_of_a_rival, true);
    patience.note_work();
    return spins;
}

int spins_among(Patience& patience, int waits, Time length) {
    int spins = 0;
    while (waits-- > 0) spins += wait_beside_rival(patience, length);
    return spins;
}

TEST(Patience, GoesOnSpinningWhileThatPaysThoughItSometimesFails) {
    Patience patience;
    EXPECT_EQ(spins_among(patience, 100, 100 * microsecond), 99);
    for (int round = 0; round < 50; ++round)
        EXPECT_EQ(spins_among(patience, 1, second) + spins_among(patience, 2, 100 * microsecond), 3);
}

TEST(Patience, SeldomSpinsWhereTheRivalIsAwaitedAndRecoversWhenItIsNot) {
    Patience patience;
    EXPECT_LT(spins_among(patience, 1000, never), 60);
    EXPECT_GT(spins_among(patience, 1000, 100 * microsecond), 960);
}

TEST(Patience, EndsInALongWaitAndAfterACheapYield) {
    Patience patience;
    patience.note_yield(turn_of_a_rival, true);
    ASSERT_GT(patience.span(), 0u);
    for (int yields = 0; yields < 10; ++yields) patience.note_yield(turn_of_a_rival, false);
    EXPECT_EQ(patience.span(), 0u);
    patience.note_yield(turn_of_a_rival, true);
    patience.note_yield(0, true);
    EXPECT_EQ(patience.span(), 0u);
}

}  // namespace
}  // namespace weir::test
