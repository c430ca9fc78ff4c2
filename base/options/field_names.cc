#include "base/options/field_names.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace orrery::options {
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
    {"splits", "--split"},
    {"step_simulation", "--simulate-step"},
    {"tag", "--model-tag"},
    {"trace", "--spot-instance-trace"},
    {"worlds", "--world"},
};

// What a plain number in a field counts, where its flag needs a unit.
constexpr FieldAndFlag kUnitsOfFields[] = {{"_ns", "ns"}, {"_hz", "Hz"}, {"_bits_per_second", "bps"}};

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

std::string WithKeywords(std::string_view text) {
  std::vector<std::string> words = absl::StrSplit(text, ' ');
  for (std::string& word : words) {
    const size_t end = std::min(word.find_first_of(",:;?"), word.size());
    if (!word.starts_with("--") || word.find_first_of("`'") != std::string::npos) continue;
    word = absl::StrCat("`", absl::StrReplaceAll(word.substr(2, end - 2), {{"-", "_"}}), "`", word.substr(end));
  }
  return absl::StrJoin(words, " ");
}

absl::Status ApplyByAnyName(Command& command, std::span<const std::string> words) {
  std::vector<std::string> renamed(words.begin(), words.end());
  for (std::string& word : renamed) {
    const auto [name, value] = std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1)));
    if (!name.starts_with("--") || value.empty() || command.HasOption(name)) continue;
    const std::string field = absl::StrReplaceAll(name.substr(2), {{"-", "_"}});
    const std::string flag = FlagOf(field, command);
    if (!command.HasOption(flag)) continue;
    word = absl::StrCat(flag, "=", value);
    for (const auto& [suffix, unit] : kUnitsOfFields) {
      if (double number = 0; field.ends_with(suffix) && absl::SimpleAtod(value, &number)) word += unit;
    }
  }
  return command.Apply(renamed);
}

}  // namespace orrery::options
