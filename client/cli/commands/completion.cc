#include <memory>

#include "base/command_line/completion.h"
#include "base/status.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"

namespace orrery::cli {

void AddCompletionCommand(Command& program, Session& session) {
  Command& command = program.Subcommand("completion", "Print the script that completes commands in a shell",
                                        "source <(orrery completion bash)\norrery completion fish | source");
  const auto script = std::make_shared<std::string>();
  command.Argument("SHELL", Command::Count::kOne, "bash, zsh or fish", [script](const std::string& shell) {
    ASSIGN_OR_RETURN(*script, CompletionScript(shell, "orrery"));
    return absl::OkStatus();
  });
  command.Choices("bash|zsh|fish");
  command.Action([script, &session] {
    RETURN_IF_ERROR(session.RefuseDetach());
    if (session.prints_json()) return BadInput("--json is for commands that have a result");
    Print(*script);
    return absl::OkStatus();
  });
}

const CommandRow kCompletionCommand(150, AddCompletionCommand);

}  // namespace orrery::cli
