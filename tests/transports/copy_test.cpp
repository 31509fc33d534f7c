// The copies that payloads pass through.
#include "shmem/copy.hpp"

#include "support/copy.hpp"
#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

using namespace shmem;

// At every offset within a line, the bytes arrive and their neighbours stay as they were.
void expect_exact(size_t length, const auto& copy) {
    const std::string source = pattern(length + 3);
    for (size_t offset = 0; offset < 64; ++offset) {
        std::string target(offset + length + 64, '-');
        copy(reinterpret_cast<std::byte*>(&target[offset]), reinterpret_cast<const std::byte*>(&source[3]),
             length);
        ASSERT_TRUE(target == std::string(offset, '-') + source.substr(3) + std::string(64, '-'))
            << length << " bytes at offset " << offset;
    }
}

TEST(Copy, OfAMessageIsExact) {
    for (size_t length = 0; length <= 33; ++length) expect_exact(length, copy_bytes);
    for (const size_t length : {2047, 2048, 2049, 4159}) expect_exact(length, copy_bytes);
}

TEST(Copy, OfAPieceIsExact) {
    for (const bool streaming : {false, true}) {
        for (const size_t length : {0, 1, 63, 64, 65, 255, 256, 257, 511, 4097, 32768}) {
            expect_exact(length, [&](auto... arguments) { copy_piece(arguments..., streaming); });
        }
    }
}

TEST(StorePolicy, FollowsTheCheaperWay) {
    StorePolicy policy;
    const auto laps_streamed = [&](Time cached, Time streaming) {
        int streamed = 0;
        for (int lap = 0; lap < 1000; ++lap) {
            streamed += policy.streaming();
            policy.end_lap(policy.streaming() ? streaming : cached);
        }
        return streamed;
    };
    EXPECT_LT(laps_streamed(50, 80), 40);
    EXPECT_GT(laps_streamed(190, 80), 950);
    EXPECT_LT(laps_streamed(50, 80), 170);
}

}  // namespace
}  // namespace weir::test
