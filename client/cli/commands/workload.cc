#include <memory>

#include "base/options/model_options.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/input_folder.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {

void AddWorkloadCommand(Command& program, Session& session) {
  const std::string example =
      "orrery workload generate --model llama3-8b --cluster dgx-h100 --tp 2 --dp 4 --zero 1 -o llama";
  Command& command = program.Subcommand("workload", "Make workloads for other simulators", example)
                         .Subcommand("generate", "Write one training step of a model as Chakra files", example);
  const auto request = std::make_shared<v1::JobRequest>();
  const auto folder = std::make_shared<std::string>("workload");
  command.Option("-o,--output", "DIR", "Where the files go [workload]", *folder);
  options::DeclareModelAndCluster(command, *request->mutable_generate()->mutable_run());
  command.Action([&session, request, folder]() -> absl::Status {
    // Files of an earlier, larger workload would be read as further ranks.
    ASSIGN_OR_RETURN(const std::vector<std::string> present, ListInputFolder(*folder));
    if (!present.empty()) return BadInput(*folder, " is not empty; choose another folder with -o");
    const Delivery deliver = [&](const v1::Job& job, v1::JobResult&) -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
      RETURN_IF_ERROR(client->Download(job.id(), {}, [&](const std::string& name) { return Path(*folder) / name; }));
      return absl::StrCat("Wrote them to ", *folder, "\n");
    };
    return session.RunJob(*request, deliver, "--artifacts " + ShellWord(*folder));
  });
}

const CommandRow kWorkloadCommand(50, AddWorkloadCommand);

}  // namespace orrery::cli
