// How far a collective's real time may lie from its predicted one, by its distance from what was measured.
// docs/calibration.md lists the factors and the evidence for them.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "engine/calibration/curve_set.h"
#include "engine/cluster/fabric/fabric.h"

namespace orrery::calibration {

// What gives a time where no curve does.
struct DescribedLinks {
  bool by_nccl = false;  // and not by dimension
  cluster::Domain domain;
};

class Doubt {
 public:
  enum Cause : uint8_t { kNoise, kRanks, kHosts, kSizes, kKind, kLinks, kCauseCount };

  // For a time from `curves`; if there are none, for one from links that no measurement has checked.
  Doubt(const CurveSet& curves, const Message& message, const DescribedLinks& links = {});

  // The real time lies between these multiples of the predicted one. Causes add as independent errors do.
  double low() const;
  double high() const;

  // The logarithm of one cause's factor; 0 if it does not apply.
  double weight(Cause cause) const { return high_[cause]; }

  std::string Caveat(Cause cause) const;

  // The benchmark that would remove a cause.
  std::string Remedy(Cause cause) const;

 private:
  void Set(Cause cause, double faster, double slower);

  Message message_;
  DescribedLinks links_;
  const Curve* nearest_ = nullptr;
  std::array<double, kCauseCount> low_{};
  std::array<double, kCauseCount> high_{};
};

}  // namespace orrery::calibration
