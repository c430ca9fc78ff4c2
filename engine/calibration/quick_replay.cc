#include "engine/calibration/quick_replay.h"

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/status.h"
#include "engine/cluster/simulation/simulation.h"

namespace orrery::calibration {
namespace {

absl::StatusOr<cluster::Graph> Retimed(const cluster::Workload& workload, const cluster::RankBinding& binding,
                                       const Timing& time) {
  const cluster::Graph& graph = workload.graphs[binding.graph];
  std::vector<cluster::Op> ops(graph.ops().begin(), graph.ops().end());
  std::map<cluster::ExchangeKey, cluster::Traffic> known;
  for (cluster::Op& op : ops) {
    if (op.kind != cluster::OpKind::kCollective) continue;
    const auto [entry, added] = known.try_emplace(cluster::ExchangeKey(op));
    if (added) entry->second = TrafficOf(op, workload.groups[binding.groups[op.role]]);
    op.duration = time(op, entry->second);
  }
  return cluster::Graph::Create(graph.source(), std::move(ops), graph.names(), graph.dependencies());
}

}  // namespace

absl::StatusOr<SimulatedSteps> QuickReplay(const cluster::Workload& workload, const Timing& time, double compute_scale,
                                           const JobContext& context) {
  cluster::Scenario scenario{.compute_scale = compute_scale, .measured = std::make_shared<cluster::RecordedModel>()};
  cluster::Workload& few = scenario.workload;
  few.groups.emplace_back();
  std::vector<bool> seen(workload.graphs.size());
  std::map<cluster::GroupId, cluster::GroupId> renumbered;
  for (const cluster::RankBinding& binding : workload.ranks) {
    if (seen[binding.graph]) continue;
    seen[binding.graph] = true;
    const cluster::Rank rank = few.world();
    ASSIGN_OR_RETURN(cluster::Graph graph, Retimed(workload, binding, time));
    few.graphs.push_back(std::move(graph));
    few.ranks.push_back({.graph = rank});
    for (const cluster::GroupId group : binding.groups) {
      const auto [entry, added] = renumbered.try_emplace(group, few.groups.size());
      if (added) few.groups.push_back({workload.groups[group].name});
      few.groups[entry->second].members.push_back(rank);
      few.ranks.back().groups.push_back(entry->second);
    }
  }
  few.groups[cluster::kWorldGroup] = cluster::WorldGroup(few.world());
  scenario.logical_dimensions = {few.world()};
  Warnings ignored;
  ASSIGN_OR_RETURN(cluster::Outcome outcome, RunSimulation(scenario, {.stop = context.stop}, ignored));
  return SimulatedSteps{StepNanos(scenario, outcome), outcome.first_step_start.value_or(0),
                        std::move(outcome.step_ends)};
}

}  // namespace orrery::calibration
