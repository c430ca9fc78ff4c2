// The values of options, and files whose parsers are a few lines each.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "base/command_line/values.h"
#include "base/os/address.h"
#include "base/os/credentials.h"
#include "base/text.h"
#include "base/trace_name.h"
#include "base/units.h"
#include "engine/calibration/bandwidth_table.h"
#include "engine/cluster/fabric/generate.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/cluster/fabric/spec.h"
#include "engine/cluster/workload/collective_kind.h"
#include "engine/formats/logical_topology.h"
#include "engine/formats/ns3_transport.h"
#include "orrery/v1/simulate.pb.h"
#include "server/inputs/references.h"
#include "tests/fuzz/targets/target.h"
#include "tests/support/memory_job.h"

namespace orrery::fuzz {
namespace {

bool FuzzFabricSpec(std::string_view text) {
  const absl::StatusOr<cluster::Spec> spec = cluster::Spec::Parse(text);
  if (!Accepted(spec)) return false;
  // Building large fabrics would take all of the fuzzer's time.
  if (cluster::PointCount(spec->shape()).value_or(0) > 512) return true;
  const absl::StatusOr<cluster::Fabric> fabric = cluster::GenerateFabric(text);
  if (!Accepted(fabric)) return false;
  for (const cluster::Cable& cable : fabric->cables) {
    Require(cable.a != cable.b && std::max(cable.a, cable.b) < fabric->node_count() && cable.bits_per_second > 0);
  }
  return true;
}

bool FuzzOptions(std::string_view text) {
  bool accepted = FuzzFabricSpec(text);
  for (const auto parse : {ParseBitsPerSecond, ParseNanos, ParseHertz, ParseNonNegative, ParsePositive}) {
    const absl::StatusOr<double> value = parse(text);
    if (!Accepted(value)) continue;
    Require(std::isfinite(*value) && *value >= 0 && !FormatNanos(*value).empty());
    accepted = true;
  }
  Require(ParseBytes(text).value_or(0) >= 0);
  for (const absl::Status& status :
       {ParseBytes(text).status(), ParseCount(text).status(), ParseLargeCount(text).status(), ParseOnOff(text).status(),
        ParseIndexList(text).status(), cluster::ParseTopoFlag(text).status(), cluster::CcModeOf(text).status(),
        cluster::ParseCollectiveKind(text).status(), HostPort::Parse(text).status()}) {
    accepted |= Accepted(status);
  }
  return ParseTraceName(text).is_json || accepted;
}

Seeds OptionSeeds() {
  return {"64MiB",
          "1.5 G",
          "12.5GB/s",
          "400Gbps",
          "0.014ms",
          "12h",
          "2400MHz",
          "5e9",
          "off",
          "0-3,8",
          "auto:3d",
          "dims:4x4x8",
          "hpcc",
          "all-reduce",
          "[::1]:7411",
          "a/trace_rank_3_epoch_1.json.gz",
          "device_3_resnet50.json",
          "switch:8",
          "ring:8,host-bw=1Tbps",
          "mesh:4x4",
          "twisted-torus:2x2x3,bw=25Gbps:25Gbps:65Gbps,lat=5us,host-lat=14us",
          "fattree:32,radix=8,levels=3,leaf=4,oversub=2:1",
          "rail:16,island=4,nvlink-bw=3600Gbps,nvlink-lat=250ns"};
}

// The CLI's search for the files that a configuration names, kept from following paths around the machine.
bool FuzzReferences(const std::string& text) {
  v1::Manifest manifest;
  *manifest.add_files() = InlineFile("named.yml", "0: ring\n");
  manifest.add_files()->set_name("ring.0.et");
  const server::JobFiles contents(nullptr, {});
  server::UserFiles user(manifest, contents);
  v1::SimulateRequest request;
  *request.mutable_system() = *request.mutable_network() = InlineFile("config", text);
  Accepted(server::AddSystemReferences(user, request));
  server::AddTopologyReference(user, server::ReadNetworkFile(user, request).value_or(server::NetworkFile()).topology,
                               request);
  return !request.references().empty();
}

bool FuzzSmallFiles(std::string_view input) {
  const std::string text = TextOf(input);
  Require(ToValidUtf8(text) == text);
  const bool holds_tokens = Accepted(ReadTokens(ScratchFile("tokens", input)));
  const bool holds_bandwidth = Accepted(calibration::ReadLocalBandwidth("f", text));
  return FuzzReferences(text) || holds_tokens || holds_bandwidth;
}

Seeds SmallFileSeeds() {
  const std::string bandwidths =
      "Device: 0, Intel CPU\nInter-Device Access\nD/D 0 1\n0 1 1\n"
      "Unidirectional copy peak bandwidth GB/s\n\nD/D 0 1 2\n\n0 30 14 14\n1 14 500 N/A\n2 14 N/A 600\n";
  return {"secret # ours\r\n\r\n  0123abcd \n", bandwidths,
          R"({"all-reduce-implementation-custom": ["r\u00e9\n"], "per-node-custom-implementation": "named.yml"})",
          "# A note\nTOPOLOGY_FILE = \"named.yml\"\n"};
}

}  // namespace

std::vector<Target> ProgramTargets() {
  return {{"options", FuzzOptions, OptionSeeds}, {"small_files", FuzzSmallFiles, SmallFileSeeds}};
}

}  // namespace orrery::fuzz
