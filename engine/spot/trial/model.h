// A profile worked out for every cluster size that a run can reach, so that runs only look figures up.
#pragma once

#include <string>
#include <vector>

#include "base/units.h"

namespace orrery::spot {

// The timing models at one size.
struct Timing {
  double step_ms = 0;
  double slowdown = 1;
  Nanos global_prepare = 0;
  Nanos local_prepare = 0;
  Nanos replan = 0;
  Nanos save = 0;
  Nanos load = 0;
  // The number of pipelines, up to this one, with the shortest step.
  int fastest_pipelines = 0;

  Nanos Restart(bool from_checkpoint) const { return global_prepare + (from_checkpoint ? load : 0); }
};

struct Depth {
  int stages = 1;
  // By number of pipelines. Entry 0, for a job that starts from nothing, has only global_prepare and load.
  std::vector<Timing> timings;
};

struct OnDemand {
  int instances = 0;
  Nanos step = 0;  // 0 if too few instances to train
  double step_ms = 0;
  double price_per_hour = 0;
  // From renting the instances to the first step.
  Nanos start_delay = 0;
  Nanos save = 0;
  Nanos load = 0;
};

struct Model {
  std::string name;
  double samples_per_step = 0;
  Nanos startup = 0;
  Nanos detection_delay = 0;  // of a loss without a warning
  double spot_price_per_hour = 0;
  double redundancy_overhead = 1;
  int tolerated_failures = 0;
  int fewest_stages = 1;
  std::vector<Depth> depths;  // the profile's own first
  OnDemand on_demand;
};

}  // namespace orrery::spot
