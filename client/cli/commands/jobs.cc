#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/messages.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_folder.h"
#include "client/cli/commands/stale_ranks.h"
#include "client/cli/print/terminal.h"
#include "google/protobuf/text_format.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct Options {
  std::vector<std::string> ids;
  size_t limit = SIZE_MAX;
  v1::ListJobsRequest filter;
  std::optional<std::chrono::seconds> older_than;
  RunFolderOptions run_folder;
  std::string artifacts_dir;
};

absl::Time ToTime(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

std::vector<std::string> Row(const v1::Job& job) {
  constexpr size_t kLongestCommand = 90;
  std::string state = StateName(job);
  if (job.state() == v1::JOB_STATE_RUNNING) absl::StrAppend(&state, " ", static_cast<int>(100 * job.fraction()), "%");
  std::string took;
  if (job.has_start_time() && job.state() != v1::JOB_STATE_QUEUED) {
    const absl::Time end = HasEnded(job) ? ToTime(job.end_time()) : absl::Now();
    took = FormatNanos(absl::ToDoubleNanoseconds(std::max(end - ToTime(job.start_time()), absl::ZeroDuration())));
  }
  return {job.id(), state, absl::FormatTime("%Y-%m-%d %H:%M:%S", ToTime(job.create_time()), absl::LocalTimeZone()),
          took, Abridged(job.description().empty() ? job.kind() : job.description(), kLongestCommand)};
}

absl::Status List(Session& session, const Options& options) {
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client->List(options.limit, options.filter));
  v1::ListJobsResponse list;
  list.mutable_jobs()->Assign(jobs.begin(), jobs.end());
  std::vector<std::vector<std::string>> rows = {{"id", "state", "submitted", "took", "command"}};
  for (const v1::Job& job : jobs) rows.push_back(Row(job));
  return session.Show(list, jobs.empty()
                                ? options.filter.ByteSizeLong() > 0 ? "No job matches.\n" : "There are no jobs.\n"
                                : Table("rllrl", rows));
}

absl::StatusOr<v1::JobState> ParseState(std::string_view name) {
  if (v1::JobState state{}; v1::JobState_Parse("JOB_STATE_" + absl::AsciiStrToUpper(name), &state) && state != 0)
    return state;
  return BadInput(Quoted(name), " is not queued, running, succeeded, failed or cancelled");
}

absl::Status Describe(Session& session, const Options& options) {
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  ASSIGN_OR_RETURN(v1::DescribeJobResponse job, client->Describe(options.ids.front()));
  if (session.prints_json()) return session.Show(job, "");
  for (v1::InputFile* file : InputFilesIn(job)) {
    if (file->has_content()) file->clear_content();
  }
  std::string request;
  std::ignore = google::protobuf::TextFormat::PrintToString(job.request(), &request);
  return session.Show(
      job, absl::StrCat("Job ", job.job().id(), ", ", StateName(job.job()), ": ", job.job().description(), "\n\n",
                        request, job.artifacts().empty() ? "" : "\nArtifacts: ", absl::StrJoin(job.artifacts(), " "),
                        job.artifacts().empty() ? "" : "\n"));
}

absl::Status Watch(Session& session, const Options& options) { return session.FollowJob(options.ids.front()); }

absl::Status Result(Session& session, const Options& options) {
  return session.FollowJob(
      options.ids.front(), [&](const v1::Job& job, v1::JobResult& result) -> absl::StatusOr<std::string> {
        ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
        std::string written;
        if (const RunFolderOptions& files = options.run_folder;
            !files.log_dir.empty() || !files.timeline.empty() || !files.calib_db.empty()) {
          if (!result.has_simulate() && !result.has_calibrate_step())
            return BadInput("--log-dir, --timeline and --calib-db are for simulations; use --artifacts");
          ASSIGN_OR_RETURN(written, WriteRunFolder(*client, job, job.description(), files, SimulationIn(result)));
        }
        if (options.artifacts_dir.empty()) return written;
        std::vector<std::string> names;
        RETURN_IF_ERROR(client->Download(job.id(), {}, [&](const std::string& name) {
          Path path = Path(options.artifacts_dir) / names.emplace_back(name);
          absl::StrAppend(&written, "Wrote ", path.native(), "\n");
          return path;
        }));
        RETURN_IF_ERROR(RemoveStaleRanks(options.artifacts_dir, names));
        return written;
      });
}

