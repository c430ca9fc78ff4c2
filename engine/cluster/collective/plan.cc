#include "engine/cluster/collective/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/status.h"

namespace orrery::cluster {
namespace {

constexpr Bytes kLargestGatheredBytes = Bytes{1} << 53;
constexpr Nanos kFlatSubgroupEndpointDelay = 10;

enum Turn : uint8_t { kAnyQueue, kLowerQueue, kUpperQueue, kTree };

// What one chunk does along one axis.
struct Stage {
  CollectiveKind kind;
  GroupAxis axis;
  Turn queues = kAnyQueue;
};

Bytes CeilDivide(Bytes a, Bytes b) { return (a + b - 1) / b; }

std::vector<Stage> Stages(CollectiveKind kind, std::vector<GroupAxis> axes, bool local_bandwidth_aware) {
  std::vector<Stage> stages;
  if (kind == CollectiveKind::kAllReduce && local_bandwidth_aware && !axes.empty()) {
    const size_t last = axes.size() - 1;
    for (size_t i = 0; i < last; ++i) stages.push_back({CollectiveKind::kReduceScatter, axes[i], kLowerQueue});
    stages.push_back({CollectiveKind::kAllReduce, axes[last], kLowerQueue});
    for (size_t i = last; i-- > 0;) stages.push_back({CollectiveKind::kAllGather, axes[i], kUpperQueue});
    return stages;
  }
  // Nobody finishes an all-gather before everybody has begun it.
  if (kind == CollectiveKind::kBarrier) kind = CollectiveKind::kAllGather;
  // Data that spreads out crosses the outer dimensions first, while there is least of it.
  if (kind == CollectiveKind::kAllGather || kind == CollectiveKind::kBroadcast || kind == CollectiveKind::kScatter) {
    std::ranges::reverse(axes);
  }
  for (const GroupAxis& axis : axes) stages.push_back({kind, axis});
  return stages;
}

Bytes BytesAfter(const Stage& stage, Bytes bytes) {
  if (Gathers(stage.kind)) return bytes * stage.axis.size;
  const bool scatters = stage.kind == CollectiveKind::kReduceScatter || stage.kind == CollectiveKind::kScatter;
  return scatters ? bytes / stage.axis.size : bytes;
}

std::unique_ptr<Algorithm> MakeAlgorithm(AlgorithmKind kind, const PhaseShape& shape) {
  switch (kind) {
    case AlgorithmKind::kRing:
      return MakeRing(shape);
    case AlgorithmKind::kDirect:
      return MakeDirect(shape);
    case AlgorithmKind::kHalvingDoubling:
      return MakeHalvingDoubling(shape);
    case AlgorithmKind::kDoubleBinaryTree:
      return MakeDoubleBinaryTree(shape);
  }
  return nullptr;
}

// A message left over from one collective would be taken for the next one's.
absl::Status CheckMessagesPair(const CustomAlgorithm& custom) {
  std::map<std::tuple<Rank, Rank, int32_t, Bytes>, int64_t> surplus;
  for (Rank rank = 0; rank < custom.steps.world(); ++rank) {
    const RankBinding& binding = custom.steps.ranks[rank];
    for (const Op& op : custom.steps.graphs[binding.graph].ops()) {
      if (op.kind == OpKind::kSend) ++surplus[{rank, binding.peers[op.role], op.tag, op.bytes}];
      if (op.kind == OpKind::kReceive) --surplus[{binding.peers[op.role], rank, op.tag, op.bytes}];
    }
  }
  for (const auto& [message, count] : surplus) {
    if (count == 0) continue;
    const auto [from, to, tag, bytes] = message;
    return BadInput("the custom algorithm ", custom.prefix,
                    count > 0 ? " has no receive for a send" : " has no send for a receive", " of ", bytes,
                    " bytes with tag ", tag, " from its rank ", from, " to its rank ", to);
  }
  return absl::OkStatus();
}

}  // namespace

class Planner::Builder {
 public:
  Builder(const Scenario& scenario, const Op& op, Plan& plan, std::vector<Turns>& turns)
      : scenario_(scenario),
        op_(op),
        listed_(scenario.system.policy(op.collective).algorithms),
        in_flat_subgroup_(scenario.conventions.flat_subgroups && plan.members.size() < scenario.workload.world()),
        plan_(plan),
        turns_(turns) {}

