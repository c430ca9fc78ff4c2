// The rate and delay of a link, and the sizes of a grid, within the bounds that keep times inside 64 bits.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery::cluster {

inline constexpr double kLongestLinkDelayNs = 1e12;

// In bits a second.
absl::StatusOr<double> ParseLinkRate(std::string_view text);

// In ns.
absl::StatusOr<double> ParseLinkDelay(std::string_view text);

// True for "adaptive", false for "ecmp".
absl::StatusOr<bool> IsAdaptive(std::string_view routing);

// "4x4x8", and back.
absl::StatusOr<std::vector<uint32_t>> ParseShape(std::string_view text);
std::string ShapeText(std::span<const uint32_t> sizes);

// The product of `sizes`. Too many dimensions or points are an error.
absl::StatusOr<uint32_t> PointCount(std::span<const uint32_t> sizes);

}  // namespace orrery::cluster
