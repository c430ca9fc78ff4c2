#include "engine/spot/generated_job.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "base/text.h"
#include "engine/spot/build_model.h"
#include "engine/training/memory.h"
#include "engine/training/whole_run.h"

namespace orrery::spot {
namespace {

// The batch that gives each of `replicas` as many micro-batches as the fullest one has, in whole rounds of a pipeline.
uint32_t PaddedBatch(uint32_t global_batch, const training::Layout& layout, uint64_t replicas) {
  const bool dual = layout.schedule == training::PipelineSchedule::kDualPipe;
  const uint64_t round = layout.micro_batch * replicas * (layout.interleave > 1 && !dual ? layout.pp : 1);
  const uint64_t rounds = std::max<uint64_t>((global_batch + round - 1) / round, dual ? 2 * layout.pp : 1);
  return static_cast<uint32_t>(std::min<uint64_t>(rounds * round, UINT32_MAX));
}

}  // namespace

absl::StatusOr<GeneratedJob> GeneratedJob::Create(const v1::SpotStepSimulation& simulation, FileSource& files,
                                                  Warnings& warnings) {
  GeneratedJob job;
  job.request_ = simulation.simulation();
  const v1::TrainingWorkload& given = simulation.simulation().model();
  const v1::TrainingRun& run = given.run();
  if (run.has_gpu_mtbf_ns())
    return BadInput("`gpu_mtbf_ns` does not apply on spot, where the market takes the instances");
  if (given.layout().global_batch() == 0)
    return BadInput("a generated model needs `global_batch`, which stays the same as instances come and go");
  ASSIGN_OR_RETURN(job.hardware_, training::HardwareOf(job.request_, files, warnings));
  ASSIGN_OR_RETURN(const training::Setup setup,
                   ReadSetup(given, job.hardware_, training::RunsCalibrationOf(job.request_), files, warnings));
  const uint32_t instance_gpus =
      simulation.ranks_per_instance() > 0 ? simulation.ranks_per_instance() : job.hardware_.host_gpus;
  job.global_batch_ = given.layout().global_batch();

  // Without a size, the layout is checked on as many replicas as its experts could need.
  v1::Layout largest = given.layout();
  const bool sized = largest.world() > 0 || largest.dp() > 0;
  if (!sized) {
    largest.set_dp(std::max(largest.ep(), 1U) * std::max(largest.etp(), 1U));
    largest.clear_global_batch();
  }
  ASSIGN_OR_RETURN(const training::Layout whole, ResolveLayout(largest, setup.model, setup.framework));
  v1::Layout fixed = given.layout();
  fixed.clear_world();
  fixed.set_etp(whole.etp);
  const int64_t replica = int64_t{whole.tp} * whole.cp * whole.pp;
  const int64_t unit = std::lcm(std::lcm(replica, int64_t{whole.ep} * whole.etp * whole.pp), int64_t{instance_gpus});
  // Only what ZeRO divides shrinks with more replicas.
  const int64_t most = std::max(whole.zero > 0 ? replica * (job.global_batch_ / whole.micro_batch) : 0, unit);
  for (int64_t gpus = unit;; gpus += unit) {
    fixed.set_dp(static_cast<uint32_t>(std::min<int64_t>(gpus / replica, UINT32_MAX)));
    fixed.set_global_batch(PaddedBatch(job.global_batch_, whole, fixed.dp()));
    ASSIGN_OR_RETURN(job.layout_, ResolveLayout(fixed, setup.model, setup.framework));
    const training::Recipe recipe = setup.With(job.layout_);
    ASSIGN_OR_RETURN(const training::Blocks blocks, MakeBlocks(recipe));
    job.checkpoint_bytes_ = CheckpointBytes(recipe, blocks);
    const double needed = PeakOf(MemoryOf(recipe, blocks));
    if (needed <= UsableMemory(recipe)) break;
    if (gpus + unit <= std::min<int64_t>(most, kMostInstances)) continue;
    return BadInput("the model does not fit on any number of replicas: a GPU needs ", FormatBytes(needed), " and has ",
                    FormatBytes(UsableMemory(recipe)), "; `orrery plan` finds layouts that fit");
  }
  *job.request_.mutable_model()->mutable_layout() = fixed;
  job.request_.mutable_model()->clear_run();

  v1::SpotProfile& profile = job.profile_;
  profile.set_name(given.has_config() ? "model" : setup.model.name);
  profile.set_samples_per_step(job.global_batch_);
  profile.set_stages(job.layout_.world() / instance_gpus);
  profile.set_startup_ms(kUsualStartupMs);
  profile.mutable_global_prepare_ms()->set_constant(
      (run.has_restart_ns() ? run.restart_ns() : training::kUsualRestartNs) / kMillisecond);
  if (run.has_checkpoint_ns()) profile.mutable_checkpoint_save_ms()->set_constant(run.checkpoint_ns() / kMillisecond);
  if (run.has_restart_ns()) profile.mutable_checkpoint_load_ms()->set_constant(0);
  if (run.has_price()) profile.set_on_demand_price_per_hour(run.price() * instance_gpus);
  if (simulation.has_spot_price()) profile.set_spot_price_per_hour(simulation.spot_price() * instance_gpus);
  if (run.has_tokens()) profile.set_steps_to_finish(training::StepsOf(run, setup.model, job.global_batch_));
  if (sized) {
    profile.set_capacity((whole.world() + instance_gpus - 1) / instance_gpus);
    profile.set_on_demand_instances(profile.capacity());
    if (whole.world() % instance_gpus != 0) {
      warnings.Add("an instance has ", Counted(instance_gpus, "GPU"), ", so the job rents ",
                   profile.capacity() * instance_gpus, " and not ", whole.world());
    }
  }
  return job;
}

v1::SimulateRequest GeneratedJob::StepOn(int pipelines) const {
  v1::SimulateRequest request = request_;
  v1::Layout& layout = *request.mutable_model()->mutable_layout();
  layout.set_dp(layout_.dp * pipelines);
  layout.set_global_batch(PaddedBatch(global_batch_, layout_, layout.dp()));
  return request;
}

double GeneratedJob::CheckpointMs(int pipelines) const {
  return training::StorageNs(hardware_, checkpoint_bytes_, layout_.world() * pipelines) / kMillisecond;
}

}  // namespace orrery::spot
