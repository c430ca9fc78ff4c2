#include "engine/gnn/model/architecture.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::gnn {
namespace {

constexpr std::array kKinds = {LayerKind{"GraphSAGE", "lin_l.weight", PlainSage}, LayerKind{"GAT", "att_src", PlainGat},
                               LayerKind{"GIN", "eps", PlainGin}, LayerKind{"GCN", "lin.weight", PlainGcn}};
constexpr const char* kDigits = "0123456789";

// A prefix, taken apart at its last number: "convs.12." has the stem "convs." and the number 12.
struct Module {
  std::string prefix;
  std::string stem;
  int64_t number = -1;
  const LayerKind* kind = nullptr;
};

void AddModules(const StateDict& dict, std::string_view marker, const LayerKind* kind, std::vector<Module>& modules) {
  for (const auto& [key, tensor] : dict) {
    if (key != marker && !key.ends_with(absl::StrCat(".", marker))) continue;
    Module module = {.prefix = key.substr(0, key.size() - marker.size()), .kind = kind};
    if (std::ranges::count(modules, module.prefix, &Module::prefix) > 0) continue;
    const size_t end = module.prefix.find_last_of(kDigits) + 1;
    const size_t begin = end == 0 ? 0 : module.prefix.find_last_not_of(kDigits, end - 1) + 1;
    module.stem = module.prefix.substr(0, begin);
    if (!absl::SimpleAtoi(module.prefix.substr(begin, end - begin), &module.number)) module.number = -1;
    modules.push_back(std::move(module));
  }
}

absl::Status PutInOrder(std::vector<Module>& modules) {
  std::ranges::stable_sort(modules, {}, &Module::number);
  for (size_t i = 1; i < modules.size(); ++i) {
    if (modules[i].stem != modules[0].stem || modules[i].number == modules[i - 1].number) {
      return BadInput("the names do not show whether ", Quoted(modules[i - 1].prefix), " or ",
                      Quoted(modules[i].prefix),
                      " comes first; number the layers in one series, such as convs.0, convs.1 or conv1, conv2");
    }
  }
  return absl::OkStatus();
}

// The layer that a BatchNorm follows, or -1.
int64_t OwnerOf(size_t index, const std::vector<Module>& norms, const std::vector<Module>& layers) {
  const Module& norm = norms[index];
  const int64_t before = std::ranges::count_if(layers, [&](const Module& layer) { return layer.number < norm.number; });
  // They are steps of one Sequential.
  if (norm.stem == layers[0].stem && std::ranges::count(layers, norm.number, &Module::number) == 0) return before - 1;
  const auto has_twin = [&](const Module& one) { return std::ranges::count(layers, one.number, &Module::number) > 0; };
  // Lists count from 0 and names such as conv1 from 1, so numbers pair up only within one style.
  if (norm.stem.ends_with('.') == layers[0].stem.ends_with('.') && std::ranges::all_of(norms, has_twin)) return before;
  return norms.size() == layers.size() || norms.size() + 1 == layers.size() ? static_cast<int64_t>(index) : -1;
}

}  // namespace

absl::StatusOr<std::vector<LayerKeys>> RecogniseLayers(const StateDict& dict) {
  std::vector<Module> layers;
  for (const LayerKind& kind : kKinds) AddModules(dict, kind.marker, &kind, layers);
  // A model's own final Linear is often called `lin`, as a GCN layer's is.
  if (layers.size() > 1) {
    std::erase_if(layers, [&](const Module& layer) {
      return dict.contains(layer.prefix + "lin.bias") && layer.kind->make == PlainGcn;
    });
  }
  if (layers.empty()) {
    return BadInput("no key is that of a SAGEConv, GCNConv, GATConv or GINConv layer",
                    dict.empty() ? "" : "; the first is " + Quoted(dict.begin()->first));
  }
  RETURN_IF_ERROR(PutInOrder(layers));

  std::vector<Module> norms;
  AddModules(dict, "running_mean", nullptr, norms);
  std::erase_if(norms, [&](const Module& norm) {
    return std::ranges::any_of(layers,
                               [&](const Module& layer) { return norm.prefix.starts_with(layer.prefix + "nn."); });
  });
  RETURN_IF_ERROR(PutInOrder(norms));

  std::vector<LayerKeys> result;
  result.reserve(layers.size());
  for (const Module& layer : layers) result.push_back({layer.kind, layer.prefix});
  for (size_t i = 0; i < norms.size(); ++i) {
    const int64_t owner = OwnerOf(i, norms, layers);
    if (owner < 0 || result[owner].norm_prefix) {
      return BadInput("the names do not show which layer the BatchNorm ", Quoted(norms[i].prefix), " follows");
    }
    result[owner].norm_prefix = norms[i].prefix;
  }
  return result;
}

}  // namespace orrery::gnn
