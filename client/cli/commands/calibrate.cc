#include <memory>
#include <utility>

#include "base/command_line/values.h"
#include "base/options/link_options.h"
#include "base/options/model_options.h"
#include "base/options/setters.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/commands/commands.h"
#include "client/local_files.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct LinkOptions {
  v1::CalibrateLinkRequest request;
  std::string output;
};

absl::Status CalibrateLink(Session& session, LinkOptions& options) {
  v1::CalibrateLinkRequest& link = options.request;
  const std::string& fabric = link.fabric().spec();
  if (!options.output.empty() && fabric.empty())
    return BadInput("-o writes the corrected topology, so it needs --phys-topo");
  if (options.output.empty() && link.has_fabric()) {
    const bool generated = fabric.find(':') < fabric.find('/');
    options.output = (generated ? "topology" : Path(fabric).stem().native()) + ".calibrated.txt";
  }
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult&) -> absl::StatusOr<std::string> {
    if (options.output.empty()) return "";
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    RETURN_IF_ERROR(client->Download(job.id(), {"topology.txt"}, [&](const std::string&) { return options.output; }));
    return absl::StrCat("Wrote the corrected topology to ", options.output, "\n");
  };
  v1::JobRequest request;
  *request.mutable_calibrate_link() = link;
  return session.RunJob(std::move(request), deliver, options.output.empty() ? "" : "--artifacts DIR");
}

void AddLink(Command& calibrate, Session& session) {
  Command& command =
      calibrate.Subcommand("link", "Work out link latency and local memory bandwidth",
                           "orrery calibrate link --latency 25us --hops 2\n"
                           "orrery calibrate link --latency 25us --phys-topo switch:2 --reproduce --name pcie");
  const auto options = std::make_shared<LinkOptions>();
  v1::CalibrateLinkRequest& link = options->request;
  orrery::options::DeclareLink(command, link);
  command.Option("-o,--output", "FILE", "Where to write the corrected topology [<its name>.calibrated.txt]",
                 options->output);
  DeclareTarget(command, [&link] { return link.mutable_target(); });
  command.Action([&session, options] { return CalibrateLink(session, *options); });
}

void AddNetwork(Command& calibrate, Session& session) {
  Command& command = calibrate.Subcommand("network", "Fit a network to logs of nccl-tests or rccl-tests",
                                          "orrery calibrate network all_reduce_8.txt all_reduce_32.txt --name h100");
  const auto request = std::make_shared<v1::JobRequest>();
  v1::CalibrateNetworkRequest& network = *request->mutable_calibrate_network();
  command.Argument("LOG", Command::Count::kOneOrMore, "Their output as text, CSV or JSON",
                   [&network](const std::string& path) {
                     *network.add_logs() = client::LocalFile(path);
                     return absl::OkStatus();
                   });
  command.Option("--collective", "KIND", "The collective of tables that do not name theirs",
                 [&network](const std::string& kind) {
                   network.set_collective(ToValidUtf8(kind));
                   return absl::OkStatus();
                 });
  command.Choices(options::kCollectiveChoices);
  command.Option("--world", "N[,N...]", "The ranks of tables that do not list theirs: one for all, or one for each",
                 [&network](const std::string& list) {
                   ASSIGN_OR_RETURN(const std::vector<std::string_view> items, SplitNumbers(list));
                   for (const std::string_view item : items) {
                     ASSIGN_OR_RETURN(const uint32_t world, ParseCount(item));
                     network.add_worlds(world);
                   }
                   return absl::OkStatus();
                 });
  DeclareTarget(command, [&network] { return network.mutable_target(); });
  command.Action([&session, request] { return session.RunJob(*request); });
}

void AddRuns(Command& calibrate, Session& session) {
  Command& command = calibrate.Subcommand("runs", "Fit generated models to measured iteration times",
                                          "orrery calibrate runs measured.csv --cluster dgx-a100 --name ours");
  const auto request = std::make_shared<v1::JobRequest>();
  v1::CalibrateRunsRequest& runs = *request->mutable_calibrate_runs();
  command.Argument(
      "CSV", Command::Count::kOne,
      "Columns such as model, seq_len, tp, pp, dp, global_batch, recompute, iteration_ms, memory_gib and outcome",
      [&runs](const std::string& path) {
        *runs.mutable_runs() = client::LocalFile(path);
        return absl::OkStatus();
      });
  options::DeclareClusterSource(command, [&runs] { return runs.mutable_cluster(); });
  options::DeclareFramework(command, [&runs] { return runs.mutable_framework(); });
  DeclareTarget(command, [&runs] { return runs.mutable_target(); });
  command.Action([&session, request] { return session.RunJob(*request); });
}

}  // namespace

void DeclareTarget(Command& command, const std::function<v1::CalibrationTarget*()>& target) {
  command.Section("Storing");
  command.Option("--name", "NAME", "Store the calibration, for `simulate --calibration NAME`",
                 [target](const std::string& name) {
                   target()->set_name(ToValidUtf8(name));
                   return absl::OkStatus();
                 });
  command.Flag("--replace", "Replace one of that name", [target](bool on) { target()->set_replace(on); });
}

void AddCalibrateCommand(Command& program, Session& session) {
  Command& calibrate = program.Subcommand(
      "calibrate", "Fit the simulator to measurements, and say how well it fits",
      "orrery calibrate network all_reduce.txt --name h100\norrery calibrate step traces --name resnet50");
  AddLink(calibrate, session);
  AddNetwork(calibrate, session);
  AddCalibrateStepCommand(calibrate, session);
  AddRuns(calibrate, session);
}

const CommandRow kCalibrateCommand(80, AddCalibrateCommand);

}  // namespace orrery::cli
