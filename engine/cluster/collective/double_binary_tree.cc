// Two binary trees in which the leaves of one are the inner nodes of the other. Successive chunks alternate between
// them, so that every member both sends and receives at its full rate.
#include "engine/cluster/collective/tree.h"
#include "engine/cluster/nccl/double_tree.h"

namespace orrery::cluster {
namespace {

// Hangs the balanced search tree over [begin, end) under `parent`.
void AddBalanced(uint32_t parent, uint32_t begin, uint32_t end, std::vector<TreeEdge>& edges) {
  if (begin == end) return;
  const uint32_t middle = begin + (end - begin) / 2;
  edges.push_back({parent, middle});
  AddBalanced(middle, begin, middle, edges);
  AddBalanced(middle, middle + 1, end, edges);
}

// Parents come before their children.
std::vector<TreeEdge> ComplementaryTree(uint32_t members, bool second) {
  std::vector<std::vector<uint32_t>> children(members);
  std::vector<uint32_t> reached;
  for (uint32_t member = 0; member < members; ++member) {
    const std::optional<uint32_t> parent = nccl::ParentInDoubleTree(member, members, second);
    (parent ? children[*parent] : reached).push_back(member);
  }
  std::vector<TreeEdge> edges;
  for (size_t next = 0; next < reached.size(); ++next) {
    const uint32_t parent = reached[next];
    for (const uint32_t child : children[parent]) edges.push_back({parent, reached.emplace_back(child)});
  }
  return edges;
}

}  // namespace

std::unique_ptr<Algorithm> MakeDoubleBinaryTree(const PhaseShape& shape) {
  const uint32_t n = shape.members;
  if (!shape.conventions.plain_trees && !HasRoot(shape.kind))
    return MakeTree(shape, ComplementaryTree(n, shape.second_tree));
  std::vector<TreeEdge> edges;
  if (shape.second_tree || HasRoot(shape.kind)) {
    AddBalanced(0, 1, n, edges);
  } else {
    AddBalanced(n - 1, 0, n - 1, edges);
  }
  if (HasRoot(shape.kind) && !shape.second_tree) {
    // Both trees have to start at member 0, so the others trade roles by moving up one place.
    const auto moved = [n](uint32_t member) { return member == 0 ? 0 : member % (n - 1) + 1; };
    for (TreeEdge& edge : edges) edge = {moved(edge.parent), moved(edge.child)};
  }
  return MakeTree(shape, edges);
}

}  // namespace orrery::cluster