absl::Status Cancel(Session& session, const Options& options) {
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  RETURN_IF_ERROR(client->Cancel(options.ids.front()).status());
  ASSIGN_OR_RETURN(const v1::Job job, client->Wait(options.ids.front(), [](const v1::Job&) {}, {}));
  return session.Show(job,
                      absl::StrCat("Job ", job.id(), job.state() == v1::JOB_STATE_CANCELLED ? " is " : " had already ",
                                   StateName(job), ".\n"));
}

absl::Status DeleteOld(Session& session, client::Client& client, std::chrono::seconds age) {
  ASSIGN_OR_RETURN(const v1::DeleteOldJobsResponse gone, client.DeleteOlderThan(age));
  if (gone.spared_jobs() > 0) {
    Say("note",
        absl::StrCat(
            "kept ", Counted(gone.spared_jobs(), "job"), " that only the calendar makes old enough. ",
            "A step of the clock, and time with the host switched off, do not count; give a shorter time or ids"));
  }
  return session.Show(
      gone, absl::StrCat("Deleted ", Counted(gone.jobs(), "job"), " and ", Counted(gone.uploads(), "upload"), ".\n"));
}

absl::Status Delete(Session& session, const Options& options) {
  if (options.ids.empty() != options.older_than.has_value()) return BadInput("give either ids or --older-than");
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  if (options.older_than) return DeleteOld(session, *client, *options.older_than);
  for (const std::string& id : options.ids) RETURN_IF_ERROR(client->Delete(id));
  return session.Show(v1::DeleteJobResponse(), absl::StrCat("Deleted ", Counted(options.ids.size(), "job"), ".\n"));
}

}  // namespace

void AddJobsCommand(Command& program, Session& session) {
  Command& jobs = program.Subcommand("jobs", "List, follow, fetch, cancel and delete jobs",
                                     "id=$(orrery simulate --workload traces --detach)\norrery jobs watch $id");
  const auto options = std::make_shared<Options>();
  const auto add = [&](const char* name, const char* summary, const char* example,
                       absl::Status (*action)(Session&, const Options&)) -> Command& {
    Command& command = jobs.Subcommand(name, summary, example);
    command.Action([&session, options, action] {
      RETURN_IF_ERROR(session.RefuseDetach());
      return action(session, *options);
    });
    return command;
  };
  const Setter add_id = [options](const std::string& id) {
    options->ids.push_back(id);
    return absl::OkStatus();
  };

  Command& list = add("list", "List jobs, newest first", "orrery jobs list --state failed --limit 10", List);
  list.Option("--limit", "N", "Show only the newest N [all]", Into(options->limit, ParseCount));
  list.Option("--kind", "KIND", "Only those of a kind, such as simulate or gnn_infer", *options->filter.mutable_kind());
  list.Option("--state", "queued|running|succeeded|failed|cancelled", "Only those in this state; repeatable",
              Parsed(ParseState, [options](v1::JobState state) { options->filter.add_states(state); }));
  list.Option(
      "--contains", "TEXT", "Only those whose command holds this text",
      Parsed(ParseText, [options](const std::string& text) { options->filter.set_description_contains(text); }));
  add("show", "Print a job's request and the names of its artifacts", "orrery jobs show 7", Describe)
      .Argument("ID", Command::Count::kOne, "The job", add_id);
  add("watch", "Follow a job and print its result; Ctrl-C leaves it running", "orrery jobs watch 7", Watch)
      .Argument("ID", Command::Count::kOne, "The job", add_id);
  Command& result = add("result", "Print a job's result once it has one, and fetch its files",
                        "orrery jobs result 7 --log-dir runs", Result);
  result.Argument("ID", Command::Count::kOne, "The job", add_id);
  result.Option("--log-dir", "DIR", "Make a simulation's run folder here", options->run_folder.log_dir);
  result.Option("--timeline", "FILE", "Write a simulation's timeline here", options->run_folder.timeline);
  result.Option("--calib-db", "FILE", "Add a calibrated simulation's row to this CSV file",
                options->run_folder.calib_db);
  result.Option("--artifacts", "DIR", "Write the files of any job here, under their own names", options->artifacts_dir);
  add("cancel", "Stop a job, and wait until it has stopped", "orrery jobs cancel 7", Cancel)
      .Argument("ID", Command::Count::kOne, "The job", add_id);
  Command& remove = add("delete", "Remove ended jobs with their results and files",
                        "orrery jobs delete 7 8\norrery jobs delete --older-than 30d", Delete);
  remove.Argument("ID", Command::Count::kAny, "The jobs", add_id);
  remove.Option("--older-than", "TIME", "All that ended this long ago, and the uploads that only they needed",
                Into(options->older_than, ParseAge));
}

const CommandRow kJobsCommand(130, AddJobsCommand);

}  // namespace orrery::cli
