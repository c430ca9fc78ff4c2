#include "engine/training/layout_text.h"

#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

using google::protobuf::FieldDescriptor;

const FieldDescriptor* FieldNamed(std::string_view name) {
  const FieldDescriptor* field = v1::Layout::descriptor()->FindFieldByName(name);
  ABSL_CHECK(field != nullptr) << name;
  return field;
}

std::string TextOf(std::string_view name, const v1::Layout& message) {
  const FieldDescriptor* field = FieldNamed(name);
  const auto& reflection = *v1::Layout::GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.GetBool(message, field) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_UINT32:
      return absl::StrCat(reflection.GetUInt32(message, field));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return ExactText(reflection.GetDouble(message, field));
    default:
      return reflection.GetString(message, field);
  }
}

}  // namespace

std::vector<std::string_view> NamesOf(Modules modules, std::span<const std::string_view> names) {
  std::vector<std::string_view> some;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((modules >> bit & 1) != 0) some.push_back(names[bit]);
  }
  return some;
}

absl::Status SetField(std::string_view name, std::string_view text, v1::Layout& message) {
  const FieldDescriptor* field = FieldNamed(name);
  const auto& reflection = *v1::Layout::GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: {
      ASSIGN_OR_RETURN(const bool on, ParseSwitch(text));
      reflection.SetBool(&message, field, on);
      break;
    }
    case FieldDescriptor::CPPTYPE_UINT32: {
      ASSIGN_OR_RETURN(const int64_t count, ParseWhole(text, 0, 1 << 30));
      reflection.SetUInt32(&message, field, static_cast<uint32_t>(count));
      break;
    }
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      ASSIGN_OR_RETURN(const double number, ParseNumber(text, 0, 1e9));
      reflection.SetDouble(&message, field, number);
      break;
    }
    default:
      reflection.SetString(&message, field, ToValidUtf8(text));
  }
  return absl::OkStatus();
}

void Describe(const Layout& layout, v1::Layout& message) {
  message.set_world(layout.world());
  message.set_tp(layout.tp);
  message.set_cp(layout.cp);
  message.set_dp(layout.dp);
  message.set_pp(layout.pp);
  message.set_ep(layout.ep);
  message.set_etp(layout.etp);
  message.set_global_batch(layout.global_batch());
  message.set_micro_batch(layout.micro_batch);
  message.set_interleave(layout.interleave);
  message.set_stage_layers(absl::StrJoin(layout.chunk_layers, ","));
  message.set_schedule(NameIn(kScheduleNames, layout.schedule));
  message.set_precision(NameIn(kPrecisionNames, layout.precision));
  message.set_recompute(NameIn(kRecomputeNames, layout.recompute));
  message.set_recompute_modules(absl::StrJoin(NamesOf(layout.recomputed, kModuleNames), ","));
  message.set_dispatcher(NameIn(kDispatcherNames, layout.dispatcher));
  message.set_cp_comm(NameIn(kContextExchangeNames, layout.context_exchange));
  message.set_loss(NameIn(kLossNames, layout.loss));
  message.set_sequence_parallel(layout.sequence_parallel);
  message.set_zero(layout.zero);
  message.set_overlap(layout.overlap);
  message.set_tp_overlap(layout.tp_overlap);
  message.set_ep_overlap(layout.ep_overlap);
  message.set_pp_overlap(layout.pp_overlap);
  message.set_mtp(layout.predictions);
  message.set_lora_rank(layout.lora_rank);
  message.set_offload_optimizer(layout.offload);
  message.set_expert_imbalance(layout.expert_imbalance);
}

// Defaults depend on other options, so each is left out only if the layout then resolves as before.
std::string OptionsOf(const Layout& layout, const Model& model, const Framework& framework) {
  v1::Layout whole;
  Describe(layout, whole);
  v1::Layout needed = whole;
  needed.clear_world();
  std::vector<std::string> options;
  for (const std::string_view name : {"tp",
                                      "cp",
                                      "pp",
                                      "dp",
                                      "ep",
                                      "etp",
                                      "interleave",
                                      "micro_batch",
                                      "global_batch",
                                      "precision",
                                      "zero",
                                      "recompute",
                                      "recompute_modules",
                                      "sequence_parallel",
                                      "schedule",
                                      "stage_layers",
                                      "dispatcher",
                                      "cp_comm",
                                      "loss",
                                      "overlap",
                                      "tp_overlap",
                                      "ep_overlap",
                                      "pp_overlap",
                                      "mtp",
                                      "lora_rank",
                                      "offload_optimizer",
                                      "expert_imbalance"}) {
    v1::Layout fewer = needed;
    v1::Layout::GetReflection()->ClearField(&fewer, FieldNamed(name));
    v1::Layout resolved;
    if (const absl::StatusOr<Layout> same = ResolveLayout(fewer, model, framework); same.ok())
      Describe(*same, resolved);
    if (name != "global_batch" && resolved.SerializeAsString() == whole.SerializeAsString()) {
      needed = std::move(fewer);
      continue;
    }
    const std::string value = TextOf(name, whole);
    options.push_back(absl::StrCat("--", absl::StrReplaceAll(name, {{"_", "-"}}),
                                   value == "true"    ? ""
                                   : value == "false" ? "=false"
                                                      : " " + value));
  }
  return absl::StrJoin(options, " ");
}

}  // namespace orrery::training
