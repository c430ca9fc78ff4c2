// How a job answers the coming and going of instances. Each strategy has a file of its own.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/spot/trial/events.h"
#include "engine/spot/trial/job.h"
#include "engine/spot/trial/model.h"

namespace orrery::spot {

// Instances in the order of their adds, which is that of their numbers.
using Instances = std::vector<InstanceId>;

inline std::optional<int> PositionOf(const Instances& instances, InstanceId id) {
  const auto found = std::ranges::lower_bound(instances, id);
  if (found == instances.end() || *found != id) return std::nullopt;
  return static_cast<int>(found - instances.begin());
}

// One run's strategy. It acts by calling the job.
class Strategy {
 public:
  // All three outlive the strategy.
  struct Parts {
    const Model& model;
    Job& job;
    // The instances that have booted and have had no warning. It changes just before the call that tells of it.
    const Instances& usable;
  };

  explicit Strategy(const Parts& parts) : model_(parts.model), job_(parts.job), usable_(parts.usable) {}
  virtual ~Strategy() = default;

  // An instance has become usable.
  virtual void OnJoin() = 0;
  // A usable instance will soon be taken. It can work until then.
  virtual void OnWarning(InstanceId id) = 0;
  // An instance that had joined is gone.
  virtual void OnLoss(InstanceId id, bool warned) = 0;
  // A preparation has ended; the strategy must start the next phase.
  virtual void OnPrepared() = 0;
  virtual void OnPaused() = 0;
  virtual void OnAlarm() {}

 protected:
  int usable_count() const { return static_cast<int>(usable_.size()); }

  const Model& model_;
  Job& job_;
  const Instances& usable_;
};

template <typename Concrete>
std::unique_ptr<Strategy> Make(const Strategy::Parts& parts) {
  return std::make_unique<Concrete>(parts);
}

struct StrategyKind {
  std::string_view name;
  std::unique_ptr<Strategy> (*make)(const Strategy::Parts&);
  // The fewest spot instances with which it gets anywhere.
  int (*fewest_instances)(const Model&);
  // Whether it rents instances itself. If so they join as soon as the market offers them, and it pays for their
  // start-up. If not, the job holds and pays for all that the market offers.
  bool rents = false;
};

extern const StrategyKind kBamboo;
extern const StrategyKind kCheckpoint;
extern const StrategyKind kElastic;
extern const StrategyKind kDeadline;
extern const StrategyKind kOnDemand;

}  // namespace orrery::spot
