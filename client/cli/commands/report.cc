#include <memory>

#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct ReportOptions {
  std::vector<std::string> ids;
  std::string output = "report.html";
  std::string charts;
  std::string title;
};

absl::Status Report(Session& session, const ReportOptions& options) {
  if (IsFolder(options.output)) return BadInput("-o: ", options.output, " is a folder");
  ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
  v1::JobRequest request;
  v1::ReportRequest& report = *request.mutable_report();
  report.set_title(ToValidUtf8(options.title));
  for (const std::string& id : options.ids) report.add_jobs()->set_id(ToValidUtf8(id));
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

const Printer<v1::ReportResult> kReportPrinter(Summary);
const CommandRow kReportCommand(40, AddReportCommand);

}  // namespace orrery::cli
