#include "engine/trace/bind.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/formats/chakra/reader.h"

namespace orrery::trace {
namespace {

using cluster::GroupId;
using cluster::OpKind;

// The distance between the members of a group that is one of several alike which tile the world; else 0.
uint32_t StrideOf(const TracedGroup& group, uint32_t world) {
  if (group.is_pair) return 0;
  const std::vector<Rank>& members = group.members;
  const uint64_t stride = members[1] - members[0];
  for (size_t i = 1; i < members.size(); ++i) {
    if (members[i] - members[i - 1] != stride) return 0;
  }
  const uint64_t span = stride * members.size();
  return world % span == 0 && members[0] % span < stride ? stride : 0;
}

class Binder {
 public:
  Binder(const Replay& replay, const BindOptions& options)
      : replay_(replay), options_(options), world_(options.world > 0 ? options.world : replay.world) {
    for (const TracedGroup& group : replay.groups) {
      strides_.push_back(StrideOf(group, replay.world));
      sizes_.push_back(BoundSize(replay, group, world_));
    }
  }

  absl::StatusOr<cluster::Workload> Bind() && {
    RETURN_IF_ERROR(Check());
    const uint32_t count = options_.recorded_only ? replay_.ranks.size() : world_;
    out_.groups.push_back({"world", std::vector<Rank>(count)});
    std::iota(out_.groups[0].members.begin(), out_.groups[0].members.end(), 0);
    for (const RankGraph& graph : replay_.ranks) RETURN_IF_ERROR(AddGraph(graph));
    for (Rank rank = 0; rank < count; ++rank) {
      cluster::RankBinding binding{.graph = options_.recorded_only ? rank : GraphOf(rank)};
      for (const uint32_t group : roles_[binding.graph].groups) binding.groups.push_back(GroupOf(group, rank));
      for (const Rank peer : roles_[binding.graph].peers) binding.peers.push_back(rank - rank % replay_.world + peer);
      out_.ranks.push_back(std::move(binding));
    }
    return std::move(out_);
  }

 private:
  struct Roles {
    std::vector<uint32_t> groups;
    std::vector<Rank> peers;
  };

  static uint32_t RoleOf(std::vector<uint32_t>& roles, uint32_t value) {
    const size_t role = std::ranges::find(roles, value) - roles.begin();
    if (role == roles.size()) roles.push_back(value);
    return role;
  }

  absl::Status Check() const {
    if (world_ > cluster::kLargestWorld)
      return OverLimit(world_, " ranks are past the limit of ", cluster::kLargestWorld);
    if (world_ < replay_.world) {
      return BadInput("--virtual-world ", world_, " is less than the traced run's ", replay_.world,
                      " ranks; it can only expand a run");
    }
    for (size_t i = 0; i < replay_.groups.size(); ++i) {
      const TracedGroup& group = replay_.groups[i];
      if (!group.is_pair && group.members.size() == replay_.world) continue;
      if (strides_[i] == 0 && replay_.ranks.size() < replay_.world) {
        return BadInput("the ranks of group ", Quoted(group.name),
                        " follow no pattern, so the groups of the ranks that ",
                        "were not recorded are unknown; pass the traces of all ", replay_.world, " ranks");
      }
      if (world_ % replay_.world == 0) continue;
      return BadInput("--virtual-world ", world_, " must be a multiple of the traced run's ", replay_.world,
                      " ranks, because group ", Quoted(group.name), " repeats in each block of ", replay_.world);
    }
    return absl::OkStatus();
  }

  // The index of a recorded rank, or the count of them.
  uint32_t Recorded(Rank rank) const {
    const auto found = std::ranges::lower_bound(replay_.ranks, rank, {}, &RankGraph::rank);
    return found != replay_.ranks.end() && found->rank == rank ? found - replay_.ranks.begin() : replay_.ranks.size();
  }

