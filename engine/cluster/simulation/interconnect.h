#pragma once

#include <memory>

#include "engine/cluster/collective/nccl_model.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/routing/router.h"
#include "engine/cluster/simulation/outcome.h"

namespace orrery::cluster {

// What carries the communication of one simulation.
struct Interconnect {
  // `scenario` must outlive the result.
  static absl::StatusOr<Interconnect> Of(const Scenario& scenario);

  bool is_closed_form() const { return model != nullptr && model == nccl.get(); }
  // Those that carried traffic; at most the `most` busiest.
  std::vector<LinkOutcome> UsedLinks(const std::vector<double>& bytes_by_link, size_t most = SIZE_MAX) const;

  std::unique_ptr<Router> router;   // null for a measured network
  std::unique_ptr<NcclModel> nccl;  // null for collectives by dimension
  // Null if messages are simulated.
  const CollectiveModel* model = nullptr;
};

}  // namespace orrery::cluster
