#include <cstdlib>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct ReportOptions {
  std::vector<std::string> ids;
  std::string output = "report.html";
  std::string charts;
  std::string title;
};

// A report is a pure function of its request, so what it shows makes a round trip through `folder`.
absl::Status AddJob(client::Client& client, const std::string& id, const Path& folder, v1::ReportedJob& reported) {
  ASSIGN_OR_RETURN(const v1::Job job, client.Get(id));
  RETURN_IF_ERROR(At("job " + job.id(), OutcomeOf(job)));
  ASSIGN_OR_RETURN(const v1::JobResult result, client.Result(id));
  reported.set_id(job.id());
  reported.set_description(job.description());
  reported.mutable_result()->set_name("the result of job " + job.id());
  reported.mutable_result()->set_content(result.SerializeAsString());

  const auto destination = [&](const std::string& name) { return folder / name; };
  if (result.has_spot()) RETURN_IF_ERROR(client.Download(id, {}, destination));
  for (const char* name : {"pipeline.json", "timeline.json", "fabric.svg"}) {
    const absl::Status fetched = client.Download(id, {name}, destination);
    if (!absl::IsNotFound(fetched)) RETURN_IF_ERROR(fetched);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> downloaded, ListFolder(folder));
  for (const std::string& name : downloaded) {
    if (!name.ends_with(".svg") && !name.ends_with(".json")) continue;
    ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(folder / name));
    v1::InputFile& file = *reported.add_artifacts();
    file.set_name(name);
    file.set_content(bytes.view());
  }
  return absl::OkStatus();
}

absl::Status Report(Session& session, const ReportOptions& options) {
  if (IsFolder(options.output)) return BadInput("-o: ", options.output, " is a folder");
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  const std::string temporary = Environment("TMPDIR");
  std::string scratch = (temporary.empty() ? "/tmp" : temporary) + "/orrery-report-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return SystemError("make the folder", scratch);
  const absl::Cleanup remove_scratch = [&] { RemoveTree(scratch); };

  v1::JobRequest request;
  v1::ReportRequest& report = *request.mutable_report();
  report.set_title(ToValidUtf8(options.title));
  for (const std::string& id : options.ids) {
    const Path folder = Path(scratch) / absl::StrCat(report.jobs_size());
    RETURN_IF_ERROR(AddJob(*client, id, folder, *report.add_jobs()));
  }
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult& result) -> absl::StatusOr<std::string> {
    std::vector<std::string> names = {"report.html"};
    if (!options.charts.empty())
      names.insert(names.end(), result.report().charts().begin(), result.report().charts().end());
    RETURN_IF_ERROR(client->Download(job.id(), names, [&](const std::string& name) {
      return name == names[0] ? Path(options.output) : Path(options.charts) / name;
    }));
    return absl::StrCat("Wrote ", options.output, options.charts.empty() ? "" : ", and the charts to ", options.charts,
                        "\n");
  };
  return session.RunJob(std::move(request), deliver, "--artifacts DIR");
}

}  // namespace

std::string Summary(const v1::ReportResult& result) {
  return absl::StrCat("A page with ", Counted(result.charts_size(), "chart"), "\n");
}

void AddReportCommand(Command& program, Session& session) {
  Command& command = program.Subcommand("report", "Draw finished jobs on one HTML page that opens offline",
                                        "orrery jobs list\norrery report 7 8 -o report.html");
  const auto options = std::make_shared<ReportOptions>();
  command.Argument("JOB", Command::Count::kOneOrMore, "The jobs' ids", [options](const std::string& id) {
    options->ids.push_back(id);
    return absl::OkStatus();
  });
  command.Option("-o,--output", "FILE", "Where the page goes [report.html]", options->output);
  command.Option("--charts", "DIR", "Also write each chart here, as SVG", options->charts);
  command.Option("--title", "TEXT", "The page's heading [Orrery report]", options->title);
  command.Action([&session, options] { return Report(session, *options); });
}

}  // namespace orrery::cli
