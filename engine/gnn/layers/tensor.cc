#include "engine/gnn/layers/tensor.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

namespace orrery::gnn {
namespace {

// The file's bytes need not be aligned.
template <typename Value>
float ElementOf(std::string_view bytes, int64_t index) {
  Value value;
  std::memcpy(&value, bytes.data() + index * sizeof(Value), sizeof(Value));
  return static_cast<float>(value);
}

float ElementOf(const StoredTensor& stored, int64_t index) {
  switch (stored.type) {
    case NumberType::kFloat16:
      return ElementOf<Float16>(stored.bytes, index);
    case NumberType::kBFloat16:
      return ElementOf<BFloat16>(stored.bytes, index);
    case NumberType::kFloat64:
      return ElementOf<double>(stored.bytes, index);
    default:
      return ElementOf<float>(stored.bytes, index);
  }
}

// Writes the elements below `dimension` in row-major order, and returns their end.
float* CopyElements(const StoredTensor& stored, size_t dimension, int64_t first, float* out) {
  if (dimension == stored.shape.size()) {
    *out = ElementOf(stored, first);
    return out + 1;
  }
  for (int64_t i = 0; i < stored.shape[dimension]; ++i) {
    out = CopyElements(stored, dimension + 1, first + i * stored.strides[dimension], out);
  }
  return out;
}

}  // namespace

int SizeOf(NumberType type) {
  constexpr std::array kSizes = {2, 2, 4, 8, 0};
  return kSizes[static_cast<int>(type)];
}

Tensor::Tensor(std::vector<int64_t> shape, float value)
    : shape_(std::move(shape)),
      values_(std::make_shared<std::vector<float>>(
          std::accumulate(shape_.begin(), shape_.end(), size_t{1}, std::multiplies()), value)) {}

Tensor::Tensor(const StoredTensor& stored) : Tensor(stored.shape, 0.0F) {
  if (!values_->empty()) CopyElements(stored, 0, 0, values_->data());
}

Tensor::Tensor(const std::vector<int64_t>& shape, std::span<const float> values) : Tensor(shape, 0.0F) {
  std::ranges::copy(values, values_->begin());
}

Tensor Tensor::Filled(const std::vector<int64_t>& shape, float value) { return {shape, value}; }

Tensor Tensor::Padded(int rows, int columns) const {
  const int64_t width = dimensions() == 2 && rows > 1 ? size(1) : std::ssize(*values_);
  if (width == columns && std::ssize(*values_) == int64_t{rows} * columns) return *this;
  Tensor padded = Filled({rows, columns}, 0);
  for (int64_t row = 0; row * width < std::ssize(*values_); ++row) {
    std::copy_n(values_->begin() + row * width, width, padded.values_->begin() + row * columns);
  }
  return padded;
}

}  // namespace orrery::gnn
