#include <memory>

#include "base/options/model_options.h"
#include "base/status.h"
#include "client/cli/commands/commands.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {

void AddPlanCommand(Command& program, Session& session) {
  Command& command = program.Subcommand(
      "plan", "Find the fastest layout of a model on a cluster; options that you give are not searched",
      "orrery plan --model llama3-70b --cluster dgx-h100 --gpus 1024 --global-batch 1024 --tokens 15T --price 2.5");
  const auto request = std::make_shared<v1::JobRequest>();
  command.Action(
      [&session, request, finish = options::DeclarePlan(command, *request->mutable_plan())]() -> absl::Status {
        RETURN_IF_ERROR(finish());
        return session.RunJob(*request);
      });
}

const CommandRow kPlanCommand(20, AddPlanCommand);

}  // namespace orrery::cli
