#include "engine/cluster/collective/tree.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"

namespace orrery::cluster {
namespace {

// A member goes through rounds. In each it receives from one side, waits for the hand-offs, then sends to the other.
class Tree final : public Algorithm {
 public:
  Tree(const PhaseShape& shape, std::span<const TreeEdge> edges) : shape_(shape), nodes_(shape.members) {
    uint32_t depth = 0;
    for (const auto [parent, child] : edges) {
      nodes_[parent].children.push_back(child);
      nodes_[child].parent = parent;
      nodes_[child].depth = nodes_[parent].depth + 1;
      depth = std::max(depth, nodes_[child].depth);
    }
    for (size_t i = edges.size(); i-- > 0;) nodes_[edges[i].parent].below += nodes_[edges[i].child].below;
    if (shape.kind == CollectiveKind::kBroadcast || shape.kind == CollectiveKind::kReduce) {
      rounds_ = SliceCount(shape.bytes, depth - 1);
    } else {
      rounds_ = HasRoot(shape.kind) ? 1 : 2;
    }
  }

  void Start(Member& member) const override {
    PhaseProgress& progress = member.progress();
    const uint32_t round = progress.started;
    const std::span<const uint32_t> sources = Neighbours(member.index(), /*above=*/!GoesUp(round));
    // The root has just sent nothing up, and turns round without a second hand-off.
    if (sources.empty() && round == 1 && !HasRoot(shape_.kind)) return SendRound(member);
    progress.tokens = std::max<uint32_t>(1, static_cast<uint32_t>(sources.size()));
    if (sources.empty()) member.HandOff(0);
    for (const uint32_t source : sources) {
      if (member.Receive(source, round)) OnReceived(member, round);
    }
  }

  void OnReceived(Member& member, uint32_t slot) const override {
    const CollectiveKind kind = shape_.kind;
    const bool sums =
        kind == CollectiveKind::kAllReduce || kind == CollectiveKind::kReduce || kind == CollectiveKind::kReduceScatter;
    const bool charged_again = shape_.conventions.uneven_reductions && kind == CollectiveKind::kAllReduce &&
                               !nodes_[member.index()].children.empty();
    member.HandOff(sums && (GoesUp(slot) || charged_again) ? EdgeBytes(member.index(), /*round=*/0) : 0);
  }

  void OnToken(Member& member) const override {
    if (--member.progress().tokens == 0) SendRound(member);
  }

  void OnDelivered(Member& member) const override {
    if (--member.progress().pending == 0) EndRound(member);
  }

  uint64_t message_count() const override { return uint64_t{rounds_} * (shape_.members - 1); }

 private:
  static constexpr uint32_t kNoParent = UINT32_MAX;

  struct Node {
    uint32_t parent = kNoParent;
    uint32_t depth = 0;
    uint32_t below = 1;  // members in its subtree
    absl::InlinedVector<uint32_t, 2> children;
  };

  bool GoesUp(uint32_t round) const {
    if (!HasRoot(shape_.kind)) return round == 0;
    return shape_.kind == CollectiveKind::kReduce || shape_.kind == CollectiveKind::kGather;
  }

  std::span<const uint32_t> Neighbours(uint32_t member, bool above) const {
    const Node& node = nodes_[member];
    if (!above) return node.children;
    return {&node.parent, node.parent == kNoParent ? 0U : 1U};
  }

  // What the edge above `child` carries.
  Bytes EdgeBytes(uint32_t child, uint32_t round) const {
    const Bytes below = nodes_[child].below;
    const Bytes others = shape_.members - below;
    const Bytes block = shape_.bytes / shape_.members;
    switch (shape_.kind) {
      case CollectiveKind::kBroadcast:
      case CollectiveKind::kReduce:
        return (shape_.bytes + round) / rounds_;
      case CollectiveKind::kGather:
      case CollectiveKind::kAllGather:
        return shape_.bytes * (GoesUp(round) ? below : others);
      case CollectiveKind::kScatter:
      case CollectiveKind::kReduceScatter:
        return GoesUp(round) ? shape_.bytes : block * below;
      case CollectiveKind::kAllToAll:
        return block * below * others;
      default:
        return shape_.bytes;
    }
  }

  void SendRound(Member& member) const {
    PhaseProgress& progress = member.progress();
    const uint32_t round = progress.started;
    const bool up = GoesUp(round);
    // With a root, nothing comes back to hold a sender up but the delivery itself.
    const bool awaited = HasRoot(shape_.kind);
    const std::span<const uint32_t> targets = Neighbours(member.index(), /*above=*/up);
    for (const uint32_t target : targets)
      member.Send(target, round, EdgeBytes(up ? member.index() : target, round), awaited);
    progress.pending = awaited ? static_cast<uint32_t>(targets.size()) : 0;
    if (progress.pending == 0) EndRound(member);
  }

  void EndRound(Member& member) const {
    if (++member.progress().started == rounds_) return member.Finish();
    Start(member);
  }

  PhaseShape shape_;
  std::vector<Node> nodes_;
  uint32_t rounds_ = 0;
};

}  // namespace

std::unique_ptr<Algorithm> MakeTree(const PhaseShape& shape, std::span<const TreeEdge> edges) {
  if (shape.kind == CollectiveKind::kAllReduce && !shape.conventions.plain_trees && SliceCount(shape.bytes, 1) > 1) {
    return MakePipelinedAllReduce(shape, edges);
  }
  return std::make_unique<Tree>(shape, edges);
}

}  // namespace orrery::cluster
