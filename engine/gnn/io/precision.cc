#include "engine/gnn/io/precision.h"

#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace orrery::gnn {
namespace {

uint16_t ToBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return (is_nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

[[gnu::always_inline]] inline void NarrowFrom(size_t at, Precision precision, std::span<const float> values,
                                              uint16_t* stored) {
  if (precision == Precision::kBFloat16) {
    for (; at < values.size(); ++at) stored[at] = ToBFloat16(values[at]);
  } else {
    for (; at < values.size(); ++at) stored[at] = std::bit_cast<uint16_t>(static_cast<_Float16>(values[at]));
  }
}

[[gnu::always_inline]] inline void WidenFrom(size_t at, Precision precision, const uint16_t* stored,
                                             std::span<float> values) {
  if (precision == Precision::kBFloat16) {
    for (; at < values.size(); ++at) values[at] = static_cast<float>(BFloat16{stored[at]});
  } else {
    for (; at < values.size(); ++at) values[at] = static_cast<float>(Float16{stored[at]});
  }
}

#ifdef __x86_64__
// Every processor with AVX2 has F16C.
[[gnu::target("avx2,f16c")]] void Narrow256(Precision precision, std::span<const float> values, uint16_t* stored) {
  size_t at = 0;
  for (; precision == Precision::kFloat16 && at + 8 <= values.size(); at += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(stored + at),
                     _mm256_cvtps_ph(_mm256_loadu_ps(&values[at]), _MM_FROUND_TO_NEAREST_INT));
  }
  NarrowFrom(at, precision, values, stored);
}

// The instruction takes values below 1.2e-38 for zero, so from the first of those on, the plain loop gives the same
// bits as on other processors.
[[gnu::target("avx512bf16,avx512dq")]] void NarrowToBFloat16(std::span<const float> values, uint16_t* stored) {
  constexpr int kSubnormal = 0x20;
  size_t at = 0;
  for (; at + 16 <= values.size(); at += 16) {
    const __m512 vector = _mm512_loadu_ps(&values[at]);
    if (_mm512_fpclass_ps_mask(vector, kSubnormal) != 0) break;
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(stored + at), reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(vector)));
  }
  NarrowFrom(at, Precision::kBFloat16, values, stored);
}

[[gnu::target("avx2,f16c")]] void Widen256(Precision precision, const uint16_t* stored, std::span<float> values) {
  size_t at = 0;
  for (; precision == Precision::kFloat16 && at + 8 <= values.size(); at += 8) {
    _mm256_storeu_ps(&values[at], _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(stored + at))));
  }
  WidenFrom(at, precision, stored, values);
}
#endif

}  // namespace

void Narrow(Precision precision, std::span<const float> values, void* stored) {
  if (precision == Precision::kFloat32) {
    std::memcpy(stored, values.data(), values.size_bytes());
    return;
  }
#ifdef __x86_64__
  if (precision == Precision::kBFloat16 && __builtin_cpu_supports("avx512bf16")) {
    return NarrowToBFloat16(values, static_cast<uint16_t*>(stored));
  }
  if (__builtin_cpu_supports("avx2")) return Narrow256(precision, values, static_cast<uint16_t*>(stored));
#endif
  NarrowFrom(0, precision, values, static_cast<uint16_t*>(stored));
}

void Widen(Precision precision, const void* stored, std::span<float> values) {
  if (precision == Precision::kFloat32) {
    std::memcpy(values.data(), stored, values.size_bytes());
    return;
  }
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return Widen256(precision, static_cast<const uint16_t*>(stored), values);
#endif
  WidenFrom(0, precision, static_cast<const uint16_t*>(stored), values);
}

}  // namespace orrery::gnn
