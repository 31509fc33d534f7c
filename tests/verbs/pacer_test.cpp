// The order in which questions leave, on a clock of the test's own.
#include "verbs/pacer.hpp"

#include <gtest/gtest.h>

#include <deque>

namespace weir::verbs {
namespace {

struct Question final : Asker {
    bool ask(Time /*now*/) override { return ++asked; }
    int asked = 0;
};

class Pacing : public testing::Test {
protected:
    static int total(const std::deque<Question>& questions) {
        int asked = 0;
        for (const Question& question : questions) asked += question.asked;
        return asked;
    }

    const weir_core core{.wake_at = [](const weir_core*, uint64_t) {}};
    Agenda agenda{core};
    Pacer pacer{agenda};
    std::deque<Question> repeats{300}, firsts{300};
};

TEST_F(Pacing, AFirstQuestionNeverWaitsForRepeats) {
    for (Question& repeat : repeats) pacer.enqueue_repeat(repeat);
    Time time = second;
    for (Question& first : firsts) {
        pacer.advance(time += millisecond);
        pacer.enqueue(first);
        pacer.advance(time);
        ASSERT_EQ(first.asked, 1);
    }
}

TEST_F(Pacing, RepeatsGoOnBesideAFloodOfFirstQuestions) {
    for (Question& first : firsts) pacer.enqueue(first);
    pacer.enqueue_repeat(repeats.front());
    pacer.advance(second);
    EXPECT_EQ(total(repeats), 1);
    EXPECT_LT(total(firsts), 100);
}

TEST_F(Pacing, EachAnswerMakesWayForOneQuestion) {
    for (Question& first : firsts) pacer.enqueue(first);
    for (Question& repeat : repeats) pacer.enqueue_repeat(repeat);
    pacer.advance(second);
    for (int asked = total(firsts) + total(repeats); asked < 600;) {
        pacer.note_answer();
        pacer.advance(second);
        ASSERT_EQ(total(firsts) + total(repeats), ++asked);
    }
}

}  // namespace
}  // namespace weir::verbs
