// Makes described links agree with a benchmark.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/calibration/curve_set.h"
#include "engine/cluster/config/scenario.h"

namespace orrery::calibration {

struct LinkFit {
  cluster::Scenario scenario;
  std::vector<std::string> changes;  // in words
  double miss = 0;                   // the largest relative error that is left
};

// Multiplies latencies by one factor and rates by another, such that the simulated collective takes as long as the
// measured one, both for a small and for the largest size. Where the fabric has domains, their links and the network's
// are fitted apart, each only to a benchmark that used them. The shape of the network, and so its contention, stays.
absl::StatusOr<LinkFit> FitLinks(const cluster::Scenario& scenario, const CurveSet& curves,
                                 const std::stop_token& stop);

}  // namespace orrery::calibration
