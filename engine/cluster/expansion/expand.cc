#include "engine/cluster/expansion/expand.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/expansion/gradients.h"
#include "engine/cluster/expansion/growth.h"
#include "engine/cluster/expansion/placement.h"
#include "engine/cluster/expansion/program_order.h"

namespace orrery::cluster {
namespace {

// A kernel takes this long however little it has to do.
constexpr Nanos kShortestKernel = 2'000;

v1::ParallelLayout Described(const RankLayout& layout, const Growth* growth) {
  v1::ParallelLayout out;
  for (size_t i = 0; i < layout.families.size(); ++i) {
    const Family& family = layout.families[i];
    v1::GroupFamily& entry = *out.add_groups();
    entry.set_role(NameOf(family.role));
    entry.set_name(ToValidUtf8(family.name));
    entry.set_evidence(family.evidence);
    entry.set_ranks(family.size);
    entry.set_count(family.count);
    entry.set_grows(growth != nullptr && growth->grows[i]);
  }
  if (growth != nullptr && growth->shards)
    out.add_changes("the weights are sharded: gathers keep their total, and the optimizer's kernels shrink");
  return out;
}

// Shapes show all of a rank's gradients, so they help only where none is exchanged yet.
bool ShapesShowGradients(const Workload& workload, const RankLayout& layout) {
  return std::ranges::none_of(layout.families, JoinsReplicas, &Family::role) &&
         std::ranges::all_of(workload.graphs, [](const Graph& graph) { return MarkedGradients(graph) > 0; });
}

absl::Status NeedsGradients(const RankLayout& layout, const Growth& growth) {
  std::string found;
  for (const Family& family : layout.families) {
    if (family.role == GroupRole::kOther || family.role == GroupRole::kModel) continue;
    absl::StrAppend(&found, found.empty() ? " Found: " : ", ", Quoted(family.name), " (", NameOf(family.role), ")");
  }
  return BadInput(
      "the workload ", growth.lacks, ", so it does not show what more replicas would exchange. Give the ",
      "size of one rank's gradients with `gradient_bytes` (0 for independent replicas), or name a group to ",
      "enlarge with `grow`.", found);
}

void UseWorldGroup(bool all, Workload& workload) {
  std::vector<GroupId> whole;
  for (GroupId id = kWorldGroup + 1; id < workload.groups.size(); ++id) {
    const Group& group = workload.groups[id];
    if (!group.is_pair && group.members == workload.groups[kWorldGroup].members) whole.push_back(id);
  }
  if (whole.empty()) return;
  const auto order = [&](GroupId id) {
    const std::string& description = workload.groups[id].description;
    return std::tuple(RoleInWords(description).value_or(GroupRole::kOther), std::string_view(description));
  };
  if (!all) whole = {std::ranges::min(whole, {}, order)};
  workload.groups[kWorldGroup].description = workload.groups[whole[0]].description;
  std::vector<GroupId> renumbered(workload.groups.size(), kWorldGroup);
  std::vector<Group> kept;
  for (GroupId id = 0; id < workload.groups.size(); ++id) {
    if (std::ranges::binary_search(whole, id)) continue;
    renumbered[id] = kept.size();
    kept.push_back(std::move(workload.groups[id]));
  }
  workload.groups = std::move(kept);
  for (RankBinding& binding : workload.ranks) {
    for (GroupId& group : binding.groups) group = renumbered[group];
  }
}

class Expander {
 public:
  Expander(const Workload& recorded, const ExpandOptions& options)
      : recorded_(recorded), options_(options), family_of_(recorded.groups.size()) {}

  absl::StatusOr<Expanded> Run(uint32_t world) && {
    growth_.period = recorded_.world();
    if (world > recorded_.world()) RETURN_IF_ERROR(Choose());
    ASSIGN_OR_RETURN(const Placement placement, Placement::Create(recorded_.world(), growth_.period, world));
    factor_ = placement.growth();
    std::vector<bool> grows(recorded_.groups.size());
    for (size_t i = 0; i < layout_.families.size(); ++i) {
      for (const GroupId group : layout_.families[i].groups) {
        family_of_[group] = &layout_.families[i];
        grows[group] = growth_.grows[i];
      }
    }
    ASSIGN_OR_RETURN(out_.workload, placement.Bind(recorded_, grows));
    if (adds_gradients_) RETURN_IF_ERROR(placement.JoinCopies(out_.workload));
    if (out_.layout) DescribeResult(placement);
    RETURN_IF_ERROR(ChangeGraphs(placement));
    return std::move(out_);
  }

