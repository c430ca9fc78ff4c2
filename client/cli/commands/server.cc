#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/server.pb.h"

namespace orrery::cli {
namespace {

// Starts no server. That no private one runs is an answer, not an error.
absl::StatusOr<v1::ServerStatus> FindServer(Session& session) {
  RETURN_IF_ERROR(session.RefuseDetach());
  const absl::StatusOr<client::Client*> client = session.Connect(/*start_server=*/false);
  absl::StatusOr<v1::ServerStatus> status = client.ok() ? (*client)->Status() : client.status();
  if (absl::IsUnavailable(status.status()) && session.uses_private_server()) return v1::ServerStatus();
  return status;
}

constexpr const char* kNoServer = "No private server is running on this host.\n";

absl::Status ShowStatus(Session& session) {
  ASSIGN_OR_RETURN(const v1::ServerStatus status, FindServer(session));
  if (!status.running()) return session.Show(status, kNoServer);
  for (const std::string& warning : status.warnings()) Say("note", warning);
  std::vector<std::vector<std::string>> rows = {
      {"jobs", absl::StrCat(status.running_jobs(), " running, ", status.queued_jobs(), " queued")},
      {"address", status.address()},
      {"data", status.data_dir()},
      {"stored", absl::StrCat(FormatBytes(static_cast<Bytes>(status.jobs_size_bytes())), " of jobs and uploads, kept ",
                              RetentionText(status))},
      {"up for", FormatNanos(status.uptime_s() * 1e9)}};
  if (!status.metrics_address().empty())
    rows.push_back({"metrics", absl::StrCat("http://", status.metrics_address(), "/metrics")});
  return session.Show(status, absl::StrCat("orreryd ", status.version(), " is running as pid ", status.pid(), " on ",
                                           status.host(), ".\n", Table("ll", rows)));
}

absl::Status Stop(Session& session) {
  ASSIGN_OR_RETURN(v1::ServerStatus status, FindServer(session));
  if (!status.running()) return session.Show(status, kNoServer);
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  const absl::Status stopped = client->StopServer(/*only_if_idle=*/false);
  const bool left_by_itself = absl::IsUnavailable(stopped) && session.uses_private_server();
  if (!left_by_itself) RETURN_IF_ERROR(stopped);
  status.set_running(false);
  const uint32_t unfinished = status.queued_jobs() + status.running_jobs();
  return session.Show(status, unfinished == 0 ? "Stopped the server.\n"
                                              : absl::StrCat("Stopped the server. ", Counted(unfinished, "job"),
                                                             " will resume when it starts again.\n"));
}

}  // namespace

void AddServerCommand(Command& program, Session& session) {
  Command& server = program.Subcommand("server", "Look at or stop the private server", "orrery server status");
  server.Subcommand("status", "Say whether the server runs, and what it is doing", "orrery server status --json")
      .Action([&session] { return ShowStatus(session); });
  server.Subcommand("stop", "Stop the private server; unfinished jobs resume at its next start", "orrery server stop")
      .Action([&session] { return Stop(session); });
}

const CommandRow kServerCommand(140, AddServerCommand);

}  // namespace orrery::cli
