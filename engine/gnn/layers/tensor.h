// A model's weights.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/gnn/layers/rows.h"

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
  Tensor(const std::vector<int64_t>& shape, std::span<const float> values);
  static Tensor Filled(const std::vector<int64_t>& shape, float value);

  int dimensions() const { return static_cast<int>(shape_.size()); }
  int size(int dimension) const { return static_cast<int>(shape_.at(dimension)); }
  std::span<const float> values() const { return *values_; }

  // As a matrix, with zeros added up to this shape. For one row, its own shape does not matter.
  Tensor Padded(int rows, int columns) const;

 private:
  Tensor(std::vector<int64_t> shape, float value);

  std::vector<int64_t> shape_;
  std::shared_ptr<std::vector<float>> values_;
};

}  // namespace orrery::gnn
