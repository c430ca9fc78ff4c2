#include "engine/spot/simulated_steps.h"

#include <memory>

#include "absl/functional/function_ref.h"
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

using RequestFor = absl::FunctionRef<v1::SimulateRequest(const SimulatedStep&)>;

v1::TimingModel TableOf(const std::vector<SimulatedStep>& steps, auto value_of) {
  v1::TimingModel model;
  for (const SimulatedStep& step : steps) {
    v1::TimingEntry& entry = *model.mutable_table()->add_entries();
    entry.set_pipelines(step.pipelines);
    entry.set_value(value_of(step));
  }
  return model;
}

absl::StatusOr<v1::SimulateResult> SimulateWorld(v1::SimulateRequest request, int world, const JobContext& context) {
  request.clear_what_if();
  request.clear_seeds();
  if (request.fabric().has_spec()) {
    request.mutable_fabric()->set_spec(
        absl::StrReplaceAll(request.fabric().spec(), {{"{world}", absl::StrCat(world)}}));
  }
  DiscardedArtifacts artifacts;
  return At(absl::StrCat("simulating a step on ", world, " ranks"),
            simulate::Simulate(request, artifacts.Within(context)));
}

absl::StatusOr<std::vector<SimulatedStep>> SimulateSizes(RequestFor request_for, int64_t ranks_per_pipeline,
                                                         const ModelNeeds& needs, const JobContext& context,
                                                         v1::SpotProfile& profile, Warnings& warnings) {
  if (profile.stages() < 1 || profile.stages() > kMostInstances)
    return BadInput("the profile needs stages, from 1 to ", kMostInstances);
  const int most = MostPipelines(needs, static_cast<int>(profile.stages()));
  const int64_t on_demand = profile.on_demand_instances() / profile.stages();
  if (most > kMostSizes || std::max<int64_t>(most, on_demand) > kMostRanks / ranks_per_pipeline) {
    return OverLimit("step times are simulated for at most ", kMostSizes, " sizes and ", kMostRanks, " ranks");
  }
  std::vector<SimulatedStep> steps(most + (on_demand > most));
  std::vector<std::vector<std::string>> notes(steps.size());
  RETURN_IF_ERROR(ParallelFor(context, "simulating steps", std::ssize(steps), [&](int64_t i) -> absl::Status {
    steps[i].pipelines = static_cast<int>(i < most ? i + 1 : on_demand);
    steps[i].world = static_cast<int>(steps[i].pipelines * ranks_per_pipeline);
    ASSIGN_OR_RETURN(const v1::SimulateResult result, SimulateWorld(request_for(steps[i]), steps[i].world, context));
    steps[i].step_ms = result.step_ms();
    notes[i].assign(result.warnings().begin(), result.warnings().end());
    return absl::OkStatus();
  }));
  // The other sizes would repeat these with other numbers.
  for (const std::string& note : notes.back())
    warnings.Add("simulating a step on ", steps.back().world, " ranks: ", note);

  v1::SpotProfile simulated;
  *simulated.mutable_step_ms() = TableOf(steps, [](const SimulatedStep& step) { return step.step_ms; });
  Overlay(simulated, profile);
  return steps;
}

absl::Status CheckStepRequest(const v1::SimulateRequest& request, Warnings& warnings) {
  if (request.what_if()) warnings.Add("`what_if` has no effect on a simulated step time");
  if (request.seeds() > 0) warnings.Add("`seeds` has no effect on a simulated step time");
  if (request.virtual_world() == 0 && request.collective().world() == 0 && !request.dry_run() &&
      !request.has_timeline())
    return absl::OkStatus();
  return BadInput("`virtual_world`, `world`, `dry_run` and `timeline` do not apply to a simulated step time");
}

}  // namespace

absl::StatusOr<std::vector<SimulatedStep>> SimulateSteps(const v1::SpotStepSimulation& simulation,
                                                         const ModelNeeds& needs, const JobContext& context,
                                                         v1::SpotProfile& profile, Warnings& warnings) {
  RETURN_IF_ERROR(CheckStepRequest(simulation.simulation(), warnings));
  const auto expanded = [&](const SimulatedStep& step) {
    v1::SimulateRequest request = simulation.simulation();
    request.set_virtual_world(step.world);
    if (!request.has_collective() && request.scaling().empty()) request.set_scaling("strong");
    return request;
  };
  const int64_t ranks =
      int64_t{std::max(1U, simulation.ranks_per_instance())} * std::min<uint32_t>(profile.stages(), kMostInstances);
  return SimulateSizes(expanded, ranks, needs, context, profile, warnings);
}

absl::StatusOr<std::vector<SimulatedStep>> SimulateSteps(const GeneratedJob& job, const ModelNeeds& needs,
                                                         const JobContext& context, v1::SpotProfile& profile,
                                                         Warnings& warnings) {
  RETURN_IF_ERROR(CheckStepRequest(job.StepOn(1), warnings));
  ASSIGN_OR_RETURN(std::vector<SimulatedStep> steps,
                   SimulateSizes([&](const SimulatedStep& step) { return job.StepOn(step.pipelines); },
                                 job.pipeline_gpus(), needs, context, profile, warnings));
  const v1::TimingModel storage =
      TableOf(steps, [&](const SimulatedStep& step) { return job.CheckpointMs(step.pipelines); });
  if (!profile.has_checkpoint_save_ms()) *profile.mutable_checkpoint_save_ms() = storage;
  if (!profile.has_checkpoint_load_ms()) *profile.mutable_checkpoint_load_ms() = storage;
  return steps;
}

}  // namespace orrery::spot
