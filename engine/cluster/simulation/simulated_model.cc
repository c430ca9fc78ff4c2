#include "engine/cluster/simulation/simulated_model.h"

#include <algorithm>

#include "base/status.h"

namespace orrery::cluster {
namespace {

// The graphs of a probe, by whether a rank takes part and whether it is sent to.
constexpr uint32_t kTakesPart = 1;
constexpr uint32_t kIsSentTo = 2;

Cost WithTime(Cost cost, Nanos time) {
  cost.time = time;
  cost.tail = std::min(cost.tail, time);
  return cost;
}

}  // namespace

absl::StatusOr<Cost> SimulatedModel::CollectiveCost(const Op& op, GroupId group, std::span<const Rank> members) const {
  ASSIGN_OR_RETURN(const Probe* const probe, ProbeOf(op));
  if (nccl_ == nullptr) return Cost{.time = probe->times[group]};
  ASSIGN_OR_RETURN(const Cost cost, nccl_->CollectiveCost(op, group, members));
  return WithTime(cost, probe->times[group]);
}

absl::StatusOr<Cost> SimulatedModel::SendCost(const Op& op, Rank from, Rank to) const {
  ASSIGN_OR_RETURN(const Probe* const probe, ProbeOf(op));
  if (nccl_ == nullptr) return Cost{.time = probe->times[from]};
  ASSIGN_OR_RETURN(const Cost cost, nccl_->SendCost(op, from, to));
  return WithTime(cost, probe->times[from]);
}

double SimulatedModel::EventsOfEveryRank() const {
  std::vector<double> by_graph;
  for (const Graph& graph : scenario_.workload.graphs) {
    double& events = by_graph.emplace_back(graph.ops().size());
    for (const Op& op : graph.ops()) {
      if (const auto probe = probes_.find(ExchangeKey(op)); probe != probes_.end())
        events += probe->second.events_per_rank;
    }
  }
  double events = 0;
  for (const RankBinding& binding : scenario_.workload.ranks) events += by_graph[binding.graph];
  return events;
}

Workload SimulatedModel::OnlyThis(const Op& op, uint32_t& ranks) const {
  Workload workload = scenario_.workload;
  workload.symmetric = false;
  std::vector<bool> has_it;
  has_it.reserve(workload.graphs.size());
  for (const Graph& graph : workload.graphs) {
    has_it.push_back(
        std::ranges::any_of(graph.ops(), [&](const Op& other) { return ExchangeKey(other) == ExchangeKey(op); }));
  }
  const bool sends = op.kind == OpKind::kSend;
  Op own = op;
  own.tag = 0;
  // The sender goes into a role of its own, after the others.
  const auto sender_role = static_cast<uint32_t>(workload.ranks[0].peers.size());
  const Op receive{.bytes = op.bytes, .role = sender_role, .kind = OpKind::kReceive};
  const std::string source = workload.graphs[0].source();
  workload.graphs.clear();
  for (const std::vector<Op>& ops : std::vector<std::vector<Op>>{{}, {own}, {receive}, {own, receive}}) {
    workload.graphs.push_back(*Graph::Create(source, ops, std::vector<std::string>(op.name + 1), {}));
  }
  for (RankBinding& binding : workload.ranks) binding.graph = has_it[binding.graph] ? kTakesPart : 0;
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    if ((workload.ranks[rank].graph & kTakesPart) == 0) continue;
    ++ranks;
    if (!sends) continue;
    RankBinding& peer = workload.ranks[workload.ranks[rank].peers[op.role]];
    peer.graph |= kIsSentTo;
    peer.peers.push_back(rank);
  }
  return workload;
}

absl::StatusOr<const SimulatedModel::Probe*> SimulatedModel::ProbeOf(const Op& op) const {
  if (const auto known = probes_.find(ExchangeKey(op)); known != probes_.end()) return &known->second;
  uint32_t ranks = 0;
  Scenario alone = scenario_;
  alone.workload = OnlyThis(op, ranks);
  SimulationOptions options = options_;
  options.traced_ranks.clear();
  for (Rank rank = 0; op.kind == OpKind::kSend && rank < alone.workload.world(); ++rank)
    options.traced_ranks.push_back(rank);
  ASSIGN_OR_RETURN(const Outcome outcome, RunSimulation(alone, options, warnings_));
  events_ += outcome.events;
  messages_ += outcome.messages;

  Probe probe{.events_per_rank = static_cast<double>(outcome.events) / ranks};
  probe.times.resize(op.kind == OpKind::kSend ? alone.workload.world() : alone.workload.groups.size());
  for (const CollectiveOutcome& collective : outcome.collectives) probe.times[collective.group] = collective.end;
  for (const OpSpan& span : outcome.spans) {
    if (span.op->kind == OpKind::kSend) probe.times[span.rank] = span.end;
  }
  return &(probes_[ExchangeKey(op)] = std::move(probe));
}

}  // namespace orrery::cluster
