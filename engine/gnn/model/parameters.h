// A model file's tensors by name, and a record of which have been used.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/gnn/layers/tensor.h"

namespace orrery::gnn {

using StateDict = std::map<std::string, StoredTensor>;

// The tensors below one prefix, such as "convs.0.". Taking one removes it, so what stays in the dict is unused.
// Errors name the key.
class Parameters {
 public:
  static constexpr int64_t kAny = -1;

  Parameters(StateDict& dict, std::string prefix) : dict_(dict), prefix_(std::move(prefix)) {}

  Parameters Below(const std::string& name) const { return {dict_, prefix_ + name + "."}; }
  const std::string& prefix() const { return prefix_; }

  bool Has(const std::string& name) const { return dict_.contains(prefix_ + name); }

  // Fails unless the tensor has this shape and holds finite floats.
  absl::StatusOr<Tensor> Take(const std::string& name, const std::vector<int64_t>& shape);
  absl::StatusOr<std::optional<Tensor>> TakeIfPresent(const std::string& name, const std::vector<int64_t>& shape);
  absl::StatusOr<Tensor> TakeOr(float fill, const std::string& name, const std::vector<int64_t>& shape);

  void Drop(const std::string& name) { dict_.erase(prefix_ + name); }

 private:
  StateDict& dict_;
  std::string prefix_;
};

}  // namespace orrery::gnn
