#include "storage/clock.h"

#include <random>

#include "gtest/gtest.h"

namespace orrery::storage {
namespace {

ClockRecord Reading(const std::string& host, const std::string& boot, int64_t uptime_ns, int64_t wall_ns) {
  ClockRecord reading;
  reading.set_host(host);
  reading.set_boot_id(boot);
  reading.set_uptime_ns(uptime_ns);
  reading.set_wall_ns(wall_ns);
  reading.set_store_ns(1000);
  return reading;
}

TEST(StoreClock, CountsOnlyTimeThatIsKnownToHavePassed) {
  const ClockRecord saved[] = {Reading("a", "first", 50, 5000)};
  EXPECT_EQ(ProvenStoreNanos(saved, Reading("a", "first", 80, 5030)), 1030);
  EXPECT_EQ(ProvenStoreNanos(saved, Reading("a", "first", 80, 9'000'000)), 1030) << "the calendar was set ahead";
  EXPECT_EQ(ProvenStoreNanos(saved, Reading("a", "first", 80, 0)), 1000) << "the calendar was set back";
  EXPECT_EQ(ProvenStoreNanos(saved, Reading("a", "second", 7, 9'000'000)), 1007) << "the host was restarted";
  EXPECT_EQ(ProvenStoreNanos(saved, Reading("b", "third", 800, 9'000'000)), 1000) << "the store has moved";
}

TEST(StoreClock, NeverOutrunsTrueTimeWhateverHostsAndCalendarsDo) {
  std::mt19937 random(1);
  std::vector<ClockRecord> saved = {Reading("0", "0", 0, 0), Reading("1", "1", 0, 0)};
  int64_t booted[] = {0, 0};
  int boots[] = {0, 1};
  int64_t latest_ns = 1000;
  for (int64_t true_ns = 0; true_ns < 100'000; true_ns += static_cast<int64_t>(random() % 100)) {
    const size_t host = random() % 2;
    if (random() % 10 == 0) {
      booted[host] = true_ns;
      boots[host] += 2;
    }
    const auto step = static_cast<int64_t>(random() % 3) - 1;
    ClockRecord now =
        Reading(std::to_string(host), std::to_string(boots[host]), true_ns - booted[host], true_ns + step * 1'000'000);
    now.set_store_ns(ProvenStoreNanos(saved, now));
    ASSERT_LE(now.store_ns(), 1000 + true_ns);
    ASSERT_GE(now.store_ns(), std::exchange(latest_ns, now.store_ns()));
    saved[host] = now;
  }
  EXPECT_GT(latest_ns, 30'000);
}

}  // namespace
}  // namespace orrery::storage
