#include "base/options/job_options.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/options/model_options.h"
#include "base/options/simulate_options.h"
#include "base/options/spot_options.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::options {
namespace {

using Words = std::vector<std::string>;

absl::Status ApplyToSimulation(const Words& words, bool calibrates, v1::SimulateRequest& request, Words& notes) {
  Simulation options{.request = std::move(request)};
  Command command(calibrates ? "orrery calibrate step" : "orrery simulate", "", "");
  if (calibrates) command.Option("--workload", "PATH", "", options.workload);
  calibrates ? DeclareStepCalibration(command, options) : DeclareSimulation(command, options);
  RETURN_IF_ERROR(command.Apply(words));
  RETURN_IF_ERROR(Finish(options));
  request = std::move(options.request);
  notes = std::move(options.notes);
  return absl::OkStatus();
}

absl::Status ApplyToSpot(const Words& words, v1::JobRequest& request) {
  Spot options{.request = request.has_spot() ? request.spot() : request.spot_compare().scenario()};
  Command command(request.has_spot() ? "orrery spot" : "orrery spot compare", "", "");
  request.has_spot() ? DeclareSpot(command, options) : DeclareComparison(command, options);
  RETURN_IF_ERROR(command.Apply(words));
  if (request.has_spot()) {
    ASSIGN_OR_RETURN(*request.mutable_spot(), RequestOf(options));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::SpotCompareRequest compare, ComparisonOf(options));
  request.mutable_spot_compare()->clear_scenario();
  request.mutable_spot_compare()->MergeFrom(compare);
  return absl::OkStatus();
}

absl::Status ApplyToRequest(v1::JobRequest& request, Words& notes) {
  const Words words(request.options().begin(), request.options().end());
  request.clear_options();
  if (words.empty()) return absl::OkStatus();
  if (request.has_simulate()) return ApplyToSimulation(words, false, *request.mutable_simulate(), notes);
  if (request.has_calibrate_step())
    return ApplyToSimulation(words, true, *request.mutable_calibrate_step()->mutable_run(), notes);
  if (request.has_spot() || request.has_spot_compare()) return ApplyToSpot(words, request);
  if (request.has_plan()) {
    Command command("orrery plan", "", "");
    const auto finish = DeclarePlan(command, *request.mutable_plan());
    RETURN_IF_ERROR(command.Apply(words));
    return finish();
  }
  if (!request.has_generate()) return BadInput("a ", KindOf(request), " request takes no options; set its fields");
  Command command("orrery workload generate", "", "");
  DeclareModelAndCluster(command, *request.mutable_generate()->mutable_run());
  return command.Apply(words);
}

// "--seq-len" becomes "`seq_len`", as a keyword in Python is written. What is quoted stays as it was given.
std::string WithKeywords(std::string_view text) {
  Words words = absl::StrSplit(text, ' ');
  for (std::string& word : words) {
    const size_t end = std::min(word.find_first_of(",:;?"), word.size());
    if (!word.starts_with("--") || word.find_first_of("`'") != std::string::npos) continue;
    word = absl::StrCat("`", absl::StrReplaceAll(word.substr(2, end - 2), {{"-", "_"}}), "`", word.substr(end));
  }
  return absl::StrJoin(words, " ");
}

}  // namespace

absl::Status ApplyOptions(v1::JobRequest& request, Words& notes) {
  const absl::Status status = ApplyToRequest(request, notes);
  return {status.code(), WithKeywords(status.message())};
}

}  // namespace orrery::options
