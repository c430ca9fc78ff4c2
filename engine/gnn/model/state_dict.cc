#include "engine/gnn/model/state_dict.h"

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::gnn {
namespace {

constexpr size_t kMostChoicesShown = 12;

std::string Dotted(const std::string& path) { return path.empty() ? "" : path + "."; }

StateDict Below(const StateDict& dict, std::string_view prefix) {
  StateDict below;
  for (const auto& [key, tensor] : dict) {
    if (key.starts_with(prefix)) below.emplace(key.substr(prefix.size()), tensor);
  }
  return below;
}

std::string ListChoices(const std::set<std::string>& choices) {
  std::vector<std::string> shown;
  for (const std::string& choice : choices) {
    if (shown.size() < kMostChoicesShown) shown.push_back(Quoted(choice));
  }
  return absl::StrCat(absl::StrJoin(shown, ", "), shown.size() < choices.size() ? " and more" : "");
}

absl::StatusOr<ModelFile> ChooseWeights(const std::map<std::string, StateDict>& entries, std::string_view state_key) {
  const std::string wanted(absl::StripSuffix(state_key, "."));
  if (entries.contains(wanted)) return ModelFile{entries.at(wanted)};
  const std::string prefix = Dotted(wanted);
  StateDict chosen;
  std::set<std::string> matches;
  std::set<std::string> prefixes;
  for (const auto& [path, dict] : entries) {
    const std::string entry = Dotted(path);
    const std::string_view rest = absl::StripPrefix(prefix, entry);
    if (StateDict below = Below(dict, rest); !below.empty()) {
      matches.emplace(absl::StripSuffix(absl::StrCat(entry, rest), "."));
      chosen = std::move(below);
    }
    for (const auto& [key, tensor] : dict) prefixes.insert(entry + key.substr(0, key.find('.')));
  }
  if (matches.size() == 1) return ModelFile{std::move(chosen)};
  if (matches.empty()) {
    return BadInput("no weight is under ", Quoted(wanted), "; `state_key` may name ", ListChoices(prefixes));
  }
  return BadInput("the checkpoint has weights under ", ListChoices(matches), "; name one of these with `state_key`");
}

}  // namespace

absl::StatusOr<ModelFile> ReadModelFile(std::string_view bytes, std::string_view state_key) {
  if (bytes.starts_with("PK\3\4")) {
    ASSIGN_OR_RETURN(const auto entries, ReadTorchFile(bytes));
    return ChooseWeights(entries, state_key);
  }
  if (bytes.size() > 8 && bytes[8] == '{') {
    ASSIGN_OR_RETURN(ModelFile file, ReadSafetensors(bytes));
    if (file.program) return file;
    return ChooseWeights({{"", std::move(file.tensors)}}, state_key);
  }
  if (bytes.starts_with('\x80')) {
    return BadInput("this is a bare pickle, as PyTorch wrote before 1.6; save the state_dict again with torch.save");
  }
  return BadInput("this is neither a torch.save file nor a safetensors file");
}

bool FitToStorage(StoredTensor& tensor, int64_t offset) {
  constexpr size_t kMostDimensions = 64;
  const int size = SizeOf(tensor.type);
  if (size == 0) return true;
  if (offset < 0 || tensor.shape.size() != tensor.strides.size() || tensor.shape.size() > kMostDimensions) return false;
  // Doubles cannot overflow, and are exact for any size that passes.
  double span = 1;
  double count = 1;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] < 0 || tensor.strides[i] < 0) return false;
    span += static_cast<double>(tensor.shape[i] - 1) * static_cast<double>(tensor.strides[i]);
    count *= static_cast<double>(tensor.shape[i]);
  }
  if (count == 0) return true;
  if (count > span || (static_cast<double>(offset) + span) * size > static_cast<double>(tensor.bytes.size()))
    return false;
  tensor.bytes = tensor.bytes.substr(offset * size, static_cast<size_t>(span) * size);
  return true;
}

}  // namespace orrery::gnn
