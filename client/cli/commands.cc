#include "client/cli/commands.h"

#include "base/status.h"

namespace orrery::cli {

std::unique_ptr<Command> DeclareProgram(Session& session) {
  auto program =
      std::make_unique<Command>("orrery", "Predicts how a machine-learning job runs on hardware that you do not have.",
                                "orrery simulate --collective all_reduce --size 1GiB --phys-topo fattree:128");
  session.DeclareGlobalOptions(*program);
  for (const auto add :
       {AddSimulateCommand, AddPlanCommand, AddSweepCommand, AddReportCommand, AddWorkloadCommand, AddTopologyCommand,
        AddTraceCommand, AddCalibrateCommand, AddValidateCommand, AddSpotCommand, AddCalibrationCommand, AddGnnCommand,
        AddJobsCommand, AddServerCommand, AddCompletionCommand, AddAdminCommand}) {
    add(*program, session);
  }
  return program;
}

absl::Status ParseWords(Command& command, const std::vector<std::string>& words) {
  bool parsed = false;
  command.Action([&parsed] {
    parsed = true;
    return absl::OkStatus();
  });
  std::vector<const char*> argv = {"orrery"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  RETURN_IF_ERROR(command.Run(static_cast<int>(argv.size()), argv.data()));
  return parsed ? absl::OkStatus() : BadInput("--help runs nothing");
}

}  // namespace orrery::cli
