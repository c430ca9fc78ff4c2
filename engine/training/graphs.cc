#include "engine/training/graphs.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/status.h"
#include "engine/training/schedule.h"

namespace orrery::training {
namespace {

using cluster::Op;
using cluster::OpIndex;
using cluster::OpKind;

constexpr cluster::StreamId kSideStream = 3;
constexpr uint64_t kMostOps = 1 << 24;

// A handle is an operation's index.
class GraphBuilder final : public StepListener {
 public:
  explicit GraphBuilder(const Layout& layout) : layout_(layout), drafts_(layout.pp) {}

  void Run(uint32_t stage, const Sequence& sequence) override {
    Draft& draft = drafts_[stage];
    const Op launch{.duration = sequence.launch, .kind = OpKind::kDelay, .stream = cluster::kHostStream};
    const OpIndex launched = sequence.launch > 0 ? Add(draft, launch, "launching", draft.main) : 0;
    for (const Piece& piece : sequence.pieces) draft.main.assign(1, Add(draft, OpOf(piece), piece.name, draft.main));
    if (sequence.launch > 0) draft.main.push_back(launched);
  }

  Handle Start(uint32_t stage, const Sequence& sequence) override {
    Draft& draft = drafts_[stage];
    draft.side.insert(draft.side.end(), draft.main.begin(), draft.main.end());
    for (const Piece& piece : sequence.pieces) {
      Op op = OpOf(piece);
      op.stream = kSideStream;
      draft.side = {Add(draft, op, piece.name, draft.side)};
    }
    return draft.side[0];
  }

  void Await(uint32_t stage, Handle started) override { drafts_[stage].main.push_back(static_cast<OpIndex>(started)); }

  Handle Send(const Transfer& transfer) override {
    Draft& draft = drafts_[transfer.from];
    Op op = SendOp(transfer.message, transfer.onward);
    op.tag = transfer.tag;
    draft.main = {Add(draft, op, "send", draft.main)};
    return 0;
  }

  void Receive(const Transfer& transfer, Handle) override {
    Draft& draft = drafts_[transfer.to];
    const Op op{.bytes = transfer.message.size,
                .role = transfer.onward ? kPreviousStage : kNextStage,
                .tag = transfer.tag,
                .kind = OpKind::kReceive};
    draft.main = {Add(draft, op, "receive", draft.main)};
  }

  absl::StatusOr<std::vector<cluster::Graph>> Finish() && {
    if (op_count_ > kMostOps) {
      return OverLimit("one replica's step has ", op_count_, " operations, and the limit is ", kMostOps,
                       "; use fewer micro-batches");
    }
    std::vector<cluster::Graph> graphs;
    for (Draft& draft : drafts_) {
      ASSIGN_OR_RETURN(cluster::Graph graph,
                       cluster::Graph::Create(absl::StrCat("stage ", graphs.size()), std::move(draft.ops),
                                              {draft.names.begin(), draft.names.end()}, draft.dependencies));
      graphs.push_back(std::move(graph));
      draft = {};
    }
    return graphs;
  }

 private:
  struct Draft {
    std::vector<Op> ops;
    std::vector<std::string_view> names;
    std::vector<cluster::Dependency> dependencies;
    // What the next operation of each line waits for.
    std::vector<OpIndex> main;
    std::vector<OpIndex> side;
  };

  Op OpOf(const Piece& piece) const {
    if (piece.is_collective()) return CollectiveOp(layout_, piece);
    return {.duration = piece.duration,
            .kind = piece.activity == Activity::kHost ? OpKind::kDelay : OpKind::kCompute,
            .stream = cluster::kComputeStream};
  }

  OpIndex Add(Draft& draft, Op op, std::string_view name, std::span<const OpIndex> after) {
    if (++op_count_ > kMostOps) return 0;
    const auto index = static_cast<OpIndex>(draft.ops.size());
    op.id = index;
    op.name = static_cast<uint32_t>(std::ranges::find(draft.names, name) - draft.names.begin());
    if (op.name == draft.names.size()) draft.names.push_back(name);
    draft.ops.push_back(op);
    for (const OpIndex before : after) draft.dependencies.push_back({before, index});
    return index;
  }

  const Layout& layout_;
  std::vector<Draft> drafts_;
  uint64_t op_count_ = 0;
};

cluster::Workload BindRanks(const Layout& layout) {
  const uint32_t world = layout.world();
  cluster::Workload workload{.groups = {cluster::WorldGroup(world)}, .symmetric = true};
  workload.ranks.resize(world);
  for (cluster::Rank rank = 0; rank < world; ++rank) {
    cluster::RankBinding& binding = workload.ranks[rank];
    binding.graph = rank / layout.stage_size();
    binding.peers = {(rank + world - layout.stage_size()) % world, (rank + layout.stage_size()) % world};
    for (size_t role = 0; role < kRoleNames.size(); ++role) {
      const GroupShape shape = layout.ShapeOf(static_cast<Role>(role));
      const bool unused = shape.size == 1 || (static_cast<Role>(role) == Role::kExpertData && layout.ep == 1);
      if (const cluster::Rank first = shape.FirstMember(rank); unused || first < rank) {
        binding.groups.push_back(unused ? cluster::kWorldGroup : workload.ranks[first].groups[role]);
        continue;
      }
      binding.groups.push_back(static_cast<cluster::GroupId>(workload.groups.size()));
      cluster::Group& group = workload.groups.emplace_back(absl::StrCat(kRoleNames[role], " ", rank));
      for (uint32_t i = 0; i < shape.size; ++i) group.members.push_back(rank + i * shape.stride);
    }
  }
  return workload;
}

}  // namespace

Op CollectiveOp(const Layout& layout, const Piece& piece) {
  return {.duration = piece.duration,
          .bytes = Gathers(piece.kind) ? piece.size / layout.ShapeOf(piece.role()).size : piece.size,
          .role = static_cast<uint32_t>(piece.role()),
          .kind = OpKind::kCollective,
          .collective = piece.kind,
          .stream = cluster::kCommStream};
}

Op SendOp(const Piece& piece, bool onward) {
  return {.duration = piece.duration,
          .bytes = piece.size,
          .role = onward ? kNextStage : kPreviousStage,
          .kind = OpKind::kSend,
          .stream = cluster::kCommStream};
}

absl::StatusOr<cluster::Workload> WorkloadOf(const Program& program) {
  GraphBuilder builder(program.layout);
  Schedule(program, builder);
  cluster::Workload workload = BindRanks(program.layout);
  ASSIGN_OR_RETURN(workload.graphs, std::move(builder).Finish());
  return workload;
}

}  // namespace orrery::training
