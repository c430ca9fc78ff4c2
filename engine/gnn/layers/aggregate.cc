#include "engine/gnn/layers/aggregate.h"

#include <algorithm>

namespace orrery::gnn {
namespace {

// As many as leave two of AVX's registers free, up to eight cache lines of a row.
template <typename Vector>
constexpr int kMostRegisters = std::min<int>(14, 512 / sizeof(Vector));

using Floats128 = float __attribute__((vector_size(16), may_alias));
using Floats256 = float __attribute__((vector_size(32), may_alias));
using Floats512 = float __attribute__((vector_size(64), may_alias));

// Keeps kCount vectors of one node's totals in registers while its edges go by.
template <typename Vector, Reduction kReduction, bool kWeighted, int kCount>
[[gnu::always_inline]] inline void FoldColumns(const Neighbours& neighbours, std::span<const uint32_t> sources,
                                               int column, float* totals) {
  constexpr int kColumns = kCount * sizeof(Vector) / sizeof(float);
  Vector* const stored = reinterpret_cast<Vector*>(totals + column);
  Vector held[kCount];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) held[i] = stored[i];
  const float* weights = neighbours.WeightsOf(sources);
  for (const uint32_t& source : sources) {
    const float weight = kWeighted ? *weights++ : 1;
    const float* ahead = neighbours.row((&source)[kPrefetchEdges]) + column;
#pragma GCC unroll 16
    for (int line = 0; line < kColumns; line += kRowAlignment) __builtin_prefetch(ahead + line);
    const Vector* row = reinterpret_cast<const Vector*>(neighbours.row(source) + column);
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) {
      const Vector message = kWeighted ? row[i] * weight : row[i];
      if constexpr (kReduction == Reduction::kSum) held[i] += message;
      if constexpr (kReduction == Reduction::kMax) held[i] = message > held[i] ? message : held[i];
      if constexpr (kReduction == Reduction::kMin) held[i] = message < held[i] ? message : held[i];
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) stored[i] = held[i];
}

// Takes the columns from `column` on in runs of kCount vectors, and leaves the rest to a shorter run.
template <typename Vector, Reduction kReduction, bool kWeighted, int kCount = kMostRegisters<Vector>>
[[gnu::always_inline]] inline void FoldTile(const Neighbours& neighbours, Rows totals, int column = 0) {
  constexpr int kColumns = kCount * sizeof(Vector) / sizeof(float);
  for (; column + kColumns <= StrideOf(totals.width); column += kColumns) {
    for (int node = 0; node < kTileRows; ++node) {
      if (neighbours.sources[node].empty()) continue;
      FoldColumns<Vector, kReduction, kWeighted, kCount>(neighbours, neighbours.sources[node], column,
                                                         totals.row(node));
    }
  }
  if constexpr (kCount > 1) FoldTile<Vector, kReduction, kWeighted, kCount - 1>(neighbours, totals, column);
}

template <typename Vector>
[[gnu::always_inline]] inline void Fold(Reduction reduction, const Neighbours& neighbours, Rows totals) {
  // The rarer kinds take shorter runs, of which there are fewer to compile.
  constexpr int kShortRun = 4;
  const bool weighted = neighbours.weights != nullptr;
  if (reduction == Reduction::kMax && weighted) {
    FoldTile<Vector, Reduction::kMax, true, kShortRun>(neighbours, totals);
  } else if (reduction == Reduction::kMax) {
    FoldTile<Vector, Reduction::kMax, false>(neighbours, totals);
  } else if (reduction == Reduction::kMin && weighted) {
    FoldTile<Vector, Reduction::kMin, true, kShortRun>(neighbours, totals);
  } else if (reduction == Reduction::kMin) {
    FoldTile<Vector, Reduction::kMin, false, kShortRun>(neighbours, totals);
  } else if (weighted) {
    FoldTile<Vector, Reduction::kSum, true>(neighbours, totals);
  } else {
    FoldTile<Vector, Reduction::kSum, false>(neighbours, totals);
  }
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] void Fold512(Reduction reduction, const Neighbours& neighbours, Rows totals) {
  Fold<Floats512>(reduction, neighbours, totals);
}

[[gnu::target("avx")]] void Fold256(Reduction reduction, const Neighbours& neighbours, Rows totals) {
  Fold<Floats256>(reduction, neighbours, totals);
}
#endif

}  // namespace

VectorSize WidestVectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return VectorSize::kBits512;
  if (__builtin_cpu_supports("avx")) return VectorSize::kBits256;
#endif
  return VectorSize::kBits128;
}

void Aggregate(Reduction reduction, const Neighbours& neighbours, Rows totals, [[maybe_unused]] VectorSize size) {
#ifdef __x86_64__
  if (size == VectorSize::kBits512) return Fold512(reduction, neighbours, totals);
  if (size == VectorSize::kBits256) return Fold256(reduction, neighbours, totals);
#endif
  Fold<Floats128>(reduction, neighbours, totals);
}

}  // namespace orrery::gnn
