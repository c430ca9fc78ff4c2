#include "server/queue/schedule.h"

#include <map>
#include <random>

#include "tests/support/matchers.h"

namespace orrery::server {
namespace {

std::string StartAll(Schedule& schedule) {
  std::string started;
  while (const std::optional<std::string> id = schedule.Start()) started += *id;
  return started;
}

TEST(Schedule, NoJobWaitsForASweepsPlace) {
  Schedule schedule({.workers = 2});
  for (const char* id : {"S", "T", "U"}) schedule.Add({.id = id, .in_background = true});
  EXPECT_EQ(StartAll(schedule), "ST");
  for (const char* id : {"a", "b", "c"}) schedule.Add({.id = id});
  EXPECT_EQ(StartAll(schedule), "ab");
  schedule.Finish("S");
  EXPECT_EQ(StartAll(schedule), "U");
}

TEST(Schedule, NothingPassesAJobThatWaitsForMemory) {
  Schedule schedule({.workers = 4, .memory = 4 * kGiB});
  schedule.Add({.id = "a", .reserved = 3 * kGiB});
  schedule.Add({.id = "b", .reserved = 2 * kGiB});
  schedule.Add({.id = "c"});
  EXPECT_EQ(StartAll(schedule), "a");
  schedule.Finish("a");
  EXPECT_EQ(StartAll(schedule), "bc");
}

TEST(Schedule, SweepsGiveUpTheirMemoryFirst) {
  Schedule schedule({.workers = 4, .memory = 4 * kGiB});
  schedule.Add({.id = "R", .in_background = true, .runs_elsewhere = true});
  for (const char* id : {"S", "T"}) schedule.Add({.id = id, .in_background = true, .reserved = kGiB});
  schedule.Add({.id = "U", .in_background = true, .reserved = 2 * kGiB});
  EXPECT_EQ(StartAll(schedule), "RST");

  schedule.Add({.id = "a", .reserved = 3 * kGiB});
  EXPECT_EQ(StartAll(schedule), "");
  EXPECT_THAT(schedule.MakeRoom(), testing::ElementsAre("T"));
  EXPECT_THAT(schedule.MakeRoom(), testing::IsEmpty());
  schedule.PutBack("T");
  EXPECT_EQ(StartAll(schedule), "a");

  schedule.Add({.id = "b", .reserved = 2 * kGiB});
  EXPECT_THAT(schedule.MakeRoom(), testing::IsEmpty());  // It would not help.
  EXPECT_THAT(schedule.Charge("S", kGiB + 1), testing::ElementsAre("S"));
}

TEST(Schedule, ASweepThatGetsNowhereKeepsItsPlaceUntilItHasARow) {
  Schedule schedule({.memory = 200 * kMiB});
  schedule.Add({.id = "S", .in_background = true});
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_EQ(StartAll(schedule), "S");
    schedule.Add({.id = "a"});
    ASSERT_THAT(schedule.MakeRoom(), testing::ElementsAre("S"));
    schedule.PutBack("S");
    ASSERT_EQ(StartAll(schedule), "a");
    schedule.Finish("a");
  }
  ASSERT_EQ(StartAll(schedule), "S");
  schedule.Add({.id = "a"});
  EXPECT_THAT(schedule.MakeRoom(), testing::IsEmpty());
  schedule.Progressed("S");
  EXPECT_THAT(schedule.MakeRoom(), testing::ElementsAre("S"));
}

TEST(Schedule, AJobThatWasSentBackWaitsForTwiceWhatItUsed) {
  Schedule schedule({.workers = 2, .memory = 3 * kGiB});
  for (const char* id : {"a", "b"}) schedule.Add({.id = id});
  EXPECT_EQ(StartAll(schedule), "ab");
  EXPECT_THAT(schedule.Charge("b", kGiB), testing::IsEmpty());
  EXPECT_THAT(schedule.Charge("a", 2 * kGiB + 1), testing::ElementsAre("b"));
  EXPECT_THAT(schedule.Charge("b", 0), testing::IsEmpty());
  schedule.PutBack("b");
  schedule.Charge("a", kGiB + 1);
  EXPECT_EQ(StartAll(schedule), "");
  schedule.Charge("a", kGiB);
  EXPECT_EQ(StartAll(schedule), "b");
}

TEST(Schedule, GrowingJobsAllEndWithinTheLimit) {
  constexpr Bytes kLimit = 2 * kGiB;
  int displaced = 0;
  for (int seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Schedule schedule({.workers = 4, .memory = kLimit, .job_memory = kLimit});
    std::map<std::string, Bytes> needs;
    std::map<std::string, Bytes> uses;
    for (int id = 0; id < 12; ++id) {
      needs[std::to_string(id)] = (1 + random() % 32) * 64 * kMiB;
      schedule.Add({.id = std::to_string(id), .in_background = random() % 4 == 0});
    }
    for (int step = 0; step < 5000 && !needs.empty(); ++step) {
      while (const std::optional<std::string> id = schedule.Start()) uses[*id] = 0;
      if (const std::vector<std::string> leavers = schedule.MakeRoom(); !leavers.empty()) {
        for (const std::string& leaver : leavers) {
          schedule.PutBack(leaver);
          uses.erase(leaver);
        }
        continue;
      }
      ASSERT_FALSE(uses.empty());
      const std::string id = std::next(uses.begin(), random() % uses.size())->first;
      if (uses[id] == needs[id]) {
        schedule.Finish(id);
        uses.erase(id);
        needs.erase(id);
        continue;
      }
      for (const std::string& leaver : schedule.Charge(id, uses[id] += 64 * kMiB)) {
        schedule.PutBack(leaver);
        uses.erase(leaver);
        ++displaced;
      }
      Bytes sum = 0;
      for (const auto& [job, used] : uses) sum += used;
      ASSERT_LE(sum, kLimit);
    }
    EXPECT_THAT(needs, testing::IsEmpty()) << seed;
  }
  EXPECT_GT(displaced, 0);
}

}  // namespace
}  // namespace orrery::server
