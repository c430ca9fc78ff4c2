#pragma once

#include <map>
#include <vector>

#include "engine/cluster/simulation/simulation.h"

namespace orrery::cluster {

// Ranks of a symmetric workload that do the same work, pay the same for each exchange, and exchange with ranks that are
// again alike, keep in step for ever. Folding finds these classes by colour refinement, and simulates one rank of each.
// That is one for each stage of a regular job, and a few more where groups straddle hosts, or a rank or a link is slow.
class Folding {
 public:
  // Asks `model` for the cost of every exchange in every group. `scenario` must outlive the result, and its
  // workload must have the properties that Workload::symmetric names.
  static absl::StatusOr<Folding> Of(const Scenario& scenario, const CollectiveModel& model);

  // The outcome of all ranks, but with no links.
  absl::StatusOr<Outcome> Run(const SimulationOptions& options, Warnings& warnings) const;

  // As in Outcome::costs.
  std::vector<std::map<ExchangeKey, Cost>> SlowestCosts() const;

 private:
  // By rank, numbered in order of their first ranks.
  using Classes = std::vector<uint32_t>;
  // Indices into `costs_`, in step with the exchanges of the graph.
  using CostList = std::vector<uint32_t>;

  explicit Folding(const Scenario& scenario);

  absl::Status AskCosts(const CollectiveModel& model);
  // Costs count as equal within the factor 1 + `tolerance`.
  Classes ByCosts(double tolerance) const;
  Classes Refine(Classes classes) const;
  uint64_t Operations(const Classes& classes) const;

  const Scenario& scenario_;
  const Workload& workload_;
  std::vector<std::vector<const Op*>> exchanges_;   // by graph, the first of each kind
  std::vector<std::vector<uint32_t>> group_roles_;  // by graph, those that it uses
  std::vector<Cost> costs_;
  std::vector<CostList> cost_lists_;
  std::vector<uint32_t> cost_list_of_;  // by rank
};

}  // namespace orrery::cluster