 private:
  absl::Status Choose() {
    layout_ = FindLayout(recorded_);
    ASSIGN_OR_RETURN(growth_, options_.plain_copies ? GrowthByCopies(recorded_, layout_)
                                                    : ChooseGrowth(recorded_, layout_, options_.grow));
    if (!options_.plain_copies) out_.layout = Described(layout_, &growth_);
    if (options_.gradients && growth_.lacks.empty() && !layout_.families.empty()) {
      return BadInput("`gradient_bytes` adds data parallelism to a workload that has none, but this one has it; ",
                      "`comm_scale` changes the size of its messages");
    }
    if (!options_.gradients && !growth_.lacks.empty() && !ShapesShowGradients(recorded_, layout_))
      return NeedsGradients(layout_, growth_);
    adds_gradients_ = options_.gradients ? *options_.gradients > 0 : !growth_.lacks.empty();
    return absl::OkStatus();
  }

  void DescribeResult(const Placement& placement) {
    for (v1::GroupFamily& family : *out_.layout->mutable_groups())
      family.set_expanded_ranks(family.grows() ? std::lround(family.ranks() * factor_) : family.ranks());
    if (!adds_gradients_) return;
    v1::GroupFamily& added = *out_.layout->add_groups();
    added.set_role(NameOf(GroupRole::kData));
    added.set_name("replicas");
    added.set_evidence(options_.gradients ? "added for the given gradients" : "added for the recorded gradients");
    added.set_ranks(1);
    added.set_count(recorded_.world());
    added.set_grows(true);
    added.set_expanded_ranks(placement.world() / recorded_.world());
    const Bytes marked = MarkedGradients(recorded_.graphs[recorded_.ranks[0].graph]);
    out_.layout->add_changes(absl::StrCat("rank 0 all-reduces ", FormatBytes(options_.gradients.value_or(marked)),
                                          " of gradients for each update, ", marked > 0 ? "in buckets beside" : "after",
                                          " its backward pass"));
  }

