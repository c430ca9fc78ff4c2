// A 64-bit length, a JSON object of that length that places each tensor, and the row-major data.
#include <cstring>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/gnn/model/state_dict.h"

namespace orrery::gnn {
namespace {

NumberType TypeNamed(std::string_view name) {
  if (name == "F32") return NumberType::kFloat32;
  if (name == "F16") return NumberType::kFloat16;
  if (name == "BF16") return NumberType::kBFloat16;
  return name == "F64" ? NumberType::kFloat64 : NumberType::kOther;
}

bool ReadSizes(const Value* list, std::vector<int64_t>& sizes) {
  if (list == nullptr) return false;
  for (const Value& item : list->items) {
    if (!absl::SimpleAtoi(item.text, &sizes.emplace_back()) || sizes.back() < 0) return false;
  }
  return true;
}

bool ReadTensor(const Value& entry, std::string_view data, StoredTensor& tensor) {
  const Value* type = entry.Find("dtype");
  std::vector<int64_t> range;
  if (type == nullptr || !ReadSizes(entry.Find("shape"), tensor.shape) ||
      !ReadSizes(entry.Find("data_offsets"), range) || range.size() != 2 || range[0] > range[1] ||
      range[1] > std::ssize(data)) {
    return false;
  }
  tensor.type = TypeNamed(type->text);
  tensor.bytes = data.substr(range[0], range[1] - range[0]);
  tensor.strides.assign(tensor.shape.size(), 1);
  for (int64_t i = std::ssize(tensor.shape) - 1; i > 0; --i) {
    if (__builtin_mul_overflow(tensor.strides[i], tensor.shape[i], &tensor.strides[i - 1])) return false;
  }
  return FitToStorage(tensor, 0);
}

}  // namespace

absl::StatusOr<ModelFile> ReadSafetensors(std::string_view bytes) {
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  if (length > bytes.size()) return BadInput("the file is truncated within its safetensors header");
  ASSIGN_OR_RETURN(const Value header, ParseJsonObject("the safetensors header", bytes.substr(0, length)));
  ModelFile file;
  for (const Value& entry : header.items) {
    if (entry.key == "__metadata__") {
      if (const Value* program = entry.Find("orrery.program")) file.program = program->text;
    } else if (!ReadTensor(entry, bytes.substr(length), file.tensors[entry.key])) {
      return BadInput("the file is truncated or damaged: it does not hold all of ", Quoted(entry.key));
    }
  }
  return file;
}

}  // namespace orrery::gnn
