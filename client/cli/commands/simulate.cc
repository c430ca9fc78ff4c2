#include <memory>
#include <optional>

#include "base/command_line/values.h"
#include "base/options/simulate_options.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_folder.h"
#include "client/cli/commands/run_table.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct SimulateOptions : options::Simulation {
  RunFolderOptions output = {.log_dir = "runs"};
  std::vector<uint32_t> timeline_ranks;
  std::optional<v1::CalibrationTarget> target;
};

void DeclareOutput(Command& command, SimulateOptions& options) {
  command.Section("Output");
  command.Option("--log-dir,--logging-folder", "DIR", "Where the run folder goes [runs]", options.output.log_dir);
  command.Option("--timeline", "FILE", "Write a timeline for Perfetto", options.output.timeline);
  command.Option("--timeline-ranks", "RANKS", "The ranks in the timeline, as in 0-3,64 [the first 8]",
                 Into(options.timeline_ranks, ParseIndexList));
  command.Option("--calib-db", "FILE",
                 absl::StrCat("The CSV file that gets a calibrated run's row [", kDefaultRunTable, "]"),
                 options.output.calib_db);
}

absl::Status SetTimeline(SimulateOptions& options) {
  if (options.output.timeline.empty()) {
    return options.timeline_ranks.empty() ? absl::OkStatus() : BadInput("--timeline-ranks needs --timeline FILE");
  }
  if (options.request.dry_run()) {
    options.notes.emplace_back("--timeline has no effect: a dry run simulates nothing");
    options.output.timeline.clear();
    return absl::OkStatus();
  }
  if (IsFolder(options.output.timeline)) return BadInput("--timeline: ", options.output.timeline, " is a folder");
  options.request.mutable_timeline()->mutable_ranks()->Assign(options.timeline_ranks.begin(),
                                                              options.timeline_ranks.end());
  return absl::OkStatus();
}

absl::Status Simulate(Session& session, SimulateOptions& options) {
  RETURN_IF_ERROR(Finish(options));
  RETURN_IF_ERROR(SetTimeline(options));
  for (const std::string& note : options.notes) Say("note", note);
  const bool names_calib_db = !options.output.calib_db.empty();
  if (!names_calib_db) options.output.calib_db = kDefaultRunTable;

  std::string fetch_options = "--log-dir " + ShellWord(options.output.log_dir);
  if (!options.output.timeline.empty()) fetch_options += " --timeline " + ShellWord(options.output.timeline);
  if (options.request.has_recorded()) fetch_options += " --calib-db " + ShellWord(options.output.calib_db);
  // Scripts written for ASTRA-sim read the ranks' times from its standard output.
  options.output.print_log = options.world_from_dimensions && !session.prints_json();
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult& result) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    if (!names_calib_db && !SimulationIn(result).has_calibration()) options.output.calib_db.clear();
    return WriteRunFolder(*client, job, session.command_line(), options.output, SimulationIn(result));
  };
  v1::JobRequest request;
  if (options.target) *request.mutable_calibrate_step()->mutable_target() = *options.target;
  *(options.only_profiler_traces ? request.mutable_calibrate_step()->mutable_run() : request.mutable_simulate()) =
      std::move(options.request);
  return session.RunJob(std::move(request), deliver, fetch_options);
}

}  // namespace

void AddSimulateCommand(Command& program, Session& session) {
  Command& command = program.Subcommand(
      "simulate", "Predict how long a workload takes on a cluster",
      "orrery simulate --collective all_reduce --size 1GiB --phys-topo fattree:128\n"
      "orrery simulate --model llama3-70b --cluster dgx-h100 --tp 8 --pp 4 --dp 8 --zero 1 --global-batch 512\n"
      "orrery simulate --workload traces --model-tag resnet50 --virtual-world 128 --phys-topo torus:4x4x8");
  const auto options = std::make_shared<SimulateOptions>();
  DeclareSimulation(command, *options);
  DeclareOutput(command, *options);
  command.Action([&session, options] { return Simulate(session, *options); });
}

void AddCalibrateStepCommand(Command& calibrate, Session& session) {
  Command& command =
      calibrate.Subcommand("step", "Simulate a traced run, and score that against its steps",
                           "orrery calibrate step traces --name resnet50\n"
                           "orrery calibrate step traces --phys-topo switch:2,bw=65Gbps --name resnet50-pcie");
  const auto options = std::make_shared<SimulateOptions>();
  command.Argument("PATH", Command::Count::kOne, "A profiler trace, or a folder of them",
                   [options](const std::string& path) {
                     options->workload = path;
                     return absl::OkStatus();
                   });
  DeclareStepCalibration(command, *options);
  DeclareTarget(command, [options] { return options->target ? &*options->target : &options->target.emplace(); });
  DeclareOutput(command, *options);
  command.Action([&session, options] { return Simulate(session, *options); });
}

const CommandRow kSimulateCommand(10, AddSimulateCommand);

}  // namespace orrery::cli
