#include "engine/training/pricing.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/memory/memory.h"
#include "base/status.h"
#include "engine/cluster/collective/nccl_model.h"
#include "engine/cluster/simulation/simulation.h"
#include "engine/training/graphs.h"

namespace orrery::training {
namespace {

namespace nccl = cluster::nccl;

class StagePricer {
 public:
  StagePricer(const Program& program, uint32_t stage, double compute_scale, CostOnStage cost_of)
      : layout_(program.layout), stage_(stage), compute_scale_(compute_scale), cost_of_(cost_of) {
    for (const std::vector<Slot>& chunk : program.chunks)
      repeats_ += static_cast<double>(chunk.size()) * layout_.micro_batches;
  }

  absl::Status Price(StageProgram& stage) {
    for (BlockWork& block : stage.blocks) {
      for (Sequence* sequence : {&block.forward, &block.backward, &block.inputs, &block.weights}) Price(*sequence);
    }
    for (auto& [kinds, pair] : stage.pairs) Price(pair);
    for (Bucket& bucket : stage.buckets) Price(bucket);
    for (Sequence* sequence : {&stage.before_send, &stage.after_receive}) Price(*sequence);
    for (const auto& [send, onward] :
         {std::pair(&stage.to_next, true), {&stage.to_previous, false}, {&stage.tied, stage_ > 0}}) {
      if (send->size > 0) Price(*send, SendOp(*send, onward));
    }
    repeats_ = 1;
    Price(stage.whole);
    Price(stage.optimizer);
    return status_;
  }

 private:
  void Price(Bucket& bucket) {
    for (Sequence* sequence : {&bucket.gather, &bucket.gather_toll, &bucket.reduce, &bucket.reduce_toll})
      Price(*sequence);
  }

  void Price(Sequence& sequence) {
    for (Piece& piece : sequence.pieces) {
      if (piece.is_collective()) {
        Price(piece, CollectiveOp(layout_, piece));
      } else if (piece.activity != Activity::kHost) {
        SetTime(piece, static_cast<double>(piece.duration) * compute_scale_);
        piece.toll = std::llround(
            std::min(static_cast<double>(piece.toll) * compute_scale_, static_cast<double>(piece.duration)));
      } else {
        SetTime(piece, static_cast<double>(piece.duration));
      }
    }
    if (status_.ok()) sequence.Retime();
  }

  void Price(Piece& piece, const cluster::Op& op) {
    const absl::StatusOr<cluster::Cost> cost = cost_of_(stage_, op);
    if (!cost.ok()) return status_.Update(cost.status());
    SetTime(piece, static_cast<double>(cost->time));
    piece.local_bytes = cost->local_bytes;
    piece.network_bytes = cost->network_bytes;
  }

  void SetTime(Piece& piece, double ns) {
    // About 9 years, which keeps every sum inside 64 bits.
    constexpr double kLongestStepNs = 0x1p58;
    total_ns_ += ns * repeats_;
    if (total_ns_ > kLongestStepNs)
      return status_.Update(OverLimit("the step could pass 9 years; check the sizes and rates"));
    piece.duration = std::llround(ns);
  }

  const Layout& layout_;
  uint32_t stage_;
  double compute_scale_;
  CostOnStage cost_of_;
  double repeats_ = 0;  // of a piece, at most
  double total_ns_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Program> Priced(Program program, double compute_scale, CostOnStage cost_of) {
  for (uint32_t stage = 0; stage < program.layout.pp; ++stage) {
    RETURN_IF_ERROR(StagePricer(program, stage, compute_scale, cost_of).Price(program.stages[stage]));
  }
  return program;
}

absl::StatusOr<std::unique_ptr<SizedCluster>> SizedCluster::Create(const Hardware& hardware, uint32_t world) {
  cluster::Scenario scenario{.nccl = NcclOf(hardware), .logical_dimensions = {world}};
  ASSIGN_OR_RETURN(scenario.fabric, FabricOf(ClusterOf(hardware, SegmentOf(hardware, world)), world));
  ASSIGN_OR_RETURN(scenario, WithTrunks(std::move(scenario)));
  return absl::WrapUnique(new SizedCluster(std::move(scenario)));
}

SizedCluster::SizedCluster(cluster::Scenario scenario)
    : scenario_(std::move(scenario)), router_(*scenario_.fabric), meter_(*scenario_.fabric, router_) {}

absl::StatusOr<Program> SizedCluster::Price(const Program& program) {
  return Priced(program, 1, [&](uint32_t stage, const cluster::Op& op) { return CostOf(program.layout, stage, op); });
}

absl::StatusOr<cluster::Cost> SizedCluster::CostOf(const Layout& layout, uint32_t stage, const cluster::Op& op) {
  ABSL_CHECK(layout.world() == scenario_.logical_dimensions[0] && stage < layout.pp);
  const bool sends = op.kind == cluster::OpKind::kSend;
  const GroupShape shape = sends ? GroupShape() : layout.ShapeOf(static_cast<Role>(op.role));
  const uint32_t ahead = op.role == kNextStage ? layout.stage_size() : layout.world() - layout.stage_size();
  const uint32_t ranks = cluster::TimesStagesApart(meter_.domain()) ? layout.stage_size() : layout.world();
  const uint32_t first_rank = stage * layout.stage_size();
  const Pattern pattern{first_rank / ranks * ranks, ranks, sends ? ahead : shape.stride, sends ? 0 : shape.size};
  const size_t first = (first_rank - pattern.first_rank) / shape.size;
  const size_t end = first + layout.stage_size() / shape.size;
  const nccl::Function function = sends ? nccl::Function::kSend : nccl::FunctionOf(op.collective);
  const Bytes size = SizeOf(op, shape.size);

  const std::scoped_lock lock(mutex_);
  auto& [cohort, costs] = GroupsOf(pattern);
  if (const auto known = costs.find({first, end, function, size}); known != costs.end()) return known->second;
  ASSIGN_OR_RETURN(const nccl::Timing timing, cohort.Slowest(first, end, function, size));
  return costs[{first, end, function, size}] = cluster::CostOf(timing, cohort.group(first));
}

SizedCluster::Groups& SizedCluster::GroupsOf(const Pattern& pattern) {
  if (const auto known = groups_.find(pattern); known != groups_.end()) return known->second;
  const auto [first_rank, ranks, stride, size] = pattern;
  const uint32_t world = scenario_.logical_dimensions[0];
  std::vector<nccl::Communicator> groups;
  std::vector<cluster::Rank> members(size > 0 ? size : 2);
  for (cluster::Rank rank = first_rank; rank < first_rank + ranks; ++rank) {
    if (size > 0 && GroupShape{stride, size}.FirstMember(rank) != rank) continue;
    for (uint32_t i = 0; i < members.size(); ++i) members[i] = (rank + i * stride) % world;
    groups.emplace_back(members, meter_.domain());
  }
  return groups_.try_emplace(pattern, nccl::Cohort(std::move(groups), meter_, *scenario_.nccl)).first->second;
}

absl::StatusOr<Nanos> SizedCluster::Simulate(const Program& program, const std::stop_token& stop) const {
  cluster::Scenario scenario = scenario_;
  ASSIGN_OR_RETURN(scenario.workload, WorkloadOf(program));
  Warnings ignored;
  ASSIGN_OR_RETURN(const cluster::Outcome outcome, RunSimulation(scenario, {.stop = stop}, ignored));
  return outcome.critical_path.end();
}

}  // namespace orrery::training
