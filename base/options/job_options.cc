#include "base/options/job_options.h"

#include <utility>

#include "base/options/field_names.h"
#include "base/options/gnn_options.h"
#include "base/options/link_options.h"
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
  RETURN_IF_ERROR(ApplyByAnyName(command, words));
  RETURN_IF_ERROR(Finish(options));
  request = std::move(options.request);
  notes = std::move(options.notes);
  return absl::OkStatus();
}

absl::Status ApplyToSpot(const Words& words, v1::JobRequest& request) {
  Spot options{.request = request.has_spot() ? request.spot() : request.spot_compare().scenario()};
  Command command(request.has_spot() ? "orrery spot" : "orrery spot compare", "", "");
  request.has_spot() ? DeclareSpot(command, options) : DeclareComparison(command, options);
  RETURN_IF_ERROR(ApplyByAnyName(command, words));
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
    RETURN_IF_ERROR(ApplyByAnyName(command, words));
    return finish();
  }
  Command command("orrery", "", "");
  if (request.has_generate()) {
    DeclareModelAndCluster(command, *request.mutable_generate()->mutable_run());
  } else if (request.has_calibrate_link()) {
    DeclareLink(command, *request.mutable_calibrate_link());
  } else if (request.has_gnn_import()) {
    DeclareMemory(command, [&request](uint64_t bytes) { request.mutable_gnn_import()->set_memory_bytes(bytes); });
  } else if (request.has_gnn_infer()) {
    DeclareGnnModel(command, *request.mutable_gnn_infer());
  } else if (request.has_gnn_verify()) {
    DeclareGnnModel(command, *request.mutable_gnn_verify());
  } else {
    return BadInput("a ", KindOf(request), " request takes no options; set its fields");
  }
  return ApplyByAnyName(command, words);
}

}  // namespace

absl::Status ApplyOptions(v1::JobRequest& request, Words& notes) {
  const absl::Status status = ApplyToRequest(request, notes);
  return {status.code(), WithKeywords(status.message())};
}

}  // namespace orrery::options
