#include "engine/gnn/model/plain_stack.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/model/architecture.h"

namespace orrery::gnn {
namespace {

constexpr size_t kMostKeysShown = 4;

absl::Status RefuseUnused(const StateDict& dict) {
  if (dict.empty()) return absl::OkStatus();
  std::vector<std::string> keys;
  for (const auto& [key, tensor] : dict) {
    if (keys.size() < kMostKeysShown) keys.push_back(Quoted(key));
  }
  return BadInput("no layer of a plain stack uses ", absl::StrJoin(keys, ", "),
                  dict.size() > keys.size() ? absl::StrCat(" and ", dict.size() - keys.size(), " more") : "",
                  ". Save the model with orrery.save_model, or, if forward() does not use these, "
                  "name the prefix of the model's own weights with `state_key`");
}

// Makes `layer` take the output of `program`.
absl::Status Splice(const Program& layer, Program& program) {
  const int offset = program.output;
  for (Step step : std::span(layer.steps).subspan(1)) {
    for (int& input : step.inputs) input += offset;
    RETURN_IF_ERROR(program.Add(std::move(step)).status());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PlainStack> ReadPlainStack(StateDict dict, const StackOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<LayerKeys> keys, RecogniseLayers(dict));
  StackParts parts;
  parts.batch_norm = std::ranges::any_of(dict, [](const auto& entry) { return entry.first.ends_with("running_mean"); });
  // Backwards, since a layer may need to know the width that the next one takes.
  std::vector<Program> layers;
  std::optional<int> next_input;
  for (size_t i = keys.size(); i-- > 0;) {
    Parameters parameters(dict, keys[i].prefix);
    ASSIGN_OR_RETURN(Program layer, keys[i].kind->make(parameters, options, next_input));
    if (const int outputs = layer.width(layer.output); next_input.value_or(outputs) != outputs) {
      return BadInput(Quoted(keys[i].prefix), " gives ", outputs, " values, but ", Quoted(keys[i + 1].prefix),
                      " takes ", *next_input, ", so this is no plain stack; save the model with orrery.save_model");
    }
    if (keys[i].norm_prefix)
      RETURN_IF_ERROR(AppendBatchNorm({dict, *keys[i].norm_prefix}, options.batch_norm_eps, layer));
    RETURN_IF_ERROR(Append(next_input ? options.activation : options.final_activation, layer));
    next_input = layer.width(0);
    layers.push_back(std::move(layer));
    parts.sage |= keys[i].kind->make == PlainSage;
    parts.attention |= keys[i].kind->make == PlainGat;
  }
  RETURN_IF_ERROR(RefuseUnused(dict));
  Program program(*next_input);
  for (size_t i = 0; i < keys.size(); ++i) {
    const int input = program.output;
    RETURN_IF_ERROR(Splice(layers[keys.size() - 1 - i], program));
    program.layers.push_back({std::string(keys[i].kind->name), input, program.output});
  }
  return PlainStack{std::move(program), parts};
}

}  // namespace orrery::gnn
