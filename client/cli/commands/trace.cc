#include <memory>
#include <utility>

#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_name.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/stale_ranks.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct TraceOptions {
  std::vector<std::string> paths;
  std::string tag;
  std::string output = "data/chakra/workload_et";
  uint64_t force_avg_kernel_ns = 0;
  std::string prediction;
};

v1::KinetoTraces TracesOf(const TraceOptions& options) {
  v1::KinetoTraces traces;
  for (const std::string& path : options.paths) traces.add_paths(ToValidUtf8(path));
  if (options.paths.empty()) traces.add_paths(kDefaultTraceFolder);
  traces.set_tag(ToValidUtf8(options.tag));
  return traces;
}

absl::Status Summarise(Session& session, const TraceOptions& options) {
  v1::JobRequest request;
  *request.mutable_trace_summary()->mutable_traces() = TracesOf(options);
  // Copying a large trace into the store takes longer than reading it, and a look should not leave gigabytes behind.
  constexpr uintmax_t kLargeTrace = 32 << 20;
  session.LeaveFilesInPlace(request, kLargeTrace);
  return session.RunJob(std::move(request));
}

absl::Status Convert(Session& session, const TraceOptions& options) {
  v1::JobRequest request;
  *request.mutable_trace_convert()->mutable_traces() = TracesOf(options);
  request.mutable_trace_convert()->set_force_avg_kernel_ns(static_cast<int64_t>(options.force_avg_kernel_ns));
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult& result) -> absl::StatusOr<std::string> {
    const v1::TraceConvertResult& converted = result.trace_convert();
    const Path folder = options.output;
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    RETURN_IF_ERROR(client->Download(job.id(), {}, [&](const std::string& name) { return folder / name; }));
    const std::string prefix =
        converted.files(0).substr(0, converted.files(0).size() - std::string_view("0.et").size());
    RETURN_IF_ERROR(RemoveStaleRanks(folder, {converted.files().begin(), converted.files().end()}));
    const bool has_groups = std::cmp_greater(converted.files_size(), converted.world());
    return absl::StrCat("\nSimulate them with: orrery simulate --workload ",
                        ShellWord((folder / prefix.substr(0, prefix.size() - 1)).native()),
                        has_groups ? " --comm-group " + ShellWord((folder / *converted.files().rbegin()).native()) : "",
                        "\n");
  };
  return session.RunJob(std::move(request), deliver, "--artifacts " + ShellWord(options.output));
}

absl::Status Validate(Session& session, const TraceOptions& options) {
  v1::JobRequest request;
  v1::ValidateRequest& validate = *request.mutable_validate();
  validate.set_path(ToValidUtf8(options.prediction));
  *validate.mutable_traces() = TracesOf(options);
  return session.RunJob(std::move(request));
}

void DeclareTraces(Command& command, Command::Count count, const std::string& help,
                   const std::shared_ptr<TraceOptions>& options) {
  command.Argument("PATH", count, help, [options](const std::string& path) {
    options->paths.push_back(path);
    return absl::OkStatus();
  });
  command.Option("--model-tag", "TAG", "Which device_<rank>_<tag>.json of a folder", options->tag);
}

}  // namespace

void AddTraceCommand(Command& program, Session& session) {
  Command& trace = program.Subcommand("trace", "Summarise or convert PyTorch profiler traces",
                                      "orrery trace summary traces\norrery trace convert traces -o workload");
  const auto options = std::make_shared<TraceOptions>();
  Command& summary = trace.Subcommand("summary", "Say where the time of each rank and step went",
                                      "orrery trace summary traces --model-tag resnet50");
  DeclareTraces(summary, Command::Count::kOneOrMore, "Kineto traces, plain or gzip, or folders of them", options);
  summary.Action([&session, options] { return Summarise(session, *options); });

  Command& convert =
      trace.Subcommand("convert", "Write Chakra files, et.<tag>.<rank>.et", "orrery trace convert traces -o workload");
  DeclareTraces(convert, Command::Count::kOptional,
                absl::StrCat("A trace or a folder of them [", kDefaultTraceFolder, "]"), options);
  convert.Option("-o,--output", "DIR", absl::StrCat("Where to write [", options->output, "]"), options->output);
  convert.Option("--force-avg-kernel-ns", "N", "Give every kernel this time, and drop the host's",
                 Into(options->force_avg_kernel_ns, ParseLargeCount));
  convert.Action([&session, options] { return Convert(session, *options); });
}

void AddValidateCommand(Command& program, Session& session) {
  Command& command = program.Subcommand("validate", "Score an earlier prediction against the traces of a real run",
                                        "orrery validate runs/20261001-120000+0000_ns3_8gpu_auto1d_8 traces-8");
  const auto options = std::make_shared<TraceOptions>();
  command.Argument("PREDICTION", Command::Count::kOne,
                   "A run folder, the saved output of `simulate --json`, or a job's id",
                   [options](const std::string& value) {
                     options->prediction = value;
                     return absl::OkStatus();
                   });
  DeclareTraces(command, Command::Count::kOneOrMore, "The real run's traces, or a folder of them", options);
  command.Action([&session, options] { return Validate(session, *options); });
}

const CommandRow kTraceCommand(70, AddTraceCommand);
const CommandRow kValidateCommand(90, AddValidateCommand);

}  // namespace orrery::cli
