#include "engine/gnn/import/sizing.h"

#include <algorithm>

namespace orrery::gnn {
namespace {

constexpr int kUsualWidth = 256;
constexpr Bytes kModelAndThreads = 20 * kMiB;
constexpr Bytes kLeastPassMemory = 4 * kMiB;

// Two small partitions fit in memory with halos of twice their size, which is quickest. A graph that would have many
// gets larger ones, for larger writes to each halo. A round holds one of those, however large its halo.
constexpr int64_t kSmallPartsInMemory = 8;
constexpr int64_t kLargePartsInMemory = 3;
constexpr int64_t kDensePartsInMemory = 2;
constexpr int64_t kMostSmallParts = 64;
constexpr int64_t kLargestSmallPart = 262'144;

}  // namespace

Sizing::Sizing(Bytes budget, int features, bool weighted)
    : memory_(std::max(budget - kProcessBytes - kModelAndThreads, kLeastPassMemory)),
      width_(std::max(kUsualWidth, features)),
      edge_bytes_(sizeof(uint32_t) + (weighted ? sizeof(float) : 0)) {}

Bytes Sizing::RoundBytes(PartSize targets, int width) const {
  return targets.nodes * (RowBytes(width) + 2 * Bytes{sizeof(Degree)}) + targets.edges * edge_bytes_;
}

int Sizing::ChooseParts(PartSize graph) const {
  const Bytes bytes = RoundBytes(graph, width_);
  const int64_t small =
      std::max(CeilDiv(bytes, memory_ / kSmallPartsInMemory), CeilDiv(graph.nodes, kLargestSmallPart));
  const int64_t parts = std::max(std::min(small, kMostSmallParts), CeilDiv(bytes, memory_ / kLargePartsInMemory));
  return static_cast<int>(std::min({parts, CeilDiv(graph.nodes, kTileRows), int64_t{kMostParts}}));
}

std::vector<int64_t> Sizing::CutDenseParts(const std::vector<PartSize>& parts) const {
  std::vector<int64_t> sizes;
  int64_t more_allowed = kMostParts - std::ssize(parts);
  for (const PartSize& part : parts) {
    const int64_t pieces = std::min({CeilDiv(RoundBytes(part, width_), memory_ / kDensePartsInMemory),
                                     CeilDiv(part.nodes, kTileRows), 1 + more_allowed});
    more_allowed -= pieces - 1;
    for (int64_t piece = 0; piece < pieces; ++piece) sizes.push_back((part.nodes + piece) / pieces);
  }
  return sizes;
}

bool Sizing::FeaturesNeedHalos(const Layout& layout) const {
  if (layout.slots * layout.feature_format().row_bytes() <= memory_ * 7 / 8) return false;
  const int64_t scans = CeilDiv(RoundBytes({layout.slots, layout.edges}, layout.features), memory_ * 4 / 5);
  int64_t with_halos = 0;
  for (const Part& part : layout.parts) with_halos += layout.SourceRows(part);
  // A pass that scans reads each node's own row once more.
  return with_halos < (scans + 1) * layout.slots;
}

}  // namespace orrery::gnn
