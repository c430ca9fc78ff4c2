// The subcommands of `orrery gnn`, and what they share.
#pragma once

#include <string>

#include "base/command_line/command_line.h"
#include "client/cli/session.h"
#include "google/protobuf/repeated_ptr_field.h"

namespace orrery::cli {

void AddGnnImportCommand(Command& gnn, Session& session);
void AddGnnModelCommands(Command& gnn, Session& session);
void AddGnnNearestCommand(Command& gnn, Session& session);

absl::StatusOr<client::Client*> ConnectWithoutJob(Session& session);

// Takes the name of a graph, a set or a split.
Setter IntoName(std::string& name);

// Takes an id, or integers with commas between them.
Setter IntoIds(google::protobuf::RepeatedPtrField<std::string>& ids);

// Declares --set-version.
void AddVersionOption(Command& command, std::function<void(uint32_t version)> set);

// Declares --memory.
void AddMemoryOption(Command& command, std::function<void(uint64_t bytes)> set);

}  // namespace orrery::cli
