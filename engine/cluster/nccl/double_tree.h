// Two binary trees over the same members, such that nobody has children in both (Sanders, Speck and Träff, 2009).
// With half of the data on each, a member sends and receives twice the data at most, however many there are.
//
//   0-------+                 +-------7      In the first, a member's height is that of its lowest set bit, so the odd
//       +---4---+         +---3---+          ones are leaves. The second is its mirror image if the count is even, and
//     +-2-+   +-6-+     +-1-+   +-5-+        is otherwise moved on by one, which leaves only member 0 with children
//     1   3   5   7     0   2   4   6        in both.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

namespace orrery::cluster::nccl {

// Nothing for the root.
constexpr std::optional<uint32_t> ParentInDoubleTree(uint32_t member, uint32_t count, bool second) {
  const bool mirrored = count % 2 == 0;
  const uint32_t place = !second ? member : mirrored ? count - 1 - member : (member + count - 1) % count;
  if (place == 0) return std::nullopt;
  const uint32_t bit = place & -place;
  const uint32_t in_full_tree = (place ^ bit) | bit << 1;
  const uint32_t parent = in_full_tree < count ? in_full_tree : place ^ bit;
  return !second ? parent : mirrored ? count - 1 - parent : (parent + 1) % count;
}

constexpr uint32_t DoubleTreeDepth(uint32_t count) { return std::bit_width(count - 1); }

}  // namespace orrery::cluster::nccl
