// How NCCL is set up on a machine.
#pragma once

#include <array>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/cluster/nccl/generation.h"

namespace orrery::cluster::nccl {

// The algorithms or the protocols that each function may use.
class Filter {
 public:
  // As NCCL_ALGO and NCCL_PROTO are written: "ring,tree", "^LL128", or "ring;allreduce:tree". Empty allows all.
  static absl::StatusOr<Filter> OfAlgorithms(std::string_view text);
  static absl::StatusOr<Filter> OfProtocols(std::string_view text);

  template <typename Item>
  bool Allows(Function function, Item item) const {
    return (barred_[static_cast<size_t>(function)] >> static_cast<int>(item) & 1) == 0;
  }
  const std::string& text() const { return text_; }

 private:
  static absl::StatusOr<Filter> Parse(std::string_view text, std::span<const std::string_view> names);

  std::string text_;
  std::array<uint8_t, kFunctionCount> barred_{};
};

struct Settings {
  Constants constants = DefaultConstants();
  bool nvls = false;        // the domain's switches can reduce, if its GPUs can
  double launch_scale = 1;  // multiplies the latency that each call has once
  double hop_scale = 1;     // and that of each step
  double proxy_scale = 1;   // and, on top, that of each step between domains
  Filter algorithms;
  Filter protocols;
};

}  // namespace orrery::cluster::nccl
