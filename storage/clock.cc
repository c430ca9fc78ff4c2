#include "storage/clock.h"

#include <algorithm>
#include <ctime>
#include <vector>

#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::storage {
namespace {

constexpr std::string_view kClockReadings = "meta/clock/";
constexpr int64_t kSecondNs = 1'000'000'000;

int64_t ReadClockNs(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecondNs + time.tv_nsec;
}

ClockRecord ReadHostClocks() {
  static const std::string boot_id(SharedBytes::Read("/proc/sys/kernel/random/boot_id").value_or(SharedBytes()).view());
  ClockRecord now;
  now.set_wall_ns(ReadClockNs(CLOCK_REALTIME));
  now.set_uptime_ns(ReadClockNs(CLOCK_BOOTTIME));
  now.set_boot_id(boot_id);
  now.set_host(ToValidUtf8(HostName()));
  return now;
}

}  // namespace

int64_t ProvenStoreNanos(std::span<const ClockRecord> saved, const ClockRecord& now) {
  int64_t latest_ns = 0;
  for (const ClockRecord& then : saved) {
    // After a reboot, at least the present uptime has passed. Another host's uptime proves nothing.
    int64_t passed_ns = then.host() == now.host() ? now.uptime_ns() : 0;
    if (then.boot_id() == now.boot_id()) passed_ns = now.uptime_ns() - then.uptime_ns();
    // Two hosts may share a name, so the calendar must agree.
    passed_ns = std::min(passed_ns, now.wall_ns() - then.wall_ns());
    latest_ns = std::max(latest_ns, then.store_ns() + std::max<int64_t>(passed_ns, 0));
  }
  return latest_ns;
}

absl::Status StoreClock::Start(int64_t origin_s) {
  std::vector<ClockRecord> saved;
  RETURN_IF_ERROR(database_.ForEach<ClockRecord>(kClockReadings, [&](std::string_view, ClockRecord& reading) {
    saved.push_back(std::move(reading));
    return absl::OkStatus();
  }));
  const ClockRecord now = ReadHostClocks();
  ahead_of_uptime_ns_ = (saved.empty() ? origin_s * kSecondNs : ProvenStoreNanos(saved, now)) - now.uptime_ns();
  Save().IgnoreError();  // On a full disk, the clock merely falls behind.
  return absl::OkStatus();
}

int64_t StoreClock::Now() const { return (ReadClockNs(CLOCK_BOOTTIME) + ahead_of_uptime_ns_) / kSecondNs; }

absl::Status StoreClock::Save() {
  ClockRecord now = ReadHostClocks();
  now.set_store_ns(now.uptime_ns() + ahead_of_uptime_ns_);
  return database_.Write({{absl::StrCat(kClockReadings, now.host()), now.SerializeAsString()}});
}

}  // namespace orrery::storage
