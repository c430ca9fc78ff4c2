// Folds neighbours' rows into a tile's running totals, with the widest vectors that the processor has.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "engine/gnn/layers/rows.h"

namespace orrery::gnn {

// Some edges of a tile, whose sources are in memory.
struct Neighbours {
  // `Value` is the type of the precision.
  template <typename Value = float>
  const Value* row(uint32_t source) const {
    return static_cast<const Value*>(rows) + (source - first_source) * stride;
  }

  // Of a part of one of the lists. Null if all are 1.
  const float* WeightsOf(std::span<const uint32_t> list) const {
    return weights != nullptr ? weights + (list.data() - edges) : nullptr;
  }

  // For each node. The lists lie in one array, in this order, which can be read kPrefetchEdges past the last of them.
  std::array<std::span<const uint32_t>, kTileRows> sources;
  const void* rows = nullptr;  // That of `first_source` comes first.
  int64_t first_source = 0;
  int64_t stride = 0;
  const uint32_t* edges = nullptr;  // That array,
  const float* weights = nullptr;   // and one beside it.
  Precision precision = Precision::kFloat32;
};

// How many edges ahead a row is asked for. Memory's latency, not arithmetic, bounds these loops.
inline constexpr int kPrefetchEdges = 8;

// A mean is a sum until it is finished.
enum class Reduction : uint8_t { kSum, kMean, kMax, kMin };

// The total of no values.
constexpr float IdentityOf(Reduction reduction) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return reduction == Reduction::kMax ? -kInfinity : reduction == Reduction::kMin ? kInfinity : 0;
}

// Every size gives the same bits, as each column is added up in the order of the edges.
enum class VectorSize : uint8_t { kBits128, kBits256, kBits512 };
VectorSize WidestVectors();

void Aggregate(Reduction reduction, const Neighbours& neighbours, Rows totals, VectorSize size = WidestVectors());

}  // namespace orrery::gnn
