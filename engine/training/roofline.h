// How long kernels take on one GPU, in ns.
//
// A matrix product runs as tiles of 128 x 128, one on each processor at a time. It pays for whole tiles, for half a
// wave of idle processors at its end, and for filling each tile's pipeline, so small products are less efficient.
// It cannot be faster than reading and writing its matrices. Fused attention runs a tile of queries past their keys in
// the same way. Everything else is bound by memory.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/training/hardware.h"
#include "engine/training/precision.h"

namespace orrery::training {

class Roofline {
 public:
  explicit Roofline(const Hardware& hardware)
      : hardware_(hardware),
        attention_ns_(1 / (hardware.Peak(Precision::kBf16) * hardware.software.attention_efficiency)),
        byte_ns_(1 / (hardware.memory_rate * hardware.software.memory_efficiency)),
        kernel_ns_(hardware.software.kernel_us * 1e3) {}

  // `batch` products of an m x k and a k x n matrix. The GPU must have the precision.
  double Matmul(double m, double n, double k, double batch = 1, Precision precision = Precision::kBf16) const {
    const NumberFormat& format = FormatOf(precision);
    const Software& software = hardware_.software;
    const double rate = hardware_.Peak(precision) * software.matmul_efficiency *
                        (precision == Precision::kBf16 ? 1 : software.narrow_efficiency * format.efficiency);
    const double tiles = batch * std::ceil(m / kTile) * std::ceil(n / kTile) + hardware_.processors / 2;
    const double flops = tiles * 2 * kTile * kTile * (k + kPipelineDepth * kValueBytes / format.bytes);
    const double bytes = batch * (kValueBytes * m * n + format.bytes * (m + n) * k);
    return std::max(flops / rate, bytes * byte_ns_) + kernel_ns_;
  }

  // Forward, for `queries` in all heads together. `width` is the mean size of a key and a value.
  double FusedAttention(double queries, double keys_of_each, double width) const {
    const double tiles = std::ceil(queries / kTile) + hardware_.processors / 2;
    return tiles * kTile * (keys_of_each + kAttentionRamp) * 4 * std::max(width, kSoftmaxWidth) * attention_ns_ +
           kernel_ns_;
  }

  double Memory(double bytes, double kernels = 1) const { return bytes * byte_ns_ + kernels * kernel_ns_; }

 private:
  static constexpr double kTile = 128;
  static constexpr double kPipelineDepth = 64;
  // A tile's start and its masked diagonal take as long as this many keys.
  static constexpr double kAttentionRamp = 256;
  // Narrower heads wait for their exponentials. FlashAttention-3 reaches two thirds of its rate at a width of 64.
  static constexpr double kSoftmaxWidth = 96;

  const Hardware& hardware_;
  double attention_ns_;
  double byte_ns_;
  double kernel_ns_;
};

}  // namespace orrery::training
