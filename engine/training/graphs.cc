#include "engine/training/graphs.h"

#include <algorithm>
#include <bitset>
#include <optional>
#include <string>

#include "base/status.h"
#include "engine/training/schedule.h"

namespace orrery::training {
namespace {

using cluster::Op;
using cluster::OpIndex;
using cluster::OpKind;

// After the simulator's own: for replicas, for sends in each direction, and those beside a sequence's main stream.
constexpr cluster::StreamId kReplicaStream = cluster::kCommStream + 1;
constexpr cluster::StreamId kFirstSendStream = kReplicaStream + 1;
constexpr cluster::StreamId kFirstBesideStream = kFirstSendStream + 2;
constexpr uint64_t kMostOps = 1 << 24;

using Roles = std::bitset<kRoleNames.size()>;

// What lets the files of a model be expanded.
cluster::Subject SubjectOf(const Piece& piece) {
  const bool among_replicas = piece.activity == Activity::kData || piece.activity == Activity::kExpertData;
  return piece.of_shard || among_replicas ? cluster::Subject::kParameters : cluster::Subject::kUnknown;
}

// A handle is an operation's index.
class GraphBuilder final : public StepListener {
 public:
  explicit GraphBuilder(const Layout& layout) : layout_(layout), drafts_(layout.pp) {}

  void Run(uint32_t stage, const Sequence& sequence) override {
    Draft& draft = drafts_[stage];
    const Op launch{.duration = sequence.launch, .kind = OpKind::kDelay, .stream = cluster::kHostStream};
    const OpIndex launched = sequence.launch > 0 ? Add(draft, launch, "launching", draft.main) : 0;
    std::array<std::optional<OpIndex>, kStreamCount> running;
    const auto join = [&](std::optional<OpIndex>& op) {
      if (op) draft.main.push_back(*op);
      op.reset();
    };
    for (const Piece& piece : sequence.pieces) {
      const auto stream = static_cast<uint8_t>(piece.stream);
      if (piece.joins) {
        join(running[stream]);
      } else if (piece.stream == Stream::kMain) {
        draft.main.assign(1, Add(draft, OpOf(piece), piece.name, draft.main));
      } else {
        running[stream] = AddBeside(draft, OpOf(piece), kFirstBesideStream + stream, piece.name, running[stream]);
      }
    }
    std::ranges::for_each(running, join);
    if (sequence.launch > 0) draft.main.push_back(launched);
  }

  Handle Start(uint32_t stage, const Sequence& sequence) override {
    Draft& draft = drafts_[stage];
    for (const Piece& piece : sequence.pieces)
      draft.side = AddBeside(draft, OpOf(piece), kReplicaStream, piece.name, draft.side);
    return draft.side.value_or(0);
  }

  void Await(uint32_t stage, Handle started) override { drafts_[stage].main.push_back(static_cast<OpIndex>(started)); }

  Handle Send(const Transfer& transfer) override {
    Draft& draft = drafts_[transfer.from];
    Op op = SendOp(transfer.message, transfer.onward);
    op.tag = transfer.tag;
    if (transfer.blocks) {
      draft.main = {Add(draft, op, "send", draft.main)};
    } else {
      AddBeside(draft, op, kFirstSendStream + (transfer.onward ? 1 : 0), "send", std::nullopt);
    }
    return 0;
  }

  void Receive(const Transfer& transfer, Handle) override {
    Draft& draft = drafts_[transfer.to];
    const Op op{.bytes = transfer.message.size,
                .role = transfer.onward ? kPreviousStage : kNextStage,
                .tag = transfer.tag,
                .kind = OpKind::kReceive,
                .subject = SubjectOf(transfer.message)};
    draft.main = {Add(draft, op, "receive", draft.main)};
  }

  Roles roles() const { return roles_; }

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
    std::optional<OpIndex> side;
  };

  Op OpOf(const Piece& piece) {
    if (piece.is_collective()) {
      roles_.set(static_cast<size_t>(piece.role()));
      return CollectiveOp(layout_, piece);
    }
    return {.duration = piece.duration,
            .kind = piece.activity == Activity::kHost ? OpKind::kDelay : OpKind::kCompute,
            .stream = cluster::kComputeStream,
            .subject = SubjectOf(piece)};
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

  OpIndex AddBeside(Draft& draft, Op op, int stream, std::string_view name, std::optional<OpIndex> previous) {
    op.stream = static_cast<cluster::StreamId>(stream);
    const OpIndex index = Add(draft, op, name, draft.main);
    if (previous && op_count_ <= kMostOps) draft.dependencies.push_back({*previous, index});
    return index;
  }

  const Layout& layout_;
  Roles roles_;
  std::vector<Draft> drafts_;
  uint64_t op_count_ = 0;
};

cluster::Workload BindRanks(const Layout& layout, Roles used) {
  const uint32_t world = layout.world();
  cluster::Workload workload{.groups = {cluster::WorldGroup(world)}, .symmetric = true};
  workload.ranks.resize(world);
  for (cluster::Rank rank = 0; rank < world; ++rank) {
    cluster::RankBinding& binding = workload.ranks[rank];
    binding.graph = rank / layout.stage_size();
    binding.peers = {(rank + world - layout.stage_size()) % world, (rank + layout.stage_size()) % world};
    for (size_t role = 0; role < kRoleNames.size(); ++role) {
      const GroupShape shape = layout.ShapeOf(static_cast<Role>(role));
      const bool unused = !used[role];
      if (const cluster::Rank first = shape.FirstMember(rank); unused || first < rank) {
        binding.groups.push_back(unused ? cluster::kWorldGroup : workload.ranks[first].groups[role]);
        continue;
      }
      binding.groups.push_back(static_cast<cluster::GroupId>(workload.groups.size()));
      cluster::Group& group = workload.groups.emplace_back(absl::StrCat(kRoleNames[role], " ", rank));
      group.description = kRoleNames[role];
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
          .stream = cluster::kCommStream,
          .subject = SubjectOf(piece)};
}

Op SendOp(const Piece& piece, bool onward) {
  return {.duration = piece.duration,
          .bytes = piece.size,
          .role = onward ? kNextStage : kPreviousStage,
          .kind = OpKind::kSend,
          .stream = cluster::kCommStream,
          .subject = SubjectOf(piece)};
}

absl::StatusOr<cluster::Workload> WorkloadOf(const Program& program) {
  GraphBuilder builder(program.layout);
  Schedule(program, builder);
  cluster::Workload workload = BindRanks(program.layout, builder.roles());
  ASSIGN_OR_RETURN(workload.graphs, std::move(builder).Finish());
  return workload;
}

}  // namespace orrery::training
