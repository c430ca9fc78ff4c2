#include "engine/gnn/model/parameters.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::gnn {
namespace {

std::string ShapeText(const std::vector<int64_t>& shape) {
  const auto append = [](std::string* out, int64_t size) { *out += size < 0 ? "any" : absl::StrCat(size); };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", append), "]");
}

}  // namespace

absl::StatusOr<Tensor> Parameters::Take(const std::string& name, const std::vector<int64_t>& shape) {
  const std::string key = Quoted(prefix_ + name);
  const StateDict::node_type entry = dict_.extract(prefix_ + name);
  if (entry.empty()) return BadInput("the weight ", key, " is missing");
  const StoredTensor& stored = entry.mapped();
  const auto fits = [](int64_t size, int64_t wanted) {
    return wanted == kAny ? size > 0 && size <= kWidestRow : size == wanted;
  };
  if (!std::ranges::equal(stored.shape, shape, fits)) {
    return BadInput(key, " has the shape ", ShapeText(stored.shape), " where ", ShapeText(shape), " is needed");
  }
  if (stored.type == NumberType::kOther) return BadInput(key, " does not hold floats of 16, 32 or 64 bits");
  Tensor tensor(stored);
  if (!std::ranges::all_of(tensor.values(), [](float value) { return std::isfinite(value); })) {
    return BadInput(key, " holds NaN or infinity");
  }
  return tensor;
}

absl::StatusOr<std::optional<Tensor>> Parameters::TakeIfPresent(const std::string& name,
                                                                const std::vector<int64_t>& shape) {
  if (!Has(name)) return std::nullopt;
  return Take(name, shape);
}

absl::StatusOr<Tensor> Parameters::TakeOr(float fill, const std::string& name, const std::vector<int64_t>& shape) {
  return Has(name) ? Take(name, shape) : Tensor::Filled(shape, fill);
}

}  // namespace orrery::gnn
