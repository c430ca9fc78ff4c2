#include "engine/gnn/partition/adjacency.h"

#include <algorithm>
#include <numeric>

namespace orrery::gnn {

absl::StatusOr<Adjacency> Adjacency::Build(Workspace& workspace, int64_t nodes, const EdgeScan& scan, Bytes scratch) {
  Array<int64_t> offsets(nodes + 1);
  RETURN_IF_ERROR(scan([&](std::span<const Edge> edges) {
    for (size_t i = 0; i < edges.size(); ++i) {
      if (i + 2 * kEdgesAhead < edges.size()) __builtin_prefetch(&offsets[edges[i + 2 * kEdgesAhead].target + 1]);
      ++offsets[edges[i].target + 1];
    }
  }));
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const int64_t total = offsets[nodes];

  constexpr Bytes kEntry = sizeof(uint32_t);
  ASSIGN_OR_RETURN(BlockFile file, BlockFile::Create(workspace, workspace.folder / "adjacency", total * kEntry));
  RemoveTree(file.path());
  // The window is a range of the file, not of nodes, so no hub is too large for it.
  const Array<uint32_t> window(std::min(total, RoundDown(scratch, kBlockBytes) / kEntry));
  const Array<int64_t> cursors(nodes);
  struct Place {
    int64_t at = 0;  // First among the cursors, then in the window.
    uint32_t source = 0;
  };
  std::vector<Place> places;
  for (int64_t begin = 0; begin < total; begin += window.size()) {
    const auto size = static_cast<uint64_t>(std::min(window.size(), total - begin));
    const uint32_t first = std::ranges::upper_bound(offsets, begin) - offsets.begin() - 1;
    const uint32_t count = std::ranges::lower_bound(offsets, begin + size) - offsets.begin() - first;
    for (uint32_t i = 0; i < count; ++i) cursors[i] = offsets[first + i] - begin;
    RETURN_IF_ERROR(scan([&](std::span<const Edge> edges) {
      // Three short loops, in each of which many misses of the cache overlap.
      places.resize(edges.size());
      size_t found = 0;
      for (const Edge edge : edges) {
        places[found] = {edge.target - first, edge.source};
        found += edge.target - first < count ? 1 : 0;
      }
      places.resize(found + 2 * kEdgesAhead);
      for (size_t i = 0; i < found; ++i) {
        __builtin_prefetch(cursors.data() + places[i + 2 * kEdgesAhead].at);
        places[i].at = cursors[places[i].at]++;
      }
      for (size_t i = 0; i < found; ++i) {
        __builtin_prefetch(window.data() + places[i + 2 * kEdgesAhead].at);
        if (static_cast<uint64_t>(places[i].at) < size) window[places[i].at] = places[i].source;
      }
    }));
    RETURN_IF_ERROR(file.Write(begin * kEntry, window.data(), static_cast<Bytes>(size) * kEntry));
  }
  return Adjacency(std::move(offsets), std::move(file));
}

int64_t Adjacency::LongestList() const {
  int64_t longest = 0;
  for (int64_t node = 0; node < nodes(); ++node) longest = std::max(longest, degree(node));
  return longest;
}

}  // namespace orrery::gnn
