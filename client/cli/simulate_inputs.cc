#include "client/cli/simulate_inputs.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/input_folder.h"
#include "client/cli/references.h"
#include "client/cli/trace_files.h"
#include "client/cli/workload_files.h"
#include "client/local_files.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cli {
namespace {

using client::LocalFile;
using Notes = std::vector<std::string>;

constexpr const char* kDefaultSystem = "configs/astra-sim/system/system.json";
constexpr const char* kDefaultNetwork = "configs/astra-sim/ns3/config.txt";
constexpr const char* kDefaultRemoteMemory = "configs/astra-sim/remote_memory.json";
constexpr const char* kTopologyFolder = "configs/astra-sim/topos";

constexpr size_t kLargestConfig = 256 << 20;

bool Exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool IsGiven(const std::string& value) { return !value.empty() && !MeansNoFile(value); }

// Returns the path to use; empty for none.
std::string GivenOrDefault(const std::string& given, const char* flag, const char* fallback, Notes& notes) {
  if (!given.empty()) return IsGiven(given) ? given : "";
  if (!IsFile(fallback)) return "";
  notes.push_back(absl::StrCat("using ", flag, " ", fallback));
  return fallback;
}

// Reads the file once, since it may be a pipe, and puts its bytes into the request.
absl::StatusOr<ConfigText> LoadConfig(const std::string& path, v1::InputFile& file) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(path));
  if (bytes.view().size() > kLargestConfig) return OverLimit(path, ": a configuration file may hold at most 256 MiB");
  file.set_name(path);
  file.set_content(bytes.view());
  return ConfigText{path, DecodeText(bytes.view()).value_or("")};
}

absl::StatusOr<bool> IsProfilerTraces(const SimulateInputs& inputs) {
  if (inputs.only_profiler_traces) return true;
  ASSIGN_OR_RETURN(const bool has_traces, LooksLikeTraces(inputs.workload));
  if (!has_traces || !IsFolder(inputs.workload)) return has_traces;
  // In a folder that has both kinds, the Chakra files count.
  const auto is_chakra = [](const std::string& name) { return name.ends_with(".et") || name.ends_with(".et.gz"); };
  if (FindWorkload(inputs.workload, inputs.model_tag).ok()) return false;
  ASSIGN_OR_RETURN(const bool tagged, HasTracesTagged(inputs.workload, inputs.model_tag));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListInputFolder(inputs.workload));
  return tagged || std::ranges::none_of(names, is_chakra);
}

absl::Status AddWorkload(const SimulateInputs& inputs, v1::SimulateRequest& request, Notes& notes) {
  ASSIGN_OR_RETURN(const bool is_profiler_traces, IsProfilerTraces(inputs));
  if (is_profiler_traces) {
    ASSIGN_OR_RETURN(*request.mutable_kineto(), FindTraces({inputs.workload}, inputs.model_tag, notes));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const WorkloadFiles found, FindWorkload(inputs.workload, inputs.model_tag));
  v1::TraceWorkload& traces = *request.mutable_traces();
  for (const Path& file : found.ranks) *traces.add_files() = LocalFile(file);
  traces.set_tag(ToValidUtf8(found.tag));
  traces.set_world_from_dimensions(inputs.world_from_dimensions);
  return absl::OkStatus();
}

void AddLogicalTopology(std::string_view topo, v1::SimulateRequest& request) {
  const bool named = absl::StartsWithIgnoreCase(topo, "auto:") || absl::StartsWithIgnoreCase(topo, "dims:");
  const bool looks_like_path = Exists(topo) || topo.find_first_of("/.") != std::string_view::npos;
  if (absl::ConsumePrefix(&topo, "file:") || (!named && looks_like_path)) {
    *request.mutable_topo_file() = LocalFile(topo);
  } else {
    request.set_topo(ToValidUtf8(topo));
  }
}

// Of a recorded workload; 0 if only the network or the traces themselves can tell.
uint32_t WorldOf(const v1::SimulateRequest& request) {
  if (request.virtual_world() > 0) return request.virtual_world();
  return request.traces().world_from_dimensions() ? 0 : request.traces().files_size();
}

// run_ns3.py's rule: the file <world>_nodes_*_topology.txt. Empty if there is none.
absl::StatusOr<Path> DefaultTopology(uint32_t world, Notes& notes) {
  ASSIGN_OR_RETURN(std::vector<std::string> names, ListInputFolder(kTopologyFolder));
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(absl::StrCat(world, "_nodes_")) || !name.ends_with("_topology.txt");
  });
  if (names.empty()) return Path();
  Path path = Path(kTopologyFolder) / names.front();
  notes.push_back(absl::StrCat("using --phys-topo ", path.native()));
  if (names.size() > 1) absl::StrAppend(&notes.back(), ", the first of: ", absl::StrJoin(names, ", "));
  return path;
}

// By its key npus_count. It describes the whole network, and takes no default fabric.
bool IsAnalyticalYaml(std::string_view text) {
  const std::string bare = absl::StrReplaceAll(text, {{"_", ""}, {"-", ""}, {" ", ""}, {"\"", ""}, {"'", ""}});
  return absl::StrContainsIgnoreCase(bare, "npuscount:");
}

