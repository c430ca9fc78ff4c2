#pragma once

#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/nccl/cohort.h"

namespace orrery::cluster {

// What NCCL runs for one call: the closed form and the networks time the same one.
struct NcclPlan {
  const nccl::Communicator* communicator = nullptr;
  nccl::Function function = nccl::Function::kAllReduce;
  nccl::Timing timing;

  uint64_t stream_count() const;
};

Cost CostOf(const nccl::Timing& timing, const nccl::Communicator& group);

// The stages of a generated pipeline are out of step, so their exchanges seldom meet. On PCIe hosts they do: stages
// share a host's only link, and keep it busy.
inline bool TimesStagesApart(Domain domain) { return domain.wiring != DomainWiring::kPcie; }

// Plans a workload's communication as NCCL would, and times it in closed form. The groups that fill one role on their
// ranks are taken to run at the same time, and so are the sends of one role; in a generated model, those of one stage.
// Not thread-safe.
class NcclModel final : public CollectiveModel {
 public:
  // The scenario has NCCL's settings, and `router` is that of its fabric. Both must outlive the model.
  NcclModel(const Scenario& scenario, Router& router);

  // The group has two or more members.
  absl::StatusOr<NcclPlan> PlanCollective(const Op& op, GroupId group) const;
  absl::StatusOr<NcclPlan> PlanSend(const Op& op, Rank from) const;

  absl::StatusOr<Cost> CollectiveCost(const Op& op, GroupId group, std::span<const Rank> members) const override;
  absl::StatusOr<Cost> SendCost(const Op& op, Rank from, Rank to) const override;

  // What each link carries in a run of the whole workload.
  absl::StatusOr<std::vector<double>> BytesByLink() const;

 private:
  struct Place {
    nccl::Cohort* cohort = nullptr;
    uint32_t index = 0;
  };

  void PlaceGroups() const;
  void PlaceSenders(uint32_t role) const;
  // Gives their places.
  std::vector<Place> AddCohort(std::vector<nccl::Communicator> groups) const;

  const Scenario& scenario_;
  mutable nccl::LoadMeter meter_;
  mutable std::vector<std::unique_ptr<nccl::Cohort>> cohorts_;
  mutable std::vector<Place> groups_;
  mutable std::map<uint32_t, absl::flat_hash_map<Rank, Place>> senders_;  // by role
};

}  // namespace orrery::cluster
