// How long kernels take on one GPU, in ns.
//
// A matrix product runs as tiles of 128 x 128, one on each processor at a time. It pays for whole tiles, for half a
// wave of idle processors at its end, and for filling each tile's pipeline, so small products are less efficient.
// It cannot be faster than reading and writing its matrices. Everything else is bound by memory.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/training/hardware.h"

namespace orrery::training {

class Roofline {
 public:
  explicit Roofline(const Hardware& hardware)
      : processors_(hardware.processors),
        matmul_ns_(1 / (hardware.flops_per_ns * hardware.software.matmul_efficiency)),
        attention_ns_(1 / (hardware.flops_per_ns * hardware.software.attention_efficiency)),
        byte_ns_(1 / (hardware.memory_rate * hardware.software.memory_efficiency)),
        kernel_ns_(hardware.software.kernel_us * 1e3) {}

  // `batch` products of an m x k and a k x n matrix of 16-bit values.
  double Matmul(double m, double n, double k, double batch = 1) const {
    const double tiles = batch * std::ceil(m / kTile) * std::ceil(n / kTile) + processors_ / 2;
    const double flops = tiles * 2 * kTile * kTile * (k + kPipelineDepth);
    return std::max(flops * matmul_ns_, 2 * batch * (m * n + m * k + n * k) * byte_ns_) + kernel_ns_;
  }

  // The two products that give the gradients of Matmul()'s inputs.
  double MatmulBackward(double m, double n, double k, double batch = 1) const {
    return Matmul(m, k, n, batch) + Matmul(n, k, m, batch);
  }

  double FusedAttention(double flops) const { return flops * attention_ns_ + kernel_ns_; }
  double Memory(double bytes, int kernels = 1) const { return bytes * byte_ns_ + kernels * kernel_ns_; }

 private:
  static constexpr double kTile = 128;
  static constexpr double kPipelineDepth = 64;

  double processors_;
  double matmul_ns_;
  double attention_ns_;
  double byte_ns_;
  double kernel_ns_;
};

}  // namespace orrery::training