  // Ranks that shared a graph still do, if their groups changed alike.
  absl::Status ChangeGraphs(const Placement& placement) {
    Workload& workload = out_.workload;
    workload.graphs.clear();
    std::map<std::vector<size_t>, uint32_t> made;
    std::vector<std::optional<uint32_t>> graph_of(recorded_.world());
    for (Rank rank = 0; rank < workload.world(); ++rank) {
      const RankBinding& before = recorded_.ranks[placement.Original(rank)];
      RankBinding& after = workload.ranks[rank];
      std::optional<uint32_t>& graph = graph_of[placement.Original(rank)];
      if (!graph) {
        std::vector<size_t> key = {before.graph};
        for (size_t role = 0; factor_ > 1 && role < before.groups.size(); ++role) {
          key.insert(key.end(), {recorded_.groups[before.groups[role]].members.size(),
                                 workload.groups[after.groups[role]].members.size()});
        }
        const auto [entry, added] = made.try_emplace(std::move(key), workload.graphs.size());
        graph = entry->second;
        if (added) {
          ASSIGN_OR_RETURN(Graph changed, Changed(before, after));
          workload.graphs.push_back(std::move(changed));
        }
      }
      after.graph = *graph;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Graph> Changed(const RankBinding& before, const RankBinding& after) const {
    Graph graph = recorded_.graphs[before.graph];
    if (adds_gradients_) {
      const Bytes bytes = options_.gradients.value_or(MarkedGradients(graph));
      ASSIGN_OR_RETURN(graph, WithGradientExchange(graph, bytes, before.groups.size()));
    }
    std::vector<Op> ops(graph.ops().begin(), graph.ops().end());
    std::map<std::tuple<uint32_t, CollectiveKind, Bytes, Subject>, std::pair<Traffic, Traffic>> known;
    for (Op& op : ops) {
      if (op.kind == OpKind::kCompute && (IsOptimizer(op) ? growth_.shards : options_.strong_scaling)) Shrink(op);
      if (op.kind == OpKind::kSend || op.kind == OpKind::kReceive) {
        const double share = op.subject != Subject::kParameters ? BatchShares(op) : growth_.shards ? factor_ : 1;
        ASSIGN_OR_RETURN(op.bytes, Scaled(static_cast<double>(op.bytes) / share));
      }
      if (op.kind != OpKind::kCollective) continue;
      const auto [entry, added] = known.try_emplace({op.role, op.collective, op.bytes, op.subject});
      auto& [was, is] = entry->second;
      if (added) {
        Op resized = op;
        if (op.role < before.groups.size()) was = TrafficOf(op, recorded_.groups[before.groups[op.role]]);
        ASSIGN_OR_RETURN(resized.bytes, Scaled(InputOf(op, before, after)));
        is = TrafficOf(resized, out_.workload.groups[after.groups[op.role]]);
      }
      op.bytes = Gathers(op.collective) ? is.size / is.members : is.size;
      if (!options_.time || was == is) continue;
      ASSIGN_OR_RETURN(op.duration, options_.time(op.duration, was, is));
    }
    if (std::ranges::equal(ops, graph.ops())) return graph;
    return Graph::Create(graph.source(), std::move(ops), graph.names(), graph.dependencies());
  }

  absl::StatusOr<Bytes> Scaled(double bytes) const {
    return At(options_.comm_scale == 1 ? "`virtual_world`" : "`comm_scale`", ScaleMessage(bytes, options_.comm_scale));
  }

  void Shrink(Op& op) const {
    op.duration = std::max<Nanos>(std::llround(static_cast<double>(op.duration) / factor_),
                                  std::min(op.duration, kShortestKernel));
    op.flops /= factor_;
    op.bytes = std::llround(std::ceil(static_cast<double>(op.bytes) / factor_));
  }

  // One rank's input to a collective of the larger job.
  double InputOf(const Op& op, const RankBinding& before, const RankBinding& after) const {
    const auto bytes = static_cast<double>(op.bytes);
    const Family* family = op.role < before.groups.size() ? family_of_[before.groups[op.role]] : nullptr;
    if (family == nullptr || options_.plain_copies) return bytes;
    const size_t members = out_.workload.groups[after.groups[op.role]].members.size();
    const double growth = static_cast<double>(members) / family->size;
    const GroupUsage& usage = layout_.usage[before.graph][op.role];
    // A described group of another role, grown by request, goes on carrying activations.
    const bool of_model = JoinsReplicas(family->role) || (!family->described && growth > 1);
    if (of_model && usage.SubjectOf(op, family->size) == Subject::kParameters) {
      if (growth > 1) return Gathers(op.collective) ? std::ceil(bytes / growth) : bytes;
      // Replicas of a shard exchange only that shard.
      return growth_.shards && family->period > growth_.period ? bytes / factor_ : bytes;
    }
    if (family->role == GroupRole::kEmbedding || family->role == GroupRole::kModel) return bytes;
    const bool undoes_gather =
        op.collective == CollectiveKind::kReduceScatter ||
        (of_model && op.collective == CollectiveKind::kAllReduce && usage.activation_sizes.contains(op.bytes));
    return bytes * (undoes_gather ? growth : 1) / BatchShares(op);
  }

  // What a message of activations is divided by.
  double BatchShares(const Op& op) const {
    const bool follows_batch = op.bytes > kLargestScalars && op.subject != Subject::kParameters;
    return options_.strong_scaling && !options_.plain_copies && follows_batch ? factor_ : 1;
  }

  const Workload& recorded_;
  const ExpandOptions& options_;
  RankLayout layout_;
  Growth growth_;
  std::vector<const Family*> family_of_;  // by recorded group; may be null
  double factor_ = 1;
  bool adds_gradients_ = false;
  Expanded out_;
};

}  // namespace

Traffic TrafficOf(const Op& op, const Group& group) {
  const auto [lowest, highest] = std::ranges::minmax(group.members);
  return {op.collective, static_cast<uint32_t>(group.members.size()), highest - lowest + 1,
          SizeOf(op, group.members.size())};
}

absl::StatusOr<Expanded> Expand(Workload recorded, const ExpandOptions& options, Warnings& warnings) {
  const uint32_t world = options.world > 0 ? options.world : recorded.world();
  RETURN_IF_ERROR(CheckWorld(world));
  if (world < recorded.world()) {
    return BadInput("`virtual_world` ", world, " is less than the workload's ", recorded.world(),
                    " ranks; it can only expand a workload");
  }
  if (world == recorded.world() && (!options.grow.empty() || options.gradients))
    warnings.Add(options.gradients ? "`gradient_bytes`" : "`grow`", " has no effect unless `virtual_world` adds ranks");
  Expanded expanded;
  if (world == recorded.world() && options.comm_scale == 1) {
    expanded.workload = std::move(recorded);
  } else {
    ASSIGN_OR_RETURN(expanded, Expander(recorded, options).Run(world));
  }
  UseWorldGroup(options.one_world_group, expanded.workload);
  return expanded;
}

v1::ParallelLayout DescribeLayout(const Workload& recorded) {
  const RankLayout layout = FindLayout(recorded);
  const absl::StatusOr<Growth> growth = ChooseGrowth(recorded, layout, "");
  v1::ParallelLayout out = Described(layout, growth.ok() ? &*growth : nullptr);
  absl::Status obstacle = growth.status();
  if (growth.ok() && !growth->lacks.empty()) {
    if (ShapesShowGradients(recorded, layout)) {
      out.add_changes(absl::StrCat("added replicas all-reduce the recorded gradients, ",
                                   FormatBytes(MarkedGradients(recorded.graphs[recorded.ranks[0].graph])),
                                   " on rank 0"));
    } else {
      obstacle = NeedsGradients({}, *growth);
    }
  }
  out.set_obstacle(ToValidUtf8(obstacle.message()));
  return out;
}

}  // namespace orrery::cluster
