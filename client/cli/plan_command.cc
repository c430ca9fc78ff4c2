#include <memory>

#include "base/command_line/values.h"
#include "client/cli/commands.h"
#include "client/cli/model_options.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {

void AddPlanCommand(Command& program, Session& session) {
  Command& command = program.Subcommand(
      "plan", "Find the fastest layout of a model on a cluster; options that you give are not searched",
      "orrery plan --model llama3-70b --cluster dgx-h100 --gpus 1024 --global-batch 1024 --tokens 15T --price 2.5");
  const auto request = std::make_shared<v1::JobRequest>();
  v1::PlanRequest& plan = *request->mutable_plan();
  command.Option("--top", "N", "How many layouts to list for each cluster [10]",
                 Parsed(ParseCount, [&plan](uint32_t top) { plan.set_top(top); }));
  command.Option("--confirm", "N", "How many of them to simulate on the flow network as well [0]",
                 Parsed(ParseIndex, [&plan](uint32_t count) { plan.set_confirm(count); }));
  command.Option("--memory-margin", "F", "The share of a GPU's usable memory that a layout must leave free [0.05]",
                 Field(plan, &v1::PlanRequest::set_memory_margin, ParseNonNegative));
  command.Action([&session, request, finish = DeclareModelAndClusters(command, plan)]() -> absl::Status {
    RETURN_IF_ERROR(finish());
    return session.RunJob(*request);
  });
}

}  // namespace orrery::cli