  void Build(bool spans_world) {
    const std::vector<GroupAxis> axes = Axes(spans_world);
    // A single phase over a flattened group is not split into the halves of localBWAware.
    const bool flattened = in_flat_subgroup_ || (!listed_.empty() && listed_.front().flat);
    const std::vector<Stage> stages =
        Stages(op_.collective, axes, scenario_.system.local_bandwidth_aware && !flattened);
    const auto [chunk_count, chunk_bytes] = Chunks();
    plan_.chunk_count = chunk_count;
    plan_.phases_per_chunk = static_cast<uint32_t>(stages.size());
    plan_.endpoint_delay = in_flat_subgroup_ ? kFlatSubgroupEndpointDelay : scenario_.system.endpoint_delay;
    for (uint32_t chunk = 0; chunk < chunk_count; ++chunk) {
      Bytes bytes = chunk_bytes;
      for (const Stage& stage : stages) {
        AddPhase(stage, bytes);
        bytes = BytesAfter(stage, bytes);
      }
    }
  }

 private:
  uint32_t member_count() const { return static_cast<uint32_t>(plan_.members.size()); }

  std::vector<GroupAxis> Axes(bool spans_world) const {
    if (member_count() == 1) return {};
    if (in_flat_subgroup_ || (!listed_.empty() && listed_.front().flat)) return {{0, 1, member_count()}};
    std::vector<GroupAxis> axes = SplitOverDimensions(plan_.members, scenario_.logical_dimensions);
    if (spans_world)
      std::erase_if(axes, [&](const GroupAxis& axis) { return (op_.dimensions >> axis.dimension & 1) == 0; });
    return axes;
  }

  std::pair<uint32_t, Bytes> Chunks() const {
    if (op_.collective == CollectiveKind::kBarrier) return {1, 1};
    const Bytes splits = scenario_.system.splits;
    const bool divided = !Gathers(op_.collective) && op_.collective != CollectiveKind::kBroadcast &&
                         op_.collective != CollectiveKind::kReduce;
    if (!scenario_.conventions.full_last_chunk) {
      // Whole blocks for every member, so that dividing a chunk loses no bytes.
      const Bytes unit = divided ? member_count() : 1;
      const Bytes units = CeilDivide(op_.bytes, unit);
      const Bytes count = std::clamp<Bytes>(units, 1, splits);
      return {count, CeilDivide(units, count) * unit};
    }
    const Bytes chunk = op_.bytes / splits;
    if (divided && chunk < scenario_.workload.world()) return {splits, scenario_.workload.world()};
    if (chunk == 0) return {1, op_.bytes};
    return {CeilDivide(op_.bytes, chunk), chunk};
  }

  AlgorithmChoice Choice(uint32_t dimension) const {
    if (listed_.empty()) {
      const CollectiveKind kind = op_.collective;
      const bool personal =
          kind == CollectiveKind::kAllToAll || kind == CollectiveKind::kGather || kind == CollectiveKind::kScatter;
      return {personal ? AlgorithmKind::kDirect : AlgorithmKind::kRing};
    }
    if (in_flat_subgroup_ && listed_.size() > 1) return {AlgorithmKind::kRing};
    return listed_[std::min<size_t>(dimension, listed_.size() - 1)];
  }

  uint32_t TakeTurn(uint32_t dimension, Turn turn, uint32_t choices) {
    uint8_t& next = turns_[dimension][turn];
    return std::exchange(next, (next + 1) % std::max(choices, 1U));
  }

  void AddPhase(const Stage& stage, Bytes bytes) {
    const uint32_t dimension = stage.axis.dimension;
    const uint32_t queues = scenario_.system.queues_per_dimension;
    const uint32_t half = queues / 2;
    const uint32_t queue = stage.queues == kUpperQueue
                               ? half + TakeTurn(dimension, kUpperQueue, queues - half)
                               : TakeTurn(dimension, stage.queues, stage.queues == kLowerQueue ? half : queues);
    const AlgorithmChoice choice = Choice(dimension);
    const PhaseShape shape{
        .kind = stage.kind,
        .members = stage.axis.size,
        .bytes = bytes,
        .descending = stage.queues == kUpperQueue || (queues > 1 && queue >= half),
        .second_tree = choice.kind == AlgorithmKind::kDoubleBinaryTree && TakeTurn(dimension, kTree, 2) == 1,
        .window = choice.window,
        .in_flat_subgroup = in_flat_subgroup_,
        .conventions = scenario_.conventions};
    const Algorithm& algorithm = AlgorithmFor(choice.kind, shape);
    const uint32_t root_spacing = HasRoot(stage.kind) ? stage.axis.stride : 1;
    plan_.phases.push_back({&algorithm, stage.axis, dimension * queues + queue, root_spacing});

    const uint64_t taking_part = member_count() / root_spacing;
    const uint64_t active = std::min(plan_.chunk_count, scenario_.system.active_chunks);
    // Saturates: the count only has to show that a limit is passed.
    plan_.message_count =
        std::min(plan_.message_count + taking_part / stage.axis.size * algorithm.message_count(), uint64_t{1} << 62);
    plan_.most_in_flight = std::max(plan_.most_in_flight, taking_part * algorithm.fan_out() * active);
  }

