// The formats in which a layer's matrix products can run. All else stays in 16 bits, and so does the output layer.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace orrery::training {

inline constexpr double kValueBytes = 2;

enum class Precision : uint8_t { kBf16, kFp8, kMxFp8, kNvFp4 };
inline constexpr std::array<std::string_view, 4> kPrecisionNames = {"bf16", "fp8", "mxfp8", "nvfp4"};

struct NumberFormat {
  double bytes = kValueBytes;  // of a value, with its share of a block's scale
  double cast_bytes = 0;       // read and written to cast one value for both of its products
  // Of a weight that replicas gather. A shard of the optimizer cuts through blocks, so those travel uncast.
  double gathered_bytes = kValueBytes;
  double efficiency = 1;  // of a product, beside one in fp8; fitted to the published runs
};

// To 4 bits, a value is read twice, since it is first rotated and measured.
inline constexpr NumberFormat kNumberFormats[] = {{},
                                                  {1, 4, 1, 1},
                                                  {1 + 1.0 / 32, 4 + 2.0 / 32, kValueBytes, 0.96},
                                                  {0.5 + 1.0 / 16, 5 + 2.0 / 16, kValueBytes, 0.8}};

constexpr const NumberFormat& FormatOf(Precision precision) { return kNumberFormats[static_cast<size_t>(precision)]; }

}  // namespace orrery::training
