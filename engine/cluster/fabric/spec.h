// A generator's spec, such as "torus:4x4x8,bw=25Gbps:25Gbps:65Gbps,lat=1us".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

// A generator takes the options that it knows; any that is left over is the user's mistake.
class Spec {
 public:
  static absl::StatusOr<Spec> Parse(std::string_view text);

  const std::string& kind() const { return kind_; }
  const std::vector<uint32_t>& shape() const { return shape_; }

  // The size of a fabric that has no dimensions.
  absl::StatusOr<uint32_t> HostCount() const;

  absl::StatusOr<uint32_t> TakeWhole(std::string_view name, uint32_t fallback, uint32_t low, uint32_t high);

  // "4" or "4:1".
  absl::StatusOr<double> TakeRatio(std::string_view name);

  // The options `prefix`bw and `prefix`lat. Each holds one value for all `count` types, or that many between colons.
  absl::StatusOr<std::vector<LinkType>> TakeLinks(std::string_view prefix, LinkType fallback, size_t count);
  absl::StatusOr<LinkType> TakeLink(std::string_view prefix, LinkType fallback);

  // The option "routing": true for "adaptive", false for "ecmp" or without it.
  absl::StatusOr<bool> TakeAdaptive();

  absl::Status CheckAllTaken() const;

 private:
  std::optional<std::string> Take(std::string_view name);

  std::string kind_;
  std::vector<uint32_t> shape_;
  std::vector<std::pair<std::string, std::string>> options_;
  std::vector<std::string> known_;
};

}  // namespace orrery::cluster
