#include "engine/gnn/layers/tensor.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstring>

namespace orrery::gnn {
namespace {

at::ScalarType TorchType(NumberType type) {
  switch (type) {
    case NumberType::kFloat16:
      return at::kHalf;
    case NumberType::kBFloat16:
      return at::kBFloat16;
    case NumberType::kFloat64:
      return at::kDouble;
    default:
      return at::kFloat;
  }
}

at::Tensor Load(const StoredTensor& stored) {
  StayOnThisThread();
  // A copy, since the file's bytes need not be aligned.
  const at::Tensor flat = at::empty({std::ssize(stored.bytes) / SizeOf(stored.type)}, TorchType(stored.type));
  std::memcpy(flat.data_ptr(), stored.bytes.data(), flat.nbytes());
  return flat.as_strided(stored.shape, stored.strides).to(at::kFloat);
}

}  // namespace

int SizeOf(NumberType type) {
  return type == NumberType::kOther ? 0 : static_cast<int>(c10::elementSize(TorchType(type)));
}

void StayOnThisThread() {
  [[maybe_unused]] static const bool chosen = (at::set_num_threads(1), true);
  [[maybe_unused]] thread_local const bool applied = (at::init_num_threads(), true);
}

Tensor::Tensor(const StoredTensor& stored) : Tensor(Load(stored)) {}
Tensor::Tensor(const at::Tensor& tensor) : tensor_(std::make_shared<at::Tensor>(tensor.contiguous())) {}

Tensor::Tensor(const std::vector<int64_t>& shape, std::span<const float> values) : Tensor(Filled(shape, 0)) {
  std::ranges::copy(values, tensor_->mutable_data_ptr<float>());
}

Tensor Tensor::Filled(const std::vector<int64_t>& shape, float value) {
  return Tensor(at::empty(shape, at::kFloat).fill_(value));
}

int Tensor::dimensions() const { return static_cast<int>(tensor_->dim()); }
int Tensor::size(int dimension) const { return static_cast<int>(tensor_->size(dimension)); }

std::span<const float> Tensor::values() const {
  return {tensor_->const_data_ptr<float>(), static_cast<size_t>(tensor_->numel())};
}

Tensor Padded(const Tensor& tensor, int rows) {
  if (rows == tensor.size(0)) return tensor;
  std::vector<int64_t> shape = tensor.torch().sizes().vec();
  shape[0] = rows - shape[0];
  return Tensor(at::cat({tensor.torch(), Tensor::Filled(shape, 0).torch()}));
}

}  // namespace orrery::gnn
