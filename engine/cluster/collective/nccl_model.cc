#include "engine/cluster/collective/nccl_model.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/log/absl_check.h"

namespace orrery::cluster {
namespace {

Nanos WholeNanos(double ns) { return std::llround(std::min(ns, 0x1p60)); }

uint32_t StageOf(const Scenario& scenario, const RankBinding& binding) {
  return scenario.workload.symmetric && TimesStagesApart(scenario.fabric->domain) ? binding.graph : 0;
}

}  // namespace

uint64_t NcclPlan::stream_count() const {
  const double senders = function == nccl::Function::kSend ? 1 : communicator->shape().ranks;
  return std::llround((timing.load.local_streams + timing.load.network_streams) * senders);
}

Cost CostOf(const nccl::Timing& timing, const nccl::Communicator& group) {
  const nccl::Load& load = timing.load;
  Cost cost{.time = WholeNanos(timing.transfer_ns + timing.tail_ns),
            .tail = WholeNanos(timing.tail_ns),
            .local_bytes = timing.wire_bytes * load.local_share,
            .network_bytes = timing.wire_bytes * load.network_share,
            .choice = timing.choice};
  for (size_t tier = 0; tier < nccl::kTierCount; ++tier) {
    cost.ports[tier] = {timing.wire_bytes * load.ns[tier],
                        std::max(1.0, tier == nccl::kLocal ? load.local_streams : load.network_streams)};
  }
  if (group.wiring() != DomainWiring::kMesh) return cost;
  cost.ports[nccl::kLocal].streams = 1;  // on each cable
  if (group.ranks()[1] > group.ranks()[0] + 1) std::swap(cost.ports[nccl::kLocal], cost.ports[kStridedMeshPort]);
  return cost;
}

NcclModel::NcclModel(const Scenario& scenario, Router& router) : scenario_(scenario), meter_(*scenario.fabric, router) {
  ABSL_CHECK(scenario.nccl.has_value());
}

absl::StatusOr<NcclPlan> NcclModel::PlanCollective(const Op& op, GroupId group) const {
  if (groups_.empty()) PlaceGroups();
  const std::vector<Rank>& members = scenario_.workload.groups[group].members;
  if (groups_[group].cohort == nullptr) groups_[group] = AddCohort({nccl::Communicator(members, meter_.domain())})[0];
  const auto [cohort, index] = groups_[group];
  const nccl::Function function = nccl::FunctionOf(op.collective);
  // The product may not fit in Bytes, and then passes every limit on time anyway.
  const double factor = Gathers(op.collective) ? static_cast<double>(members.size()) : 1;
  const Bytes size = op.collective == CollectiveKind::kBarrier
                         ? 4
                         : std::llround(std::min(static_cast<double>(op.bytes) * factor, 0x1p60));
  ASSIGN_OR_RETURN(const nccl::Timing timing, cohort->Time(index, function, size));
  return NcclPlan{&cohort->group(index), function, timing};
}

absl::StatusOr<NcclPlan> NcclModel::PlanSend(const Op& op, Rank from) const {
  if (!senders_.contains(op.role)) PlaceSenders(op.role);
  const auto [cohort, index] = senders_[op.role].at(from);
  ASSIGN_OR_RETURN(const nccl::Timing timing, cohort->Time(index, nccl::Function::kSend, op.bytes));
  return NcclPlan{&cohort->group(index), nccl::Function::kSend, timing};
}

absl::StatusOr<Cost> NcclModel::CollectiveCost(const Op& op, GroupId group, std::span<const Rank> members) const {
  if (members.size() < 2) return Cost();
  ASSIGN_OR_RETURN(const NcclPlan plan, PlanCollective(op, group));
  return CostOf(plan.timing, *plan.communicator);
}

absl::StatusOr<Cost> NcclModel::SendCost(const Op& op, Rank from, Rank) const {
  ASSIGN_OR_RETURN(const NcclPlan plan, PlanSend(op, from));
  return CostOf(plan.timing, *plan.communicator);
}

absl::StatusOr<std::vector<double>> NcclModel::BytesByLink() const {
  const Workload& workload = scenario_.workload;
  // By graph: the first operation of each exchange, and how many there are.
  std::vector<std::map<ExchangeKey, std::pair<const Op*, double>>> exchanges(workload.graphs.size());
  for (size_t graph = 0; graph < exchanges.size(); ++graph) {
    for (const Op& op : workload.graphs[graph].ops()) {
      if (op.is_exchange()) ++exchanges[graph].try_emplace(ExchangeKey(op), &op, 0).first->second.second;
    }
  }
  std::vector<double> bytes;
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    const RankBinding& binding = workload.ranks[rank];
    // Sizes that run alike are routed together.
    std::map<std::tuple<OpKind, uint32_t, nccl::Function, nccl::Algorithm>,
             std::pair<const nccl::Communicator*, double>>
        alike;
    for (const auto& [exchange, uses] : exchanges[binding.graph]) {
      const bool sends = exchange.kind == OpKind::kSend;
      const GroupId group = sends ? kWorldGroup : binding.groups[exchange.role];
      const std::vector<Rank>& members = workload.groups[group].members;
      if (!sends && (members.size() < 2 || members[0] != rank)) continue;
      ASSIGN_OR_RETURN(const NcclPlan plan, sends ? PlanSend(*uses.first, rank) : PlanCollective(*uses.first, group));
      auto& [communicator, wire_bytes] =
          alike[{exchange.kind, exchange.role, plan.function, plan.timing.choice.algorithm}];
      communicator = plan.communicator;
      wire_bytes += plan.timing.wire_bytes * uses.second;
    }
    for (const auto& [key, sum] : alike)
      meter_.AddBytes(*sum.first, std::get<2>(key), std::get<3>(key), sum.second, bytes);
  }
  return bytes;
}

