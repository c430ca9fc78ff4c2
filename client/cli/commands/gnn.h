// The subcommands of `orrery gnn`, and what they share.
#pragma once

#include <string>

#include "base/command_line/command_line.h"
#include "base/options/gnn_options.h"
#include "client/cli/session.h"
#include "google/protobuf/repeated_ptr_field.h"

namespace orrery::cli {

using options::IntoName;

void AddGnnImportCommand(Command& gnn, Session& session);
void AddGnnModelCommands(Command& gnn, Session& session);
void AddGnnNearestCommand(Command& gnn, Session& session);

absl::StatusOr<client::Client*> ConnectWithoutJob(Session& session);

// Takes an id, or integers with commas between them.
Setter IntoIds(google::protobuf::RepeatedPtrField<std::string>& ids);

// Declares --set-version.
void AddVersionOption(Command& command, std::function<void(uint32_t version)> set);

}  // namespace orrery::cli
