// The commands, one file each, but for those that share another's options. A file adds its command with a CommandRow,
// and the text for a new kind of result with a Printer.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/command_line/command_line.h"
#include "client/cli/print/summary.h"
#include "client/cli/session.h"

namespace orrery::v1 {
class CalibrationTarget;
class ServerStatus;
}  // namespace orrery::v1

namespace orrery::cli {

struct CommandRow {
  using Declare = void (*)(Command& program, Session& session);

  // `orrery --help` lists the commands by their `place`.
  CommandRow(int place, Declare declare) noexcept;
};

// `orrery` with all of its commands. `session` must outlive it.
std::unique_ptr<Command> DeclareProgram(Session& session);

// Completes "Ended jobs are kept".
std::string RetentionText(const v1::ServerStatus& status);

// `calibrate step`, which has the options of `simulate`.
void AddCalibrateStepCommand(Command& calibrate, Session& session);

// --name and --replace. `target` is called only if one of them is given.
void DeclareTarget(Command& command, const std::function<v1::CalibrationTarget*()>& target);

}  // namespace orrery::cli
