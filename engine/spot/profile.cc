#include "engine/spot/profile.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/spot/timing_model.h"
#include "engine/spot/trial/limits.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::spot {
namespace {

using google::protobuf::FieldDescriptor;

struct BuiltIn {
  std::string_view name;
  std::string_view keys;
};

// Bamboo's figures. "GPT-2" is that of ETOgaosion's fork; the others are those of the NSDI'23 original.
constexpr std::string_view kBuiltInBase =
    "{startup_ms: 45000, spot_price_per_hour: 0.91, on_demand_price_per_hour: 3.06, global_prepare_ms: 30000, "
    "slowdown: 1.5}";
constexpr BuiltIn kBuiltIns[] = {
    {"GPT-2", R"({samples_per_step: 96, stages: 2, capacity: 48, steps_to_finish: 188828, on_demand_instances: 32,
        step_ms: {first: 8100, speedup: 0.6891 / pipelines + 1}, slowdown: 2.4297 / (pipelines * stages) + 1,
        global_prepare_ms: 6004.3633 * pipelines + 75630, local_prepare_ms: 6004.3633 * pipelines + 75630})"},
    {"GPT-2-original", R"({samples_per_step: 32, stages: 12, capacity: 48, steps_to_finish: 188828,
        step_ms: [1200, 1085, 1046, 1008], local_prepare_ms: 20000,
        on_demand_instances: 32, on_demand_step_ms: 3370})"},
    {"BERT", R"({samples_per_step: 264, stages: 12, capacity: 48, steps_to_finish: 22194,
        step_ms: [4310, 2390, 1805, 1450], local_prepare_ms: 20000,
        on_demand_instances: 20, on_demand_step_ms: 2510})"},
    {"ResNet", R"({samples_per_step: 384, stages: 8, capacity: 32, step_ms: [6100, 3200, 2400, 1600],
        local_prepare_ms: 10000, on_demand_instances: 20, on_demand_step_ms: 1300})"},
    {"GNMT", R"({samples_per_step: 288, stages: 6, capacity: 24, step_ms: [3100, 1660, 1185, 950],
        local_prepare_ms: 10000, on_demand_instances: 16, on_demand_step_ms: 900})"},
    {"VGG", R"({samples_per_step: 384, stages: 6, capacity: 24, step_ms: [9300, 4900, 3440, 2750],
        local_prepare_ms: 5000, on_demand_instances: 16, on_demand_step_ms: 2200})"},
    {"AlexNet", R"({samples_per_step: 384, stages: 6, capacity: 24, step_ms: [6180, 3100, 2000, 1550],
        local_prepare_ms: 5000, on_demand_instances: 16, on_demand_step_ms: 1600})"},
};

// A plain number, or with `is_time` also "45s" and the like, in milliseconds.
std::optional<double> NumberOf(const Value& node, bool is_time) {
  if (node.kind != Value::Kind::kScalar) return std::nullopt;
  std::string text = node.text;
  std::erase(text, '_');
  if (double number = 0; absl::SimpleAtod(text, &number) && std::isfinite(number)) return number;
  if (const absl::StatusOr<double> nanos = ParseNanos(text); is_time && nanos.ok()) return *nanos / kMillisecond;
  return std::nullopt;
}

absl::Status Expected(std::string_view what, const Value& node) {
  return BadInput("expected ", what, ", not ", node.kind == Value::Kind::kNull ? "nothing" : Quoted(node.text));
}

absl::StatusOr<double> ReadNumber(const Value& node, bool is_time) {
  if (const std::optional<double> number = NumberOf(node, is_time)) return *number;
  return Expected("a number such as 1234.5", node);
}

absl::StatusOr<uint64_t> ReadWhole(const Value& node, double most = 1e9) {
  const double number = NumberOf(node, false).value_or(-1);
  if (number < 0 || number > most || number != std::floor(number)) {
    return Expected(absl::StrCat("a whole number from 0 to ", most), node);
  }
  return static_cast<uint64_t>(number);
}

