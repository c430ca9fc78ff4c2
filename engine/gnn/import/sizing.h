// What an import decides for the inferences to come, which it expects to have its own budget and layers of usual width.
#pragma once

#include <vector>

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/partition/partition.h"

namespace orrery::gnn {

class Sizing {
 public:
  Sizing(Bytes budget, int features, bool weighted);

  int ChooseParts(PartSize graph) const;

  // The nodes of each part, once any whose edges make it too large for one round is cut into equal ones.
  std::vector<int64_t> CutDenseParts(const std::vector<PartSize>& parts) const;

  // Whether a layer that takes the features as they are would read less with halos than without.
  bool FeaturesNeedHalos(const Layout& layout) const;

 private:
  // What a pass holds for these targets while their sources go by.
  Bytes RoundBytes(PartSize targets, int width) const;

  Bytes memory_;  // For a pass's buffers.
  int width_;
  Bytes edge_bytes_;
};

}  // namespace orrery::gnn
