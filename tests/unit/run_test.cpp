// The supervisor's sense of time, and its verdict on the nodes' statuses.
#include <gmock/gmock.h>

#include "base/error.h"
#include "job/run/hang_detector.h"
#include "job/run/running_clock.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;

TEST(RunningClock, ASuspensionOfOursOrOfTheJobsDoesNotCount) {
  RunningClock clock;
  const Clock::time_point start = Clock::now();
  clock.tick(true, start);
  clock.tick(false, start + 250ms);
  EXPECT_EQ(clock.now(), 250ms);
  clock.tick(true, start + 500ms);
  EXPECT_EQ(clock.now(), 250ms);
  clock.tick(false, start + 3h);
  EXPECT_EQ(clock.now(), 1250ms);
}

TEST(RunSettings, SurviveAsOnePlainWordWhateverThePath) {
  const std::string word = RunSettings{"/a b:'\xff", 1.5s, false}.encode();
  EXPECT_THAT(word, testing::MatchesRegex("[0-9a-f]+"));
  const RunSettings settings = RunSettings::decode(word);
  EXPECT_EQ(settings.folder, "/a b:'\xff");
  EXPECT_EQ(settings.hang_after, 1.5s);
  EXPECT_FALSE(settings.use_replica);
  EXPECT_THROW(RunSettings::decode(word.substr(0, word.size() - 2)), Error);
}

class HangDetection : public testing::Test {
 protected:
  bool sees_hang(Seconds wait, Seconds since_progress, Seconds now) {
    return detector_.is_new_hang({{"n1", {wait, since_progress, ++serial_}}}, now);
  }

  HangDetector detector_{RunSettings{"", 10s}};
  std::uint64_t serial_ = 0;
};

TEST_F(HangDetection, AHangIsNewOnlyAfterProgress) {
  EXPECT_TRUE(sees_hang(10s, 10s, 10s));
  EXPECT_FALSE(sees_hang(0s, 12s, 12s));
  EXPECT_FALSE(sees_hang(18s, 30s, 30s));
  EXPECT_FALSE(sees_hang(0s, 0s, 31s));
  EXPECT_TRUE(sees_hang(10s, 10s, 41s));
}

TEST_F(HangDetection, TheWaitStartsAnewAfterASuspension) {
  detector_.note_suspension(5s);
  EXPECT_FALSE(sees_hang(600s, 600s, 6s));
  EXPECT_TRUE(sees_hang(609s, 609s, 15s));
}

}  // namespace
}  // namespace mpiwhy
