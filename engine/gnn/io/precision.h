// The forms in which rows are stored. Arithmetic is in float32 whatever the form.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "base/units.h"

namespace orrery::gnn {

enum class Precision : uint8_t { kFloat32, kFloat16, kBFloat16 };

constexpr Bytes ValueBytes(Precision precision) { return precision == Precision::kFloat32 ? 4 : 2; }

struct Float16 {
  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    // Shifting leaves a float that is 2^112 too small, subnormal or not.
    float value = std::bit_cast<float>(magnitude << 13) * 0x1p112F;
    if (magnitude >= 0x7c00) value = std::bit_cast<float>(0x7f800000U | (magnitude << 13));
    return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | (bits & 0x8000U) << 16);
  }

  uint16_t bits;
};

struct BFloat16 {
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// The least magnitude that float16 rounds to infinity.
inline constexpr float kFloat16Overflow = 65520;

// Rounds to the nearest, and ties to even.
void Narrow(Precision precision, std::span<const float> values, void* stored);
void Widen(Precision precision, const void* stored, std::span<float> values);

}  // namespace orrery::gnn
