#include "engine/gnn/layers/aggregate.h"

#include <algorithm>
#include <type_traits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace orrery::gnn {
namespace {

// As many whole cache lines as leave two of AVX's registers free, or half of AVX-512's.
template <typename Vector>
constexpr int kMostRegisters = sizeof(Vector) == 16   ? 12
                               : sizeof(Vector) == 32 ? 14
                                                      : 16;

using Floats128 = float __attribute__((vector_size(16), may_alias));
using Floats256 = float __attribute__((vector_size(32), may_alias));
using Floats512 = float __attribute__((vector_size(64), may_alias));

template <typename Vector>
[[gnu::always_inline]] inline void LoadValues(const float* values, Vector& vector) {
  vector = *reinterpret_cast<const Vector*>(values);
}

template <typename Value>
  requires(sizeof(Value) == 2)
inline void LoadValues(const Value* values, Floats128& vector) {
  for (int i = 0; i < 4; ++i) vector[i] = static_cast<float>(values[i]);
}

#ifdef __x86_64__
[[gnu::target("avx2,f16c")]] inline void LoadValues(const Float16* values, Floats256& vector) {
  vector = _mm256_cvtph_ps(*reinterpret_cast<const __m128i*>(values));
}

[[gnu::target("avx2,f16c")]] inline void LoadValues(const BFloat16* values, Floats256& vector) {
  vector = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(*reinterpret_cast<const __m128i*>(values)), 16));
}

// The forms with a mask, here a full one, spare a false warning of GCC's.
[[gnu::target("avx512f")]] inline void LoadValues(const Float16* values, Floats512& vector) {
  vector = _mm512_maskz_cvtph_ps(0xffff, *reinterpret_cast<const __m256i*>(values));
}

[[gnu::target("avx512f")]] inline void LoadValues(const BFloat16* values, Floats512& vector) {
  const __m512i words = _mm512_maskz_cvtepu16_epi32(0xffff, *reinterpret_cast<const __m256i*>(values));
  vector = _mm512_castsi512_ps(_mm512_maskz_slli_epi32(0xffff, words, 16));
}
#endif

// Keeps kCount vectors of one node's totals in registers while its edges go by.
template <typename Vector, typename Value, Reduction kReduction, bool kWeighted, int kCount>
[[gnu::always_inline]] inline void FoldColumns(const Neighbours& neighbours, std::span<const uint32_t> sources,
                                               int column, float* totals) {
  constexpr int kLanes = sizeof(Vector) / sizeof(float);
  constexpr int kColumns = kCount * kLanes;
  Vector* const stored = reinterpret_cast<Vector*>(totals + column);
  Vector held[kCount];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) held[i] = stored[i];
  const float* weights = neighbours.WeightsOf(sources);
  for (const uint32_t& source : sources) {
    const float weight = kWeighted ? *weights++ : 1;
    const Value* ahead = neighbours.row<Value>((&source)[kPrefetchEdges]) + column;
#pragma GCC unroll 16
    for (int line = 0; line < kColumns; line += 64 / sizeof(Value)) __builtin_prefetch(ahead + line);
    if constexpr (sizeof(Value) == 2) __builtin_prefetch(ahead + kColumns - 1);  // It may start in mid-line.
    const Value* row = neighbours.row<Value>(source) + column;
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) {
      Vector message = {};
      LoadValues(row + i * kLanes, message);
      if constexpr (kWeighted) message *= weight;
      if constexpr (kReduction == Reduction::kSum) held[i] += message;
      if constexpr (kReduction == Reduction::kMax) held[i] = message > held[i] ? message : held[i];
      if constexpr (kReduction == Reduction::kMin) held[i] = message < held[i] ? message : held[i];
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) stored[i] = held[i];
}

// Takes the columns from `column` on in runs of kCount vectors, and leaves the rest to a shorter run.
template <typename Vector, typename Value, Reduction kReduction, bool kWeighted, int kCount>
[[gnu::always_inline]] inline void FoldTile(const Neighbours& neighbours, Rows totals, int column = 0) {
  constexpr int kColumns = kCount * sizeof(Vector) / sizeof(float);
  for (; column + kColumns <= StrideOf(totals.width); column += kColumns) {
    for (int node = 0; node < kTileRows; ++node) {
      if (neighbours.sources[node].empty()) continue;
      FoldColumns<Vector, Value, kReduction, kWeighted, kCount>(neighbours, neighbours.sources[node], column,
                                                                totals.row(node));
    }
  }
  constexpr int kStep = kCount == 16 ? 8 : kRowAlignment * sizeof(float) / sizeof(Vector);  // Fewer to compile.
  if constexpr (kCount > kStep)
    FoldTile<Vector, Value, kReduction, kWeighted, kCount - kStep>(neighbours, totals, column);
}

template <typename Vector, typename Value>
[[gnu::always_inline]] inline void FoldValues(Reduction reduction, const Neighbours& neighbours, Rows totals) {
  // The rarer kinds take shorter runs, of which there are fewer to compile.
  constexpr int kShort = 4;
  constexpr bool kFloats = std::is_same_v<Value, float>;
  constexpr int kLong = kFloats || sizeof(Vector) > sizeof(Floats128) ? kMostRegisters<Vector> : kShort;
  const bool weighted = neighbours.weights != nullptr;
  if (reduction == Reduction::kMax && weighted) {
    FoldTile<Vector, Value, Reduction::kMax, true, kShort>(neighbours, totals);
  } else if (reduction == Reduction::kMax) {
    FoldTile<Vector, Value, Reduction::kMax, false, kFloats ? kLong : kShort>(neighbours, totals);
  } else if (reduction == Reduction::kMin && weighted) {
    FoldTile<Vector, Value, Reduction::kMin, true, kShort>(neighbours, totals);
  } else if (reduction == Reduction::kMin) {
    FoldTile<Vector, Value, Reduction::kMin, false, kShort>(neighbours, totals);
  } else if (weighted) {
    FoldTile<Vector, Value, Reduction::kSum, true, kLong>(neighbours, totals);
  } else {
    FoldTile<Vector, Value, Reduction::kSum, false, kLong>(neighbours, totals);
  }
}

template <typename Vector>
[[gnu::always_inline]] inline void Fold(Reduction reduction, const Neighbours& neighbours, Rows totals) {
  if (neighbours.precision == Precision::kFloat16) return FoldValues<Vector, Float16>(reduction, neighbours, totals);
  if (neighbours.precision == Precision::kBFloat16) return FoldValues<Vector, BFloat16>(reduction, neighbours, totals);
  FoldValues<Vector, float>(reduction, neighbours, totals);
}

#ifdef __x86_64__
[[gnu::target("avx512f"), gnu::flatten]] void Fold512(Reduction reduction, const Neighbours& neighbours, Rows totals) {
  Fold<Floats512>(reduction, neighbours, totals);
}

[[gnu::target("avx2,f16c"), gnu::flatten]] void Fold256(Reduction reduction, const Neighbours& neighbours,
                                                        Rows totals) {
  Fold<Floats256>(reduction, neighbours, totals);
}
#endif

}  // namespace

VectorSize WidestVectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return VectorSize::kBits512;
  if (__builtin_cpu_supports("avx2")) return VectorSize::kBits256;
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
