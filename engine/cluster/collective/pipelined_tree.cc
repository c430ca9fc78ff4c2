// With a tree of depth D, a member at depth d handles slice r - (D - d) on its way up in round r, and slice r - (D + d)
// on its way down. What it sends in one round, its neighbour receives in the next.
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/cluster/collective/tree.h"

namespace orrery::cluster {
namespace {

class PipelinedAllReduce final : public Algorithm {
 public:
  PipelinedAllReduce(const PhaseShape& shape, std::span<const TreeEdge> edges)
      : bytes_(shape.bytes), nodes_(shape.members) {
    for (const auto [parent, child] : edges) {
      nodes_[parent].children.push_back(child);
      nodes_[child].parent = parent;
      nodes_[child].depth = nodes_[parent].depth + 1;
      depth_ = std::max(depth_, nodes_[child].depth);
    }
    slices_ = SliceCount(bytes_, 2 * depth_ - 1);
  }

  void Start(Member& member) const override {
    PhaseProgress& progress = member.progress();
    const Node& node = nodes_[member.index()];
    const uint32_t round = progress.started;
    const bool from_children = !node.children.empty() && UpSlice(node, round) < slices_;
    const bool from_parent = node.depth > 0 && DownSlice(node, round) < slices_;
    progress.tokens = static_cast<uint32_t>(from_children ? node.children.size() : 0) + (from_parent ? 1 : 0);
    if (progress.tokens == 0) {
      progress.tokens = 1;
      return member.HandOff(0);
    }
    for (const uint32_t child : node.children) {
      if (from_children && member.Receive(child, Slot(round, kUp))) OnReceived(member, Slot(round, kUp));
    }
    if (from_parent && member.Receive(node.parent, Slot(round, kDown))) OnReceived(member, Slot(round, kDown));
  }

  void OnReceived(Member& member, uint32_t slot) const override {
    member.HandOff(slot % 2 == kUp ? bytes_ / slices_ : 0);
  }

  void OnToken(Member& member) const override {
    PhaseProgress& progress = member.progress();
    if (--progress.tokens > 0) return;
    const Node& node = nodes_[member.index()];
    const auto send = [&](uint32_t peer, Direction direction, uint32_t slice) {
      if (slice >= slices_) return;
      member.Send(peer, Slot(progress.started + 1, direction), (bytes_ + slice) / slices_, /*awaited=*/true);
      ++progress.pending;
    };
    if (node.depth > 0) send(node.parent, kUp, UpSlice(node, progress.started));
    for (const uint32_t child : node.children) send(child, kDown, DownSlice(node, progress.started));
    if (progress.pending == 0) EndRound(member);
  }

  void OnDelivered(Member& member) const override {
    if (--member.progress().pending == 0) EndRound(member);
  }

  uint64_t message_count() const override { return uint64_t{2} * slices_ * (nodes_.size() - 1); }
  uint32_t fan_out() const override { return 2; }

 private:
  enum Direction : uint8_t { kUp, kDown };

  struct Node {
    uint32_t parent = 0;
    uint32_t depth = 0;
    absl::InlinedVector<uint32_t, 2> children;
  };

  static uint32_t Slot(uint32_t round, Direction direction) { return 2 * round + direction; }

  // Before the first slice these wrap round, and so lie past the last.
  uint32_t UpSlice(const Node& node, uint32_t round) const { return round - (depth_ - node.depth); }
  uint32_t DownSlice(const Node& node, uint32_t round) const { return round - (depth_ + node.depth); }

  void EndRound(Member& member) const {
    if (DownSlice(nodes_[member.index()], ++member.progress().started) == slices_) return member.Finish();
    Start(member);
  }

  Bytes bytes_;
  std::vector<Node> nodes_;
  uint32_t depth_ = 0;
  uint32_t slices_ = 0;
};

}  // namespace

std::unique_ptr<Algorithm> MakePipelinedAllReduce(const PhaseShape& shape, std::span<const TreeEdge> edges) {
  return std::make_unique<PipelinedAllReduce>(shape, edges);
}

}  // namespace orrery::cluster
