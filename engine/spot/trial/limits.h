// The spot engine's clock and limits. The limits keep every sum of times within 64 bits and every run within memory.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "base/units.h"

namespace orrery::spot {

inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kHour = 3600 * kSecond;
inline constexpr Nanos kDay = 24 * kHour;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

inline constexpr Nanos kLongestRun = 3650 * kDay;
inline constexpr Nanos kLongestDelay = 30 * kDay;
inline constexpr double kLargestFactor = 10;
inline constexpr int kMostInstances = 65'536;
inline constexpr int64_t kMostTraceEvents = 2'000'000;
inline constexpr int64_t kMostRunEvents = 5'000'000;
inline constexpr int64_t kMostRuns = 1'000'000;

inline Nanos FromMillis(double millis) { return std::llround(millis * kMillisecond); }
inline double ToSeconds(Nanos time) { return static_cast<double>(time) / kSecond; }
inline double ToHours(Nanos time) { return static_cast<double>(time) / kHour; }

}  // namespace orrery::spot
