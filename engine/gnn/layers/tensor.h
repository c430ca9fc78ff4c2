// A model's weights, held by libtorch, whose headers are too slow to include in ours. Each call runs on the calling
// thread alone. All are thread-safe, and may throw.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/gnn/layers/rows.h"

namespace at {
class Tensor;
}

namespace orrery::gnn {

enum class NumberType : uint8_t { kFloat16, kBFloat16, kFloat32, kFloat64, kOther };

// Bytes in a value; 0 for kOther.
int SizeOf(NumberType type);

// A tensor as it lies in a model file. Every element is within `bytes`.
struct StoredTensor {
  NumberType type = NumberType::kOther;
  std::string_view bytes;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In elements.
};

// Immutable, contiguous float32 values. Cheap to copy.
class Tensor {
 public:
  explicit Tensor(const StoredTensor& stored);
  explicit Tensor(const at::Tensor& tensor);
  Tensor(const std::vector<int64_t>& shape, std::span<const float> values);
  static Tensor Filled(const std::vector<int64_t>& shape, float value);

  int dimensions() const;
  int size(int dimension) const;
  std::span<const float> values() const;
  const at::Tensor& torch() const { return *tensor_; }

 private:
  std::shared_ptr<const at::Tensor> tensor_;
};

// Adds rows of zeros, up to `rows` in all.
Tensor Padded(const Tensor& tensor, int rows);

// Keeps libtorch and oneDNN from starting threads of their own for this one.
void StayOnThisThread();

}  // namespace orrery::gnn
