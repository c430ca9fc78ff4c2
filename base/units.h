// Quantities as people write and read them. Units match in any letter case, with or without a space.
// No parser accepts a negative or non-finite value.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace orrery {

using Nanos = int64_t;
using Bytes = int64_t;

inline constexpr Bytes kKiB = 1024;
inline constexpr Bytes kMiB = 1024 * kKiB;
inline constexpr Bytes kGiB = 1024 * kMiB;

// "4096", "64MiB", "1.5G", "1GB". Every prefix is binary.
absl::StatusOr<Bytes> ParseBytes(std::string_view text);

// "400Gbps", "50Mb/s", "12.5GB/s". Prefixes are decimal. Only here does case matter: "B/s" and "Bps" are bytes,
// except in an all-capitals "GBPS".
absl::StatusOr<double> ParseBitsPerSecond(std::string_view text);

// "5us", "0.014ms", "12h"; also ps, ns, µs, s, min and d. Only 0 may lack a unit.
absl::StatusOr<double> ParseNanos(std::string_view text);

// "2GHz", "2400MHz".
absl::StatusOr<double> ParseHertz(std::string_view text);

// Each gives at most four significant digits: "1.5 GiB", "400 Gb/s", "12.35 ms".
std::string FormatBytes(double bytes);
std::string FormatBytes(std::integral auto bytes) { return FormatBytes(static_cast<double>(bytes)); }
std::string FormatBitsPerSecond(double bits_per_second);
std::string FormatNanos(double nanos);
std::string FormatMillis(double millis);  // which may be negative

}  // namespace orrery
