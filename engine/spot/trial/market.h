// Where one run's instances come from. A market is made a little at a time, since the length of a run to completion is
// not known beforehand. It does not depend on the job, so every strategy meets the same one.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/core/random.h"
#include "engine/spot/trial/events.h"

namespace orrery::spot {

class Market {
 public:
  virtual ~Market() = default;

  // Appends further events in time order. Returns a time before which none is missing, or kNever after the last.
  virtual Nanos Extend(std::vector<MarketEvent>& events) = 0;
};

// Starts `offset` into `trace`, which must outlive the market; the instances live there are added at time 0.
// After the end the last instances stay, or with `loop` the trace starts again: the oldest of them carry on as its
// first instances, and only the difference in number is added or removed.
std::unique_ptr<Market> ReplayTrace(const Trace& trace, Nanos offset, bool loop);

// `market` with the same counts, where each removal takes a live instance at random.
std::unique_ptr<Market> DrawVictims(std::unique_ptr<Market> market, Random random);

struct HourlyDraws {
  int start_hour = 0;
  std::optional<double> removal_probability;  // default: Bamboo's, by hour of day
  bool random_addition_probabilities = false;
};

// Bamboo's stochastic mode: in each hour, each instance may be taken and each free place may be filled.
std::unique_ptr<Market> DrawHourly(int capacity, const HourlyDraws& draws, Random random);

// `capacity` instances with exponential lifetimes, each replaced at once.
std::unique_ptr<Market> DrawLifetimes(int capacity, Nanos mean_lifetime, Random random);

}  // namespace orrery::spot
