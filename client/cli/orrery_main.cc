#include <unistd.h>

#include "base/options/field_names.h"
#include "client/cli/commands/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/print/terminal.h"

int main(int argc, char** argv) {
  namespace cli = orrery::cli;
  cli::HandleInterrupts();
  cli::Session session(argc, argv);
  const std::unique_ptr<orrery::Command> program = cli::DeclareProgram(session);
  absl::Status status = program->Run(argc, argv);
  status.Update(cli::FlushOutput());
  if (!status.ok())
    cli::Say(absl::IsCancelled(status) ? "stopped" : "error", orrery::options::WithFlags(status.message(), *program));
  // An orderly shutdown of gRPC takes longer than a small simulation.
  _exit(orrery::ExitStatus(status));
}
