#pragma once

#include <memory>
#include <optional>

#include "engine/gnn/layers/tensor.h"

namespace orrery::gnn {

// Whether a Linear of this precision rounds its inputs and weights to it. That is for bfloat16, on a processor with AMX
// or AVX-512 BF16. Sums are float32 in any case.
bool MultipliesIn16Bits(Precision precision);

// out = in * weight^T + bias, on one tile, by oneDNN, which on AMD processors is over twice as fast as MKL. The
// weights are rearranged once for its kernel. Thread-safe, and cheap to copy.
class Linear {
 public:
  enum class Mode : uint8_t { kOverwrite, kAddToOutput };

  // `weight` is [outputs, inputs].
  Linear(const Tensor& weight, const std::optional<Tensor>& bias, Precision precision, Mode mode = Mode::kOverwrite);

  void Apply(Rows in, Rows out) const;

  int outputs() const { return outputs_; }

 private:
  struct Kernel;

  std::shared_ptr<const Kernel> kernel_;
  int outputs_;
};

}  // namespace orrery::gnn
