#include "base/options/link_options.h"

#include "base/options/setters.h"
#include "base/units.h"
#include "orrery/v1/calibrate.pb.h"

namespace orrery::options {

void DeclareLink(Command& command, v1::CalibrateLinkRequest& link) {
  command.Option("--latency", "TIME", "The measured time of a small collective",
                 Parsed(ParseNanos, [&link](double ns) { link.set_latency_ns(ns); }));
  command.Option("--overhead", "TIME", "The part of it that is not spent on links [0us]",
                 Parsed(ParseNanos, [&link](double ns) { link.set_overhead_ns(ns); }));
  command.Option("--hops", "N", "Links between two ranks [the most that --phys-topo has]",
                 Parsed(ParseCount, [&link](uint32_t hops) { link.set_hops(hops); }));
  command.Option(
      "--phys-topo", "FILE_OR_SPEC", "The topology to correct",
      Parsed(ParseFile, [&link](const v1::InputFile& file) { link.mutable_fabric()->set_spec(file.name()); }));
  command.Flag("--reproduce", "Write the latency that reproduces the measurement, which --name always stores",
               [&link](bool on) { link.set_reproduce(on); });
  command.Option("--bandwidth-table", "FILE", "The output of rocm-bandwidth-test",
                 Parsed(ParseFile, [&link](const v1::InputFile& file) { *link.mutable_bandwidth_table() = file; }));
  command.Option("--collective", "KIND", "What was measured [all_reduce]", [&link](const std::string& kind) {
    link.mutable_collective()->set_kind(ToValidUtf8(kind));
    return absl::OkStatus();
  });
  command.Choices(kCollectiveChoices);
  command.Option("--size", "BYTES", "Its size [8 for each rank]",
                 Parsed(ParseBytes, [&link](Bytes size) { link.mutable_collective()->set_size_bytes(size); }));
  command.Option("--world", "N", "Its ranks [all of --phys-topo, else 2]",
                 Parsed(ParseCount, [&link](uint32_t world) { link.mutable_collective()->set_world(world); }));
}

}  // namespace orrery::options