// The parser refuses what is plain from the spelling. A timing model shows more: it holds fractions, so that a comma
// may be a decimal mark, and it does not leap from one size to the next.
absl::Status CheckCommas(const Value& list, bool is_time) {
  const std::span<const Value> items = list.items;
  const bool has_spaces = std::ranges::count(items, false, &Value::joined) > 1;
  const auto both_joined = [](const Value& a, const Value& b) { return a.joined && b.joined; };
  const bool in_pairs = has_spaces && std::ranges::adjacent_find(items, both_joined) == items.end();
  for (size_t i = 1; i < items.size(); ++i) {
    if (!items[i].joined) continue;
    const std::string& whole = items[i - 1].text;
    if (whole.empty() || !std::ranges::all_of(whole, absl::ascii_isdigit)) continue;
    const bool leaps = whole.size() < 3 &&
                       NumberOf(items[i], is_time) >= std::max(100.0, 5 * NumberOf(items[i - 1], is_time).value_or(0));
    if (in_pairs || leaps) {
      return BadInput(Quoted(absl::StrCat(whole, ",", items[i].text)), " could be one number or two; write numbers as ",
                      "1234.5, with a space after each comma");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadTimingModel(const Value& node, bool is_time, v1::TimingModel& model) {
  const auto add_entry = [&](uint64_t pipelines, const Value& value) -> absl::Status {
    ASSIGN_OR_RETURN(const double number, ReadNumber(value, is_time));
    v1::TimingEntry& entry = *model.mutable_table()->add_entries();
    entry.set_pipelines(pipelines);
    entry.set_value(number);
    return absl::OkStatus();
  };
  const Value* first = node.Find("first");
  const Value* speedup = node.Find("speedup");
  if (const std::optional<double> constant = NumberOf(node, is_time)) {
    model.set_constant(*constant);
  } else if (node.kind == Value::Kind::kScalar) {
    model.set_formula(node.text);
  } else if (node.kind == Value::Kind::kList) {
    RETURN_IF_ERROR(CheckCommas(node, is_time));
    model.mutable_table();
    for (const Value& value : node.items) RETURN_IF_ERROR(add_entry(model.table().entries_size() + 1, value));
  } else if (first != nullptr || speedup != nullptr) {
    if (node.items.size() != 2 || first == nullptr || speedup == nullptr)
      return BadInput("expected the keys first and speedup, and no others");
    ASSIGN_OR_RETURN(const double first_value, ReadNumber(*first, is_time));
    model.mutable_recurrence()->set_first(first_value);
    model.mutable_recurrence()->set_speedup(speedup->text);
  } else if (node.kind == Value::Kind::kMap) {
    auto& entries = *model.mutable_table()->mutable_entries();
    for (const Value& entry : node.items) {
      ASSIGN_OR_RETURN(const uint64_t pipelines,
                       At("a number of pipelines", ReadWhole({.kind = Value::Kind::kScalar, .text = entry.key})));
      RETURN_IF_ERROR(add_entry(pipelines, entry));
    }
    std::sort(entries.begin(), entries.end(),
              [](const auto& a, const auto& b) { return a.pipelines() < b.pipelines(); });
  }
  return Evaluate(model, 1, 1, 1).status();
}

// The keys are the fields of SpotProfile, so each is declared once.
absl::Status ReadField(const Value& node, const FieldDescriptor* field, v1::SpotProfile& profile) {
  const auto& reflection = *v1::SpotProfile::GetReflection();
  const bool is_time = field->name().ends_with("_ms");
  if (field->is_repeated()) {
    if (node.kind != Value::Kind::kList) return Expected("a list such as [4, 8]", node);
    for (const Value& item : node.items) {
      ASSIGN_OR_RETURN(const uint64_t number, ReadWhole(item));
      reflection.AddUInt32(&profile, field, number);
    }
    return absl::OkStatus();
  }
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ReadTimingModel(node, is_time, *static_cast<v1::TimingModel*>(reflection.MutableMessage(&profile, field)));
    case FieldDescriptor::CPPTYPE_STRING:
      if (node.kind != Value::Kind::kScalar) return Expected("text", node);
      reflection.SetString(&profile, field, node.text);
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      ASSIGN_OR_RETURN(const double number, ReadNumber(node, is_time));
      reflection.SetDouble(&profile, field, number);
      break;
    }
    case FieldDescriptor::CPPTYPE_UINT64: {
      ASSIGN_OR_RETURN(const uint64_t number, ReadWhole(node, 1e15));
      reflection.SetUInt64(&profile, field, number);
      break;
    }
    default: {
      ASSIGN_OR_RETURN(const uint64_t number, ReadWhole(node));
      reflection.SetUInt32(&profile, field, number);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadKey(const Value& value, std::set<const FieldDescriptor*>& seen, v1::SpotProfile& profile) {
  const auto& descriptor = *v1::SpotProfile::descriptor();
  const std::string name = ColumnKey(value.key);
  const FieldDescriptor* field = descriptor.FindFieldByName(name == "batch_size" ? "samples_per_step" : name);
  if (field == nullptr) {
    std::vector<std::string_view> keys(descriptor.field_count());
    for (int i = 0; i < descriptor.field_count(); ++i) keys[i] = descriptor.field(i)->name();
    return BadInput("unknown key ", Quoted(value.key), "; the keys are ", absl::StrJoin(keys, ", "));
  }
  if (!seen.insert(field).second) return BadInput(field->name(), " is given twice");
  return value.kind == Value::Kind::kNull ? absl::OkStatus() : At(field->name(), ReadField(value, field, profile));
}

absl::StatusOr<v1::SpotProfile> ReadSetting(std::string_view setting) {
  const std::string place = absl::StrCat("`settings` ", Quoted(setting));
  const size_t equals = setting.find('=');
  if (equals == std::string_view::npos) return BadInput(place, ": expected key=value");
  Value value{.kind = Value::Kind::kScalar,
              .text = std::string(absl::StripAsciiWhitespace(setting.substr(equals + 1)))};
  if (value.text.starts_with('[') || value.text.starts_with('{')) {
    ASSIGN_OR_RETURN(value, ParseYaml(place, value.text));
  }
  value.key = setting.substr(0, equals);
  v1::SpotProfile profile;
  std::set<const FieldDescriptor*> seen;
  RETURN_IF_ERROR(At(place, ReadKey(value, seen, profile)));
  return profile;
}

absl::StatusOr<v1::SpotProfile> BuiltInProfile(std::string_view name) {
  std::vector<std::string_view> names;
  for (const BuiltIn& built_in : kBuiltIns) {
    names.push_back(built_in.name);
    if (ColumnKey(name) != ColumnKey(built_in.name)) continue;
    ASSIGN_OR_RETURN(v1::SpotProfile profile, ReadProfile(built_in.name, kBuiltInBase));
    ASSIGN_OR_RETURN(const v1::SpotProfile own, ReadProfile(built_in.name, built_in.keys));
    Overlay(own, profile);
    profile.set_name(built_in.name);
    return profile;
  }
  return BadInput("unknown model ", Quoted(name), "; the built-in ones are ", absl::StrJoin(names, ", "),
                  ", `profile` takes your own, and a model of `orrery simulate --model` is generated");
}

std::vector<const FieldDescriptor*> FieldsOf(const v1::SpotProfile& profile) {
  std::vector<const FieldDescriptor*> fields;
  v1::SpotProfile::GetReflection()->ListFields(profile, &fields);
  return fields;
}

}  // namespace

absl::StatusOr<v1::SpotProfile> ReadProfile(std::string_view name, std::string_view text) {
  if (std::ssize(text) > kMiB) return OverLimit(name, ": a profile may hold at most 1 MiB");
  const absl::StatusOr<Value> root = ParseYaml(name, text);
  if (absl::IsInvalidArgument(root.status()) && absl::StrContains(text, '?')) {
    return BadInput(root.status().message(), "; a formula with ': ' in it needs quotes");
  }
  RETURN_IF_ERROR(root.status());
  if (root->kind != Value::Kind::kMap) return BadInput(name, ": a profile is one map of keys, such as 'stages: 4'");
  v1::SpotProfile profile;
  std::set<const FieldDescriptor*> seen;
  for (const Value& entry : root->items) {
    RETURN_IF_ERROR(At(absl::StrCat(name, ":", entry.line), ReadKey(entry, seen, profile)));
  }
  return profile;
}

void Overlay(const v1::SpotProfile& upper, v1::SpotProfile& profile) {
  // The on-demand step time belongs to one model on one cluster.
  if (upper.has_step_ms() || (upper.has_on_demand_instances() && profile.has_on_demand_instances() &&
                              upper.on_demand_instances() != profile.on_demand_instances())) {
    profile.clear_on_demand_step_ms();
  }
  for (const FieldDescriptor* field : FieldsOf(upper)) v1::SpotProfile::GetReflection()->ClearField(&profile, field);
  profile.MergeFrom(upper);
}

absl::StatusOr<v1::SpotProfile> ResolveProfile(const v1::SpotProfileSource& source, FileSource& files,
                                               bool beside_trace) {
  v1::SpotProfile profile;
  if (!source.model().empty()) {
    ASSIGN_OR_RETURN(profile, BuiltInProfile(source.model()));
    if (beside_trace) profile.clear_capacity();
  }
  if (source.has_calibration()) {
    if (!source.calibration().record().has_spot()) {
      return BadInput("the calibration ", Quoted(source.calibration().name()),
                      " is not a spot profile; `spot fit` makes one");
    }
    Overlay(source.calibration().record().spot().profile(), profile);
  }
  if (source.has_file()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, source.file()));
    ASSIGN_OR_RETURN(const v1::SpotProfile from_file, ReadProfile(source.file().name(), text));
    Overlay(from_file, profile);
    if (!profile.has_name()) profile.set_name(std::filesystem::path(source.file().name()).stem().string());
  }
  v1::SpotProfile settings;
  for (const std::string& setting : source.settings()) {
    ASSIGN_OR_RETURN(const v1::SpotProfile one, ReadSetting(setting));
    for (const FieldDescriptor* field : FieldsOf(one)) v1::SpotProfile::GetReflection()->ClearField(&settings, field);
    settings.MergeFrom(one);
  }
  Overlay(settings, profile);
  return profile;
}

std::vector<std::string_view> MissingKeys(const v1::SpotProfile& profile) {
  std::vector<std::string_view> missing;
  for (const std::string_view key : {"samples_per_step", "stages", "spot_price_per_hour", "on_demand_price_per_hour",
                                     "step_ms", "global_prepare_ms"}) {
    const FieldDescriptor* field = v1::SpotProfile::descriptor()->FindFieldByName(key);
    if (!v1::SpotProfile::GetReflection()->HasField(profile, field)) missing.push_back(key);
  }
  return missing;
}

}  // namespace orrery::spot