absl::Status AddNetwork(const SimulateInputs& inputs, bool with_defaults, v1::SimulateRequest& request, Notes& notes) {
  const std::string path = GivenOrDefault(inputs.network, "--network", with_defaults ? kDefaultNetwork : "", notes);
  ConfigText network;
  if (!path.empty()) {
    ASSIGN_OR_RETURN(network, LoadConfig(path, *request.mutable_network()));
  }
  if (!inputs.phys_topo.empty()) {
    ASSIGN_OR_RETURN(*request.mutable_fabric(), FindFabric(inputs.phys_topo));
    return absl::OkStatus();
  }
  if (IsAnalyticalYaml(network.text)) return absl::OkStatus();
  if (!with_defaults) {
    AddTopologyReference(network, request);
    return absl::OkStatus();
  }

  // The default configuration names a placeholder, which run_ns3.py always replaces.
  const uint32_t world = WorldOf(request);
  std::error_code absent;
  const bool placeholder = world > 0 && std::filesystem::equivalent(path, kDefaultNetwork, absent);
  if (!placeholder && AddTopologyReference(network, request)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Path topology, DefaultTopology(world, notes));
  if (!topology.empty() && (placeholder || !ReplaceTopologyReference(network, topology, request))) {
    *request.mutable_fabric()->mutable_file() = LocalFile(topology);
  }
  if (!topology.empty() || !placeholder) return absl::OkStatus();
  request.mutable_fabric()->set_spec(absl::StrCat("switch:", world));
  notes.push_back(absl::StrCat("there is no ", kTopologyFolder, "/", world,
                               "_nodes_*_topology.txt, so all ranks share ", "one switch (--phys-topo switch:", world,
                               ")"));
  return absl::OkStatus();
}

}  // namespace

bool MeansNoFile(const std::string& value) { return value == "empty" || value == "\"empty\"" || value == "'empty'"; }

absl::StatusOr<v1::FabricSource> FindFabric(const std::string& file_or_spec) {
  v1::FabricSource fabric;
  const bool bare = file_or_spec.find('/') == std::string::npos;
  if (Exists(file_or_spec)) {
    *fabric.mutable_file() = LocalFile(file_or_spec);
  } else if (const Path shipped = Path(kTopologyFolder) / file_or_spec; bare && IsFile(shipped)) {
    *fabric.mutable_file() = LocalFile(shipped);
  } else if (const size_t colon = file_or_spec.find(':'); colon < file_or_spec.find('/')) {
    fabric.set_spec(ToValidUtf8(file_or_spec));
  } else {
    return BadInput("there is no topology file ", file_or_spec,
                    bare ? absl::StrCat(", here or in ", kTopologyFolder) : "",
                    "; a generated fabric is written like torus:4x4x8 or switch:8");
  }
  return fabric;
}

absl::StatusOr<Notes> AddInputs(const SimulateInputs& inputs, v1::SimulateRequest& request) {
  Notes notes;
  if (!inputs.workload.empty()) RETURN_IF_ERROR(AddWorkload(inputs, request, notes));
  if (IsGiven(inputs.comm_group)) *request.mutable_comm_group() = LocalFile(inputs.comm_group);
  if (IsGiven(inputs.topo)) AddLogicalTopology(inputs.topo, request);
  // The default files are for what run_ns3.py runs: a recorded workload that has no network of its own.
  const bool describes_network = !inputs.network.empty() || !inputs.phys_topo.empty();
  const bool with_defaults =
      !inputs.workload.empty() && (describes_network || (request.has_traces() && !request.has_cluster()));
  if (const std::string path = GivenOrDefault(inputs.system, "--system", with_defaults ? kDefaultSystem : "", notes);
      !path.empty()) {
    ASSIGN_OR_RETURN(const ConfigText system, LoadConfig(path, *request.mutable_system()));
    RETURN_IF_ERROR(AddSystemReferences(system, request));
  }
  if (const std::string path =
          GivenOrDefault(inputs.remote_memory, "--remote", with_defaults ? kDefaultRemoteMemory : "", notes);
      !path.empty()) {
    *request.mutable_remote_memory() = LocalFile(path);
  }
  RETURN_IF_ERROR(AddNetwork(inputs, with_defaults, request, notes));
  return notes;
}

absl::Status AddMeasuredTraces(const std::string& folder, v1::SimulateRequest& request, Notes& notes) {
  if (request.no_autocalib() || !request.has_traces()) {
    if (!folder.empty()) notes.emplace_back("--trace-dir has no effect: it is for calibrating a Chakra workload");
    return absl::OkStatus();
  }
  if (folder.empty()) {
    ASSIGN_OR_RETURN(const bool tagged, HasTracesTagged(kDefaultTraceFolder, request.traces().tag()));
    if (!tagged) return absl::OkStatus();
  }
  const std::string path = folder.empty() ? kDefaultTraceFolder : folder;
  absl::StatusOr<v1::KinetoTraces> found = FindTraces({path}, request.traces().tag(), notes);
  notes.push_back(found.ok() ? "comparing with the traces in " + path
                             : absl::StrCat("not calibrated: ", found.status().message()));
  if (found.ok()) *request.mutable_measured() = *std::move(found);
  return absl::OkStatus();
}

}  // namespace orrery::cli
