#include "engine/cluster/simulation/simulation.h"

#include "base/status.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/cluster/simulation/event_loop.h"
#include "engine/cluster/simulation/folding.h"
#include "engine/cluster/simulation/limits.h"
#include "engine/cluster/simulation/simulated_model.h"
#include "engine/core/statistics.h"

namespace orrery::cluster {
namespace {

// About two seconds.
constexpr double kAffordableEvents = 5e6;

// A folded run knows what each exchange takes alone, and how exchanges share a GPU's ports. That is all that a model
// knows too. Simulated messages do more to each other, which is little unless they collide under ECMP, queue as
// packets, or run as chunks by dimension.
bool MessagesMeetOnlyAtPorts(const Scenario& scenario) {
  return scenario.nccl && scenario.backend == Backend::kFlow && !HasEqualPaths(*scenario.fabric);
}

// As in one collective, or in plain data parallelism.
bool AllRanksDoTheSame(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  return workload.graphs.size() == 1 && workload.groups.size() == 1 && workload.ranks[0].peers.empty() &&
         scenario.remote_memory.sharing == RemoteMemory::Sharing::kAbsent;
}

absl::StatusOr<Outcome> RunSymmetric(const Scenario& scenario, const Interconnect& interconnect,
                                     const SimulationOptions& options, Warnings& warnings) {
  const SimulatedModel simulated(scenario, interconnect.nccl.get(), options, warnings);
  ASSIGN_OR_RETURN(const Folding folding,
                   Folding::Of(scenario, interconnect.model != nullptr ? *interconnect.model : simulated));

  Outcome outcome;
  if (scenario.shortcuts && (interconnect.model != nullptr || simulated.EventsOfEveryRank() > kAffordableEvents)) {
    if (interconnect.model == nullptr && !MessagesMeetOnlyAtPorts(scenario)) {
      warnings.Add(
          "this step is too large to simulate every rank by default, so each kind of exchange was simulated alone; "
          "where they meet in the network it may be longer, which `no_shortcuts` shows");
    }
    ASSIGN_OR_RETURN(outcome, folding.Run(options, warnings));
  } else {
    ASSIGN_OR_RETURN(outcome, RunEveryRank(scenario, interconnect, options, warnings));
  }
  outcome.costs = folding.SlowestCosts();
  outcome.events += simulated.events();
  outcome.messages += simulated.messages();
  return outcome;
}

}  // namespace

absl::Status CheckRun(const Scenario& scenario, uint64_t max_events) {
  ASSIGN_OR_RETURN(const Interconnect interconnect, Interconnect::Of(scenario));
  // Folding decides what a symmetric workload needs.
  return scenario.workload.symmetric ? absl::OkStatus() : CheckLimits(scenario, interconnect, max_events);
}

bool DependsOnDraw(const Scenario& scenario) {
  if (scenario.measured) return false;
  if (scenario.fabric && HasEqualPaths(*scenario.fabric)) return true;
  if (!scenario.nccl) return scenario.backend != Backend::kAnalytical;
  const Transport& transport = scenario.transport;
  return scenario.backend == Backend::kPacket &&
         (transport.rate_control != RateControl::kNone || transport.LosesPackets(*scenario.fabric));
}

double StepNanos(const Scenario& scenario, const Outcome& outcome) {
  const std::vector<Nanos>& ends = outcome.step_ends;
  if (ends.empty()) return static_cast<double>(outcome.critical_path.end()) / scenario.steps;
  if (ends.size() == 1) return static_cast<double>(ends[0] - outcome.first_step_start.value_or(0));
  std::vector<double> periods;
  for (size_t i = 1; i < ends.size(); ++i) periods.push_back(static_cast<double>(ends[i] - ends[i - 1]));
  return Median(std::move(periods));
}

absl::StatusOr<Outcome> RunSimulation(const Scenario& scenario, const SimulationOptions& options, Warnings& warnings) {
  ASSIGN_OR_RETURN(const Interconnect interconnect, Interconnect::Of(scenario));
  const bool is_symmetric =
      scenario.workload.symmetric || (interconnect.is_closed_form() && AllRanksDoTheSame(scenario));
  ASSIGN_OR_RETURN(Outcome outcome, is_symmetric ? RunSymmetric(scenario, interconnect, options, warnings)
                                                 : RunEveryRank(scenario, interconnect, options, warnings));
  if (!interconnect.is_closed_form()) return outcome;
  ASSIGN_OR_RETURN(const std::vector<double> bytes, interconnect.nccl->BytesByLink());
  outcome.links = interconnect.UsedLinks(bytes, kBusiestLinks);
  return outcome;
}

}  // namespace orrery::cluster
