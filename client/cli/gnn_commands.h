// The subcommands of `orrery gnn`, and what they share.
#pragma once

#include <string>

#include "base/command_line/command_line.h"
#include "client/cli/session.h"

namespace orrery::v1 {
class ListGnnDataResponse;
}  // namespace orrery::v1

namespace orrery::cli {

void AddGnnImportCommand(Command& gnn, Session& session);
void AddGnnModelCommands(Command& gnn, Session& session);

// Takes the name of a graph, a set or a split.
Setter IntoName(std::string& name);

// Declares --memory.
void AddMemoryOption(Command& command, std::function<void(uint64_t bytes)> set);

std::string Summary(const v1::ListGnnDataResponse& list);

}  // namespace orrery::cli
