#include "engine/spot/simulated_steps.h"

#include <memory>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "engine/core/discarded_artifacts.h"
#include "engine/core/parallel.h"
#include "engine/simulate/simulate.h"
#include "engine/spot/profile.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::spot {
namespace {

constexpr int kMostSizes = 1024;
constexpr int64_t kMostRanks = 1 << 24;

absl::StatusOr<v1::SimulateResult> SimulateWorld(v1::SimulateRequest request, int world, const JobContext& context) {
  request.set_virtual_world(world);
  request.clear_what_if();
  if (!request.has_collective() && request.scaling().empty()) request.set_scaling("strong");
  if (request.fabric().has_spec()) {
    request.mutable_fabric()->set_spec(
        absl::StrReplaceAll(request.fabric().spec(), {{"{world}", absl::StrCat(world)}}));
  }
  DiscardedArtifacts artifacts;
  return At(absl::StrCat("simulating a step on ", world, " ranks"),
            simulate::Simulate(request, artifacts.Within(context)));
}

}  // namespace

absl::StatusOr<std::vector<SimulatedStep>> SimulateSteps(const v1::SpotStepSimulation& simulation,
                                                         const ModelNeeds& needs, const JobContext& context,
                                                         v1::SpotProfile& profile, Warnings& warnings) {
  const v1::SimulateRequest& request = simulation.simulation();
  if (request.virtual_world() > 0 || request.collective().world() > 0 || request.dry_run() || request.has_timeline()) {
    return BadInput("--virtual-world, --world, --dry-run and --timeline do not apply to a simulated step time");
  }
  if (request.has_model()) {
    return BadInput(
        "--simulate-step takes a --workload or a --collective; a generated model cannot follow the cluster's size");
  }
  if (request.what_if()) warnings.Add("--what-if has no effect on a simulated step time");
  if (profile.stages() < 1 || profile.stages() > kMostInstances)
    return BadInput("the profile needs stages, from 1 to ", kMostInstances);
  const int most = MostPipelines(needs, static_cast<int>(profile.stages()));
  const int64_t on_demand = profile.on_demand_instances() / profile.stages();
  const int64_t ranks_per_pipeline = int64_t{std::max(1U, simulation.ranks_per_instance())} * profile.stages();
  if (most > kMostSizes || std::max<int64_t>(most, on_demand) > kMostRanks / ranks_per_pipeline) {
    return OverLimit("step times are simulated for at most ", kMostSizes, " sizes and ", kMostRanks, " ranks");
  }
  std::vector<SimulatedStep> steps(most + (on_demand > most));
  std::vector<std::vector<std::string>> notes(steps.size());
  RETURN_IF_ERROR(ParallelFor(context, "simulating steps", std::ssize(steps), [&](int64_t i) -> absl::Status {
    steps[i].pipelines = static_cast<int>(i < most ? i + 1 : on_demand);
    steps[i].world = static_cast<int>(steps[i].pipelines * ranks_per_pipeline);
    ASSIGN_OR_RETURN(const v1::SimulateResult result, SimulateWorld(request, steps[i].world, context));
    steps[i].step_ms = result.step_ms();
    notes[i].assign(result.warnings().begin(), result.warnings().end());
    return absl::OkStatus();
  }));
  // The other sizes would repeat these with other numbers.
  for (const std::string& note : notes.back())
    warnings.Add("simulating a step on ", steps.back().world, " ranks: ", note);

  v1::SpotProfile simulated;
  for (const SimulatedStep& step : steps) {
    v1::TimingEntry& entry = *simulated.mutable_step_ms()->mutable_table()->add_entries();
    entry.set_pipelines(step.pipelines);
    entry.set_value(step.step_ms);
  }
  Overlay(simulated, profile);
  return steps;
}

}  // namespace orrery::spot
