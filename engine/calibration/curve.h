// The time of one kind of collective on one set of ranks, by size.
//
// Between two measured sizes the time is latency + size / bandwidth through both, so each interval has a latency and a
// bandwidth of its own; NCCL changes protocol too often for fewer pieces to do. Outside them it follows the line
// through the smallest and the largest size.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/cluster/workload/collective_kind.h"

namespace orrery::calibration {

using cluster::CollectiveKind;

// The name of the benchmark in which each rank sends to its neighbour. Its curve has the kind of a broadcast.
inline constexpr std::string_view kSendReceive = "sendrecv";

struct Sample {
  double bytes = 0;  // as nccl-tests counts them
  double ns = 0;
};

struct Line {
  double latency_ns = 0;
  double ns_per_byte = 0;
  bool measured = false;  // else the samples do not tell the two apart, and they are taken to be equal at 1 MiB, or
                          // less on a slow link

  double At(double bytes) const { return latency_ns + bytes * ns_per_byte; }
};

class Curve {
 public:
  struct Key {
    CollectiveKind kind = CollectiveKind::kAllReduce;
    bool pairwise = false;
    uint32_t ranks = 2;
    uint32_t hosts = 0;  // 0 if unknown

    auto operator<=>(const Key&) const = default;
  };

  // At least one sample, each with a time above 0. Those of one size count as their median.
  Curve(Key key, std::vector<Sample> samples);

  // Lowers each time to that of any larger size, for samples whose noise only ever adds.
  void MakeMonotonic();

  const Key& key() const { return key_; }
  std::string_view name() const { return key_.pairwise ? kSendReceive : NameOf(key_.kind); }
  const std::vector<Sample>& samples() const { return samples_; }

  Line line() const;
  double BusGbPerS() const { return cluster::BusFactor(key_.kind, key_.ranks) / line().ns_per_byte; }
  double Time(double bytes) const;

  // The same, but no more than any larger size took.
  double SmoothTime(double bytes) const;

  // The relative error on every other size when fitted on the rest.
  std::vector<double> HeldOutErrors() const;

 private:
  Key key_;
  std::vector<Sample> samples_;  // ascending
};

}  // namespace orrery::calibration
