#include <memory>

#include "base/command_line/values.h"
#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/backup.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "client/private_server.h"
#include "orrery/v1/files.pb.h"
#include "orrery/v1/server.pb.h"

namespace orrery::cli {
namespace {

std::string FilesAndSize(const v1::BackupSummary& backup) {
  return absl::StrCat(Counted(backup.files(), "file"), " (", FormatBytes(backup.size_bytes()), ")");
}

absl::Status BackUpStore(Session& session, const Path& folder) {
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  {
    ProgressLine progress;
    RETURN_IF_ERROR(client->BackUp(folder, [&](double fraction) { progress.Show("backing up", fraction); }));
  }
  ASSIGN_OR_RETURN(const v1::BackupSummary backup, client::DescribeBackup(folder));
  return session.Show(backup, absl::StrCat("Backed up ", FilesAndSize(backup), " to ", backup.folder(), ".\n"));
}

absl::Status RestoreStore(Session& session, const Path& folder) {
  if (!session.uses_private_server()) {
    return BadInput("a store is restored on the server's machine, before the server starts: give --data-dir, and ",
                    "neither --server nor ORRERY_SERVER");
  }
  ASSIGN_OR_RETURN(const DataDir dir, DataDir::Find(session.data_dir()));
  RETURN_IF_ERROR(client::RestoreBackup(folder, dir, SiblingProgram("orreryd")));
  ASSIGN_OR_RETURN(const v1::BackupSummary backup, client::DescribeBackup(folder));
  return session.Show(backup, absl::StrCat("Restored ", FilesAndSize(backup), " into ", dir.root().native(), ".\n"));
}

void AddPrune(Command& admin, Session& session) {
  Command& command = admin.Subcommand("prune", "Delete the uploaded files that no job names any more",
                                      "orrery jobs delete 7\norrery admin prune --unused-for 0s");
  const auto request = std::make_shared<v1::PruneFilesRequest>();
  command.Option("--unused-for", "TIME", "Spare those that were sent or asked for in this time [1h]",
                 Parsed(ParseAge, [request](std::chrono::seconds age) { request->set_unused_for_s(age.count()); }));
  command.Action([&session, request] {
    RETURN_IF_ERROR(session.RefuseDetach());
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    ASSIGN_OR_RETURN(const v1::PruneFilesResponse pruned, client->PruneFiles(*request));
    return session.Show(pruned, absl::StrCat("Deleted ", Counted(pruned.files(), "upload"), ".\n"));
  });
}

absl::Status ShowRetention(Session& session, std::optional<std::chrono::seconds> wanted) {
  RETURN_IF_ERROR(session.RefuseDetach());
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  if (wanted) RETURN_IF_ERROR(client->SetRetention(*wanted));
  ASSIGN_OR_RETURN(const v1::ServerStatus status, client->Status());
  return session.Show(status, absl::StrCat("Ended jobs and unused uploads are kept ", RetentionText(status), ".\n"));
}

void AddRetention(Command& admin, Session& session) {
  Command& command = admin.Subcommand("retention", "Show or set how long the private server keeps ended jobs",
                                      "orrery admin retention 30d\norrery admin retention off");
  const auto wanted = std::make_shared<std::optional<std::chrono::seconds>>();
  command.Argument("TIME", Command::Count::kOptional, "Such as 30d, or off", [wanted](const std::string& text) {
    ASSIGN_OR_RETURN(*wanted, ParseAge(text == "off" ? "0s" : text));
    return text != "off" && *wanted == std::chrono::seconds(0) ? BadInput("the least is 1s; `off` keeps everything")
                                                               : absl::OkStatus();
  });
  command.Action([&session, wanted] { return ShowRetention(session, *wanted); });
}

}  // namespace

std::string RetentionText(const v1::ServerStatus& status) {
  if (status.retention_s() == 0) return "until they are deleted";
  return "for " + FormatNanos(static_cast<double>(status.retention_s()) * 1e9);
}

void AddAdminCommand(Command& program, Session& session) {
  Command& admin =
      program.Subcommand("admin", "Back up, restore and trim a store", "orrery admin backup backups/monday");
  const auto folder = std::make_shared<Path>();
  const auto add = [&](const char* name, const char* summary, const char* example, const char* argument,
                       absl::Status (*action)(Session&, const Path&)) {
    Command& command = admin.Subcommand(name, summary, example);
    command.Argument("DIR", Command::Count::kOne, argument, [folder](const std::string& path) {
      *folder = path;
      return path.empty() ? BadInput("the path is empty") : absl::OkStatus();
    });
    command.Action([&session, folder, action] {
      RETURN_IF_ERROR(session.RefuseDetach());
      return action(session, *folder);
    });
  };
  add("backup", "Copy the server's store to this machine, while the server goes on working",
      "orrery admin backup backups/monday", "A new or empty folder", BackUpStore);
  add("restore", "Check a backup, and make it the store of a data directory that has none",
      "orrery admin restore backups/monday --data-dir restored", "The backup", RestoreStore);
  AddPrune(admin, session);
  AddRetention(admin, session);
}

const CommandRow kAdminCommand(160, AddAdminCommand);

}  // namespace orrery::cli
