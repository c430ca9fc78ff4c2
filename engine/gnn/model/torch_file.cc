// torch.save writes a zip archive of STEM/data.pkl and a file STEM/data/KEY for each storage. libtorch's own reader
// fails on an OrderedDict, on tensors saved from a GPU, and on most checkpoints.
#include <algorithm>
#include <set>

#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/model/pickle.h"
#include "engine/gnn/model/state_dict.h"
#include "engine/gnn/model/zip.h"

namespace orrery::gnn {
namespace {

using Kind = PickleValue::Kind;
using Members = std::map<std::string_view, ZipMember>;

constexpr int kDeepestCheckpoint = 4;

// The call that rebuilds a tensor, or a Parameter's tensor; null for any other value.
const PickleValue* AsTensor(const PickleValue* value) {
  if (value->kind != Kind::kCall || value->items.empty()) return nullptr;
  if (value->text.starts_with("torch._utils._rebuild_parameter")) value = value->items[0];
  return value->kind == Kind::kCall && value->text.starts_with("torch._utils._rebuild_") ? value : nullptr;
}

NumberType TypeOfStorage(std::string_view storage) {
  if (storage == "torch.FloatStorage") return NumberType::kFloat32;
  if (storage == "torch.HalfStorage") return NumberType::kFloat16;
  if (storage == "torch.BFloat16Storage") return NumberType::kBFloat16;
  return storage == "torch.DoubleStorage" ? NumberType::kFloat64 : NumberType::kOther;
}

std::vector<int64_t> Numbers(const PickleValue& sequence) {
  std::vector<int64_t> numbers;
  numbers.reserve(sequence.items.size());
  for (const PickleValue* item : sequence.items) numbers.push_back(item->number);
  return numbers;
}

// The arguments are (storage, offset, shape, strides, ...), and a storage is ("storage", type, key, device, size).
bool ReadTensor(const PickleValue& call, const Members& members, std::string_view stem, StoredTensor& tensor) {
  if (call.items.size() < 4 || call.items[0]->items.size() < 3) return true;  // Sparse, say: of no use as a weight.
  const std::vector<PickleValue*>& storage = call.items[0]->items;
  const auto member = members.find(absl::StrCat(stem, "data/", storage[2]->text));
  if (member == members.end() || !member->second.IsIntact()) return false;
  tensor = {TypeOfStorage(storage[1]->text), member->second.bytes, Numbers(*call.items[2]), Numbers(*call.items[3])};
  return FitToStorage(tensor, call.items[1]->number);
}

// Finds the dicts that hold tensors under dotted names, as a model's does and an optimizer's does not.
class StateSearch {
 public:
  void Visit(const PickleValue& value, const std::string& path, int depth) {
    if (depth > kDeepestCheckpoint || !seen_.insert(&value).second) return;
    const auto below = [&](const std::string& name) { return path.empty() ? name : absl::StrCat(path, ".", name); };
    for (size_t i = 0; value.kind == Kind::kSequence && i < value.items.size(); ++i) {
      Visit(*value.items[i], below(absl::StrCat(i)), depth + 1);
    }
    for (size_t i = 0; value.kind == Kind::kDict && i < value.items.size(); i += 2) {
      const PickleValue& key = *value.items[i];
      if (AsTensor(value.items[i + 1]) != nullptr && key.text.find('.') != std::string::npos) found[path] = &value;
      Visit(*value.items[i + 1], below(key.kind == Kind::kInteger ? absl::StrCat(key.number) : key.text), depth + 1);
    }
  }

  std::map<std::string, const PickleValue*> found;

 private:
  std::set<const PickleValue*> seen_;
};

}  // namespace

absl::StatusOr<std::map<std::string, StateDict>> ReadTorchFile(std::string_view bytes) {
  ASSIGN_OR_RETURN(const Members members, ListZip(bytes));
  const auto index =
      std::ranges::find_if(members, [](const auto& member) { return member.first.ends_with("/data.pkl"); });
  if (index == members.end()) return BadInput("this zip archive has no data.pkl, so torch.save did not write it");
  if (!index->second.IsIntact()) return BadInput("the file is damaged: data.pkl does not match its checksum");
  const std::string_view stem = index->first.substr(0, index->first.rfind('/') + 1);
  if (const auto order = members.find(absl::StrCat(stem, "byteorder"));
      order != members.end() && order->second.bytes == "big") {
    return BadInput("the file was saved on a big-endian machine; save it again as safetensors");
  }
  ASSIGN_OR_RETURN(const Pickle pickle, ReadPickle(index->second.bytes));
  StateSearch search;
  search.Visit(*pickle.root, "", 0);
  if (search.found.empty()) {
    return BadInput(
        "the file holds no state_dict. If it holds a whole model, which only running its code could load, "
        "save it again with orrery.save_model");
  }
  std::map<std::string, StateDict> entries;
  for (const auto& [path, state] : search.found) {
    for (size_t i = 0; i < state->items.size(); i += 2) {
      const std::string& key = state->items[i]->text;
      const PickleValue* call = AsTensor(state->items[i + 1]);
      if (call != nullptr && !ReadTensor(*call, members, stem, entries[path][key])) {
        return BadInput("the file is damaged: the values of ", Quoted(key), " are missing or fail their checksum");
      }
    }
  }
  return entries;
}

}  // namespace orrery::gnn
