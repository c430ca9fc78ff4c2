#include <memory>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

struct TopologyOptions {
  std::string fabric;
  std::string output;
};

absl::Status Describe(Session& session, const TopologyOptions& options) {
  v1::JobRequest request;
  request.mutable_topology()->mutable_fabric()->set_spec(ToValidUtf8(options.fabric));
  if (options.output.empty()) return session.RunJob(std::move(request));

  request.mutable_topology()->set_write_text(true);
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult&) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    RETURN_IF_ERROR(client->Download(job.id(), {"topology.txt"}, [&](const std::string&) { return options.output; }));
    return absl::StrCat("\nWrote ", options.output, "\n");
  };
  return session.RunJob(std::move(request), deliver, "--artifacts DIR");
}

}  // namespace

std::string Summary(const v1::TopologyResult& result) {
  std::vector<std::vector<std::string>> facts = {{"connected", result.connected() ? "yes" : "no"}};
  if (result.diameter_hops() > 0) facts.push_back({"diameter", Counted(result.diameter_hops(), "hop")});
  if (!result.natural_dims().empty())
    facts.push_back({"logical dimensions", absl::StrJoin(result.natural_dims(), "x")});
  if (result.duplicate_links() > 0) facts.push_back({"links listed twice", absl::StrCat(result.duplicate_links())});
  std::vector<std::vector<std::string>> links = {{"kind", "count", "rate", "delay"}};
  for (const v1::LinkClass& link : result.link_classes()) {
    links.push_back({link.kind(), absl::StrCat(link.count()), FormatBitsPerSecond(link.bits_per_second()),
                     FormatNanos(link.delay_ns())});
  }
  return absl::StrCat(result.source(), ": ", Counted(result.hosts(), "host"), ", ",
                      Counted(result.switches(), "switch", "switches"), ", ", Counted(result.links(), "link"), "\n",
                      Table("ll", facts), "\nLinks\n", Table("lrrr", links));
}

void AddTopologyCommand(Command& program, Session& session) {
  Command& command = program.Subcommand("topology", "Check a topology file, or generate one",
                                        "orrery topology torus:4x4x8 -o torus.txt\norrery topology torus.txt");
  const auto options = std::make_shared<TopologyOptions>();
  command.Argument("FILE_OR_SPEC", Command::Count::kOne,
                   "ns-3 topology text, or a spec such as fattree:1024,bw=400Gbps",
                   [options](const std::string& value) {
                     options->fabric = value;
                     return absl::OkStatus();
                   });
  command.Option("-o,--output", "FILE", "Write the fabric as ns-3 topology text", options->output);
  command.Action([&session, options] { return Describe(session, *options); });
}

const Printer<v1::TopologyResult> kTopologyPrinter(Summary);
const CommandRow kTopologyCommand(60, AddTopologyCommand);

}  // namespace orrery::cli