  uint32_t GraphOf(Rank rank) const {
    const uint32_t own = Recorded(rank % replay_.world);
    return own < replay_.ranks.size() ? own : rank % replay_.world % replay_.ranks.size();
  }

  absl::Status AddGraph(const RankGraph& graph) {
    Roles& roles = roles_.emplace_back();
    std::vector<Op> ops = graph.ops;
    for (Op& op : ops) {
      if (op.kind != OpKind::kCollective) continue;
      const Exchange& exchange = replay_.exchanges[op.role];
      const TracedGroup& group = replay_.groups[exchange.group];
      const uint32_t stride = strides_[exchange.group];
      const auto [lowest, highest] = std::ranges::minmax(group.members);
      BoundExchange bound{exchange, sizes_[exchange.group],
                          1 + (stride > 0 ? (sizes_[exchange.group] - 1) * stride : highest - lowest)};
      ASSIGN_OR_RETURN(bound.size,
                       At("--comm-scale",
                          cluster::ScaleMessage(static_cast<double>(exchange.size.value_or(0)), options_.comm_scale)));
      op.bytes = Gathers(exchange.kind) ? (bound.size + bound.members - 1) / bound.members : bound.size;
      op.duration = std::min(options_.time ? options_.time(bound) : exchange.transfer, cluster::kLongestOp);
      if (group.is_pair && options_.pairs_as_messages) {
        const bool sends = group.members[0] == graph.rank;
        op.kind = sends ? OpKind::kSend : OpKind::kReceive;
        op.role = RoleOf(roles.peers, group.members[sends ? 1 : 0]);
      } else {
        op.role = RoleOf(roles.groups, exchange.group);
      }
    }
    ASSIGN_OR_RETURN(cluster::Graph bound,
                     cluster::Graph::Create(graph.file, std::move(ops), graph.names, graph.dependencies));
    out_.graphs.push_back(std::move(bound));
    return absl::OkStatus();
  }

  // The group that stands for a traced one on `rank`.
  GroupId GroupOf(uint32_t index, Rank rank) {
    const TracedGroup& traced = replay_.groups[index];
    const uint32_t stride = strides_[index];
    Rank first = 0;
    if (!options_.recorded_only) {
      first = stride > 0 ? rank - rank / stride % sizes_[index] * stride : rank - rank % replay_.world;
    }
    const auto [entry, added] = placed_.try_emplace({index, first}, out_.groups.size());
    if (!added) return entry->second;
    if (stride == 1 && sizes_[index] == world_ && !std::exchange(world_taken_, true))
      return entry->second = cluster::kWorldGroup;

    cluster::Group group{first == 0 ? traced.name : absl::StrCat(traced.name, "+", first)};
    for (uint32_t i = 0; !options_.recorded_only && i < sizes_[index]; ++i) {
      group.members.push_back(first + (stride > 0 ? i * stride : traced.members[i]));
    }
    for (size_t i = 0; options_.recorded_only && i < traced.members.size(); ++i) {
      if (const uint32_t own = Recorded(traced.members[i]); own < replay_.ranks.size()) group.members.push_back(own);
    }
    out_.groups.push_back(std::move(group));
    return entry->second;
  }

  const Replay& replay_;
  const BindOptions& options_;
  uint32_t world_;
  std::vector<uint32_t> strides_;  // by traced group
  std::vector<uint32_t> sizes_;
  std::vector<Roles> roles_;  // by graph
  std::map<std::pair<uint32_t, Rank>, GroupId> placed_;
  bool world_taken_ = false;
  cluster::Workload out_;
};

}  // namespace

uint32_t BoundSize(const Replay& replay, const TracedGroup& group, uint32_t world) {
  const uint32_t stride = StrideOf(group, replay.world);
  return stride * group.members.size() == replay.world ? world / stride : group.members.size();
}

absl::StatusOr<cluster::Workload> Bind(const Replay& replay, const BindOptions& options) {
  return Binder(replay, options).Bind();
}

}  // namespace orrery::trace