// Groups of one size that all their members have in the same role cannot overlap.
void NcclModel::PlaceGroups() const {
  const Workload& workload = scenario_.workload;
  groups_.resize(workload.groups.size());
  std::vector<bool> seen(workload.groups.size());
  std::map<std::tuple<size_t, size_t, uint32_t>, std::vector<GroupId>> alike;
  for (const RankBinding& binding : workload.ranks) {
    for (size_t role = 0; role < binding.groups.size(); ++role) {
      const GroupId group = binding.groups[role];
      if (seen[group]) continue;
      seen[group] = true;
      const std::vector<Rank>& members = workload.groups[group].members;
      const auto agrees = [&](Rank member) {
        const std::vector<GroupId>& groups = workload.ranks[member].groups;
        return role < groups.size() && groups[role] == group;
      };
      if (members.size() > 1 && std::ranges::all_of(members, agrees))
        alike[{role, members.size(), StageOf(scenario_, binding)}].push_back(group);
    }
  }
  for (const auto& [key, ids] : alike) {
    if (ids.size() == 1) continue;
    std::vector<nccl::Communicator> groups;
    for (const GroupId id : ids) groups.emplace_back(workload.groups[id].members, meter_.domain());
    const std::vector<Place> places = AddCohort(std::move(groups));
    for (size_t i = 0; i < ids.size(); ++i) groups_[ids[i]] = places[i];
  }
}

// Sends to one rank are not taken to come at once.
void NcclModel::PlaceSenders(uint32_t role) const {
  const Workload& workload = scenario_.workload;
  std::vector<bool> sends;
  sends.reserve(workload.graphs.size());
  for (const Graph& graph : workload.graphs) {
    sends.push_back(
        std::ranges::any_of(graph.ops(), [&](const Op& op) { return op.kind == OpKind::kSend && op.role == role; }));
  }
  absl::flat_hash_map<Rank, Place>& places = senders_[role];
  absl::flat_hash_set<Rank> receivers;
  std::map<uint32_t, std::vector<nccl::Communicator>> by_stage;
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    if (!sends[workload.ranks[rank].graph]) continue;
    const Rank peer = workload.ranks[rank].peers[role];
    nccl::Communicator pair(std::array{rank, peer}, meter_.domain());
    if (receivers.insert(peer).second) {
      by_stage[StageOf(scenario_, workload.ranks[rank])].push_back(std::move(pair));
    } else {
      places[rank] = AddCohort({std::move(pair)})[0];
    }
  }
  for (auto& [stage, pairs] : by_stage) {
    for (const Place& place : AddCohort(std::move(pairs))) places[place.cohort->group(place.index).root()] = place;
  }
}

std::vector<NcclModel::Place> NcclModel::AddCohort(std::vector<nccl::Communicator> groups) const {
  cohorts_.push_back(std::make_unique<nccl::Cohort>(std::move(groups), meter_, *scenario_.nccl));
  std::vector<Place> places;
  places.reserve(cohorts_.back()->size());
  for (uint32_t index = 0; index < cohorts_.back()->size(); ++index) places.push_back({cohorts_.back().get(), index});
  return places;
}

}  // namespace orrery::cluster
