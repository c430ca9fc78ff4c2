#include "client/cli/flag_names.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/message.h"

namespace orrery::cli {
namespace {

using FieldAndFlag = std::pair<std::string_view, std::string_view>;

// Any other flag is its field's name with hyphens, and perhaps without its unit.
constexpr FieldAndFlag kIrregularFlags[] = {
    {"calibrations", "--calibration"},
    {"checkpoint_ns", "--checkpoint-time"},
    {"collective_optimization", "--coll-opt"},
    {"dimensions", "--transformer"},
    {"dynamic_pfc", "--pfc-dyn"},
    {"fabric", "--phys-topo"},
    {"gradient_bytes", "--gradients"},
    {"host_bits_per_second", "--host-bandwidth"},
    {"layout.world", "--gpus"},
    {"local_memory_gb_per_s", "--lmbw"},
    {"no_queue_history", "--no-qlen"},
    {"price_history", "--spot-price-history"},
    {"queues_per_dimension", "--num-queues-per-dim"},
    {"recorded", "--workload"},
    {"remote_memory", "--remote"},
    {"rendezvous", "--rendezvous-protocol"},
    {"restart_ns", "--restart-time"},
    {"sequence_length", "--seq-len"},
    {"settings", "--set"},
    {"simulate.steps", "--et-iters"},
    {"slow_links", "--slow-link"},
    {"step_simulation", "--simulate-step"},
    {"tag", "--model-tag"},
    {"trace", "--spot-instance-trace"},
    {"worlds", "--world"},
};

constexpr std::string_view kProseFields[] = {"warnings", "error", "caveats", "reason", "obstacle"};

// Empty if there is none.
std::string FlagOf(std::string_view field, const Command& program) {
  const auto* irregular = std::ranges::find(kIrregularFlags, field, &FieldAndFlag::first);
  if (irregular != std::end(kIrregularFlags)) return std::string(irregular->second);
  for (const std::string_view unit : {"", "_ns", "_hz", "_bytes", "_mib"}) {
    std::string flag = "--" + absl::StrReplaceAll(absl::StripSuffix(field, unit), {{"_", "-"}, {".", "-"}});
    if (program.HasOption(flag)) return flag;
  }
  return "";
}

}  // namespace

std::string WithFlags(std::string_view text, const Command& program) {
  const std::vector<std::string_view> pieces = absl::StrSplit(text, '`');
  std::string result(pieces[0]);
  for (size_t i = 1; i < pieces.size(); ++i) {
    const std::string flag = i + 1 < pieces.size() ? FlagOf(pieces[i], program) : "";
    if (flag.empty()) {
      absl::StrAppend(&result, "`", pieces[i]);
    } else {
      absl::StrAppend(&result, flag, pieces[++i]);
    }
  }
  return result;
}

void UseFlags(google::protobuf::Message& result, const Command& program) {
  const google::protobuf::Reflection& reflection = *result.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(result, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    const bool is_prose = field->type() == google::protobuf::FieldDescriptor::TYPE_STRING &&
                          std::ranges::count(kProseFields, field->name()) > 0;
    if (!is_prose && field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      is_prose ? reflection.SetString(&result, field, WithFlags(reflection.GetString(result, field), program))
               : UseFlags(*reflection.MutableMessage(&result, field), program);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(result, field); ++i) {
      is_prose ? reflection.SetRepeatedString(&result, field, i,
                                              WithFlags(reflection.GetRepeatedString(result, field, i), program))
               : UseFlags(*reflection.MutableRepeatedMessage(&result, field, i), program);
    }
  }
}

}  // namespace orrery::cli
