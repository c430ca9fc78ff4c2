#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "engine/cluster/workload/workload.h"
#include "engine/core/discarded_artifacts.h"
#include "engine/core/parallel.h"
#include "engine/document/scalars.h"
#include "engine/planning/planning.h"
#include "engine/planning/search.h"
#include "engine/simulate/simulate.h"

namespace orrery::planning {
namespace {

constexpr uint32_t kUsualTop = 10;
constexpr uint32_t kLargestTop = 1000;
constexpr int kMostClusters = 32;
constexpr double kUsualMemoryMargin = 0.05;
constexpr int64_t kUsualBatchTokens = 1 << 22;

// Near the usual number of tokens, and a power of two times whatever else the GPUs and the micro-batch need, so that
// it rules out as few layouts as it can.
uint32_t UsualBatch(const v1::Layout& fixed, const training::Model& model) {
  const uint64_t round = uint64_t{fixed.world()} * std::max(fixed.micro_batch(), 1U);
  const auto odd = static_cast<double>(round >> std::countr_zero(round));
  const double doublings = std::round(std::log2(kUsualBatchTokens / static_cast<double>(model.sequence) / odd));
  return static_cast<uint32_t>(std::min<double>(odd * std::exp2(std::max(doublings, 0.0)), UINT32_MAX));
}

absl::Status Confirm(v1::SimulateRequest run, int count, const JobContext& context, v1::PlanResult& plan,
                     Warnings& warnings) {
  constexpr double kAgreement = 0.1;
  run.set_backend("flow");
  RETURN_IF_ERROR(ParallelFor(context, "confirming", count, [&](int64_t i) -> absl::Status {
    v1::PlannedLayout& planned = *plan.mutable_layouts(static_cast<int>(i));
    v1::SimulateRequest own = run;
    *own.mutable_model()->mutable_layout() = planned.training().layout();
    DiscardedArtifacts artifacts;
    ASSIGN_OR_RETURN(const v1::SimulateResult flow,
                     At(planned.options(), simulate::Simulate(own, artifacts.Within(context))));
    planned.set_flow_step_ms(flow.step_ms());
    return absl::OkStatus();
  }));
  for (const v1::PlannedLayout& planned : plan.layouts()) {
    if (planned.flow_step_ms() <= (1 + kAgreement) * planned.step_ms()) continue;
    warnings.Add(absl::StrFormat("on the flow network, %s is %.0f%% slower", planned.options(),
                                 100 * (planned.flow_step_ms() / planned.step_ms() - 1)));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::PlanResult> PlanOn(v1::SimulateRequest run, const training::Setup& setup,
                                      const v1::PlanRequest& request, const JobContext& context, Warnings& warnings) {
  v1::Layout& fixed = *run.mutable_model()->mutable_layout();
  if (fixed.global_batch() == 0) {
    fixed.set_global_batch(UsualBatch(fixed, setup.model));
    warnings.Add(absl::StrFormat("no `global_batch` is given, so it is %d, for %.1f million tokens",
                                 fixed.global_batch(),
                                 fixed.global_batch() * static_cast<double>(setup.model.sequence) / 1e6));
  }
  const SearchOptions options{
      .top = static_cast<int>(std::max(request.top() > 0 ? request.top() : kUsualTop, request.confirm())),
      .memory_margin = request.has_memory_margin() ? request.memory_margin() : kUsualMemoryMargin};
  ASSIGN_OR_RETURN(v1::PlanResult plan, Search(run, setup, options, context, warnings));
  RETURN_IF_ERROR(
      Confirm(run, std::min(static_cast<int>(request.confirm()), plan.layouts_size()), context, plan, warnings));
  return plan;
}

absl::Status CheckPlan(const v1::PlanRequest& request) {
  const uint32_t world = request.run().model().layout().world();
  if (world == 0) return BadInput("say how many GPUs there are, such as `layout.world` 1024");
  if (world > cluster::kLargestWorld) return OverLimit("`layout.world` may be at most ", cluster::kLargestWorld);
  if (std::max(request.top(), request.confirm()) > kLargestTop)
    return OverLimit("`top` and `confirm` may be at most ", kLargestTop);
  if (request.clusters_size() > kMostClusters) return OverLimit("a plan compares at most ", kMostClusters, " clusters");
  if (!request.clusters().empty() && request.run().has_cluster())
    return BadInput("give the clusters in one place: either `clusters` or that of `run`");
  return At("`memory_margin`", CheckRange(request.memory_margin(), 0, 0.9).status());
}

std::vector<v1::SimulateRequest> RunsOf(const v1::PlanRequest& request) {
  std::vector<v1::SimulateRequest> runs(std::max(request.clusters_size(), 1), request.run());
  for (int i = 0; i < request.clusters_size(); ++i) {
    const v1::PlanCluster& one = request.clusters(i);
    *runs[i].mutable_cluster() = one.cluster();
    if (one.has_price()) runs[i].mutable_model()->mutable_run()->set_price(one.price());
  }
  return runs;
}

}  // namespace

absl::StatusOr<v1::PlanResult> Plan(const v1::PlanRequest& request, const JobContext& context) {
  if (request.run().has_model()) RETURN_IF_ERROR(CheckPlan(request));
  const std::vector<v1::SimulateRequest> runs = RunsOf(request);
  Warnings warnings;
  std::vector<training::Setup> setups;
  for (const v1::SimulateRequest& run : runs) {
    ASSIGN_OR_RETURN(training::Setup setup, training::ReadSetup(run, context.files, warnings));
    const auto same_name = [&](const training::Setup& other) { return other.hardware.name == setup.hardware.name; };
    if (std::ranges::any_of(setups, same_name))
      return BadInput("two clusters have the name ", setup.hardware.name, "; change the name in the file of one");
    setups.push_back(std::move(setup));
  }

  v1::PlanResult all;
  absl::Status first_fault;
  for (size_t i = 0; i < runs.size(); ++i) {
    const absl::StatusOr<v1::PlanResult> plan = PlanOn(runs[i], setups[i], request, context, warnings);
    // One cluster that is too small is part of the answer.
    if (absl::IsInvalidArgument(plan.status()) && runs.size() > 1) {
      first_fault.Update(At(setups[i].hardware.name, plan.status()));
      warnings.Add(setups[i].hardware.name, " is left out: ", plan.status().message());
      continue;
    }
    RETURN_IF_ERROR(plan.status());
    if (all.layouts().empty() || plan->layouts(0).step_ms() < all.layouts(0).step_ms())
      *all.mutable_explanation() = plan->explanation();
    all.mutable_layouts()->MergeFrom(plan->layouts());
    std::stable_sort(all.mutable_layouts()->pointer_begin(), all.mutable_layouts()->pointer_end(),
                     [](const auto* a, const auto* b) { return a->step_ms() < b->step_ms(); });
    all.set_searched(all.searched() + plan->searched());
    all.set_fitting(all.fitting() + plan->fitting());
  }
  if (all.layouts().empty()) return first_fault;
  warnings.CopyTo(all);
  return all;
}

}  // namespace orrery::planning
