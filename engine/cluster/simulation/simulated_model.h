#pragma once

#include <map>
#include <vector>

#include "engine/cluster/collective/nccl_model.h"
#include "engine/cluster/simulation/simulation.h"

namespace orrery::cluster {

// Simulates each distinct exchange of a symmetric workload once on the scenario's network, in all the groups that have
// it at once, so that they contend for links as they do in a step. Not thread-safe.
class SimulatedModel final : public CollectiveModel {
 public:
  // `nccl` is null for collectives by dimension. All arguments must outlive the model.
  SimulatedModel(const Scenario& scenario, const NcclModel* nccl, const SimulationOptions& options, Warnings& warnings)
      : scenario_(scenario), nccl_(nccl), options_(options), warnings_(warnings) {}

  absl::StatusOr<Cost> CollectiveCost(const Op& op, GroupId group, std::span<const Rank> members) const override;
  absl::StatusOr<Cost> SendCost(const Op& op, Rank from, Rank to) const override;

  uint64_t events() const { return events_; }
  uint64_t messages() const { return messages_; }

  // About what a run of every rank would take. The cost of every exchange must have been asked for.
  double EventsOfEveryRank() const;

 private:
  struct Probe {
    std::vector<Nanos> times;  // by group, or by sender
    double events_per_rank = 0;
  };

  absl::StatusOr<const Probe*> ProbeOf(const Op& op) const;
  Workload OnlyThis(const Op& op, uint32_t& ranks) const;

  const Scenario& scenario_;
  const NcclModel* nccl_;
  const SimulationOptions& options_;
  Warnings& warnings_;
  mutable std::map<ExchangeKey, Probe> probes_;
  mutable uint64_t events_ = 0;
  mutable uint64_t messages_ = 0;
};

}  // namespace orrery::cluster