  const Algorithm& AlgorithmFor(AlgorithmKind kind, const PhaseShape& shape) {
    const size_t index = std::ranges::find(made_, std::pair(kind, shape)) - made_.begin();
    if (index == made_.size()) {
      made_.emplace_back(kind, shape);
      plan_.algorithms.push_back(MakeAlgorithm(kind, shape));
    }
    return *plan_.algorithms[index];
  }

  const Scenario& scenario_;
  const Op& op_;
  std::span<const AlgorithmChoice> listed_;
  bool in_flat_subgroup_;
  Plan& plan_;
  std::vector<Turns>& turns_;
  std::vector<std::pair<AlgorithmKind, PhaseShape>> made_;  // in step with plan_.algorithms
};

Planner::Planner(const Scenario& scenario, const NcclModel* nccl)
    : scenario_(scenario),
      nccl_(nccl),
      turns_(scenario.workload.groups.size(), std::vector<Turns>(scenario.logical_dimensions.size())) {}

std::span<const Rank> Planner::Members(GroupId group) const {
  const std::vector<Group>& groups = scenario_.workload.groups;
  const bool as_world =
      scenario_.conventions.flat_subgroups && groups[group].members.size() == scenario_.workload.world();
  return groups[as_world ? kWorldGroup : group].members;
}

const CustomAlgorithm* Planner::CustomFor(const Op& op) const {
  const System& system = scenario_.system;
  const auto for_node = system.custom_by_node_id.find(op.id);
  return (for_node != system.custom_by_node_id.end() ? for_node->second : system.policy(op.collective).custom).get();
}

absl::StatusOr<const Plan*> Planner::PlanNext(GroupId group, const Op& op) {
  const CustomAlgorithm* custom = CustomFor(op);
  const std::span<const Rank> members = Members(group);
  if (custom != nullptr && custom->steps.world() != members.size()) {
    return BadInput("the custom algorithm ", custom->prefix, " is written for ", custom->steps.world(),
                    " ranks, but group ", scenario_.workload.groups[group].name, " has ", members.size());
  }
  if (Gathers(op.collective) && op.bytes > kLargestGatheredBytes / std::ssize(members)) {
    return OverLimit("a gathered buffer may hold at most ", FormatBytes(kLargestGatheredBytes));
  }
  Planned& planned = plans_[Key(group, op.collective, op.bytes, op.dimensions, custom, turns_[group])];
  if (planned.plan == nullptr) {
    if (custom != nullptr) RETURN_IF_ERROR(CheckMessagesPair(*custom));
    Plan plan{.members = members, .custom = custom};
    planned.turns_after = turns_[group];
    if (nccl_ != nullptr && members.size() > 1) {
      ASSIGN_OR_RETURN(plan.nccl, nccl_->PlanCollective(op, group));
      plan.message_count = plan.most_in_flight = plan.nccl->stream_count();
    } else if (custom == nullptr) {
      Builder(scenario_, op, plan, planned.turns_after).Build(group == kWorldGroup);
    }
    planned.plan = std::make_unique<Plan>(std::move(plan));
  }
  turns_[group] = planned.turns_after;
  return planned.plan.get();
}

absl::StatusOr<const Plan*> Planner::PlanSend(Rank from, const Op& op) {
  if (nccl_ == nullptr) return nullptr;
  std::unique_ptr<Plan>& plan = sends_[{from, op.role, op.bytes}];
  if (plan == nullptr) {
    ASSIGN_OR_RETURN(const NcclPlan send, nccl_->PlanSend(op, from));
    plan = std::make_unique<Plan>(Plan{.nccl = send});
  }
  return plan.get();
}

}  // namespace orrery::cluster
