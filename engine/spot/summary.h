// From the results of runs to the figures that users see.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/spot/scenario.h"
#include "engine/spot/trial/statistics.h"
#include "engine/spot/trial/trial.h"

namespace orrery::v1 {
class SpotResult;
}

namespace orrery::spot {

// The same order of calls gives the same bits.
class Summary {
 public:
  static constexpr size_t kFigures = 22;

  void Add(const Scenario& scenario, const TrialResult& run);
  void Merge(const Summary& other);

  // Needs at least one run.
  v1::SpotResult Describe(const Scenario& scenario) &&;

 private:
  std::array<Moments, kFigures> figures_;
  std::vector<double> elapsed_s_;
  std::vector<double> costs_;
  int64_t finished_ = 0;
  int64_t in_time_ = 0;
};

}  // namespace orrery::spot
