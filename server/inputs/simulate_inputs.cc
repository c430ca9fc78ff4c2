#include "server/inputs/simulate_inputs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/trace_name.h"
#include "orrery/v1/simulate.pb.h"
#include "server/inputs/named_sources.h"
#include "server/inputs/references.h"
#include "server/inputs/trace_files.h"
#include "server/inputs/workload_files.h"

namespace orrery::server {
namespace {

using Notes = std::vector<std::string>;

constexpr const char* kDefaultSystem = "configs/astra-sim/system/system.json";
constexpr const char* kDefaultNetwork = "configs/astra-sim/ns3/config.txt";
constexpr const char* kDefaultRemoteMemory = "configs/astra-sim/remote_memory.json";

absl::StatusOr<bool> IsProfilerTraces(UserFiles& user, const v1::WorkloadPath& recorded) {
  if (recorded.only_profiler_traces()) return true;
  ASSIGN_OR_RETURN(const bool has_traces, LooksLikeTraces(user, recorded.path()));
  if (!has_traces || !user.IsFolder(recorded.path())) return has_traces;
  // In a folder that has both kinds, the Chakra files count.
  const auto is_chakra = [](const std::string& name) { return name.ends_with(".et") || name.ends_with(".et.gz"); };
  if (FindWorkload(user, recorded.path(), recorded.tag()).ok()) return false;
  ASSIGN_OR_RETURN(const bool tagged, HasTracesTagged(user, recorded.path(), recorded.tag()));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, user.List(recorded.path()));
  return tagged || std::ranges::none_of(names, is_chakra);
}

absl::Status AddChakraFiles(UserFiles& user, v1::TraceWorkload& traces) {
  if (!traces.files().empty()) return BadInput("give the workload's `files` or its `path`, not both");
  ASSIGN_OR_RETURN(const WorkloadFiles found, FindWorkload(user, traces.path(), traces.tag()));
  for (const Path& file : found.ranks) *traces.add_files() = FileAt(file);
  traces.set_tag(found.tag);
  traces.clear_path();
  return absl::OkStatus();
}

absl::Status AddWorkload(UserFiles& user, const v1::WorkloadPath& recorded, v1::SimulateRequest& request,
                         Notes& notes) {
  ASSIGN_OR_RETURN(const bool is_profiler_traces, IsProfilerTraces(user, recorded));
  if (is_profiler_traces) {
    ASSIGN_OR_RETURN(*request.mutable_kineto(), FindTraces(user, {recorded.path()}, recorded.tag(), notes));
    return absl::OkStatus();
  }
  v1::TraceWorkload& traces = *request.mutable_traces();
  traces.set_path(recorded.path());
  traces.set_tag(recorded.tag());
  traces.set_world_from_dimensions(recorded.world_from_dimensions());
  return AddChakraFiles(user, traces);
}

void AddLogicalTopology(UserFiles& user, v1::SimulateRequest& request) {
  std::string_view topo = request.topo();
  const bool named = absl::StartsWithIgnoreCase(topo, "auto:") || absl::StartsWithIgnoreCase(topo, "dims:");
  if (absl::ConsumePrefix(&topo, "file:") ||
      (!named && (topo.find_first_of("/.") != std::string_view::npos || user.Exists(topo)))) {
    v1::InputFile file = FileAt(topo);
    *request.mutable_topo_file() = std::move(file);
  }
}

void AddDefaultFiles(UserFiles& user, const v1::WorkloadPath& recorded, v1::SimulateRequest& request, Notes& notes) {
  const auto add = [&](bool settled, const char* flag, const char* path,
                       v1::InputFile* (v1::SimulateRequest::*field)()) {
    if (settled || !user.IsFile(path)) return;
    notes.push_back(absl::StrCat("using ", flag, " ", path));
    *(request.*field)() = FileAt(path);
  };
  add(request.has_system() || recorded.no_default_system(), "`system`", kDefaultSystem,
      &v1::SimulateRequest::mutable_system);
  add(request.has_remote_memory() || recorded.no_default_remote_memory(), "`remote_memory`", kDefaultRemoteMemory,
      &v1::SimulateRequest::mutable_remote_memory);
  add(request.has_network() || recorded.no_default_network(), "`network`", kDefaultNetwork,
      &v1::SimulateRequest::mutable_network);
}

// Of a recorded workload; 0 if only the network or the traces themselves can tell.
uint32_t WorldOf(const v1::SimulateRequest& request) {
  if (request.virtual_world() > 0) return request.virtual_world();
  return request.traces().world_from_dimensions() ? 0 : request.traces().files_size();
}

// run_ns3.py's rule: the file <world>_nodes_*_topology.txt. Empty if there is none.
absl::StatusOr<Path> DefaultTopology(UserFiles& user, uint32_t world, Notes& notes) {
  ASSIGN_OR_RETURN(std::vector<std::string> names, user.List(kTopologyFolder));
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(absl::StrCat(world, "_nodes_")) || !name.ends_with("_topology.txt");
  });
  if (names.empty()) return Path();
  Path path = Path(kTopologyFolder) / names.front();
  notes.push_back(absl::StrCat("using `fabric` ", path.native()));
  if (names.size() > 1) absl::StrAppend(&notes.back(), ", the first of: ", absl::StrJoin(names, ", "));
  return path;
}

absl::Status AddFabric(UserFiles& user, bool with_defaults, v1::SimulateRequest& request, Notes& notes) {
  ASSIGN_OR_RETURN(const NetworkFile network, ReadNetworkFile(user, request));
  if (network.is_yaml) return absl::OkStatus();
  // The default configuration names a placeholder, which run_ns3.py always replaces.
  const uint32_t world = WorldOf(request);
  const Path config = request.network().name();
  const bool is_default =
      SamePath(config, kDefaultNetwork) || config.native().ends_with(absl::StrCat("/", kDefaultNetwork));
  const bool placeholder = with_defaults && world > 0 && is_default && user.IsFile(kDefaultNetwork);
  if ((!placeholder && AddTopologyReference(user, network.topology, request)) || !with_defaults)
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const Path topology, DefaultTopology(user, world, notes));
  if (!topology.empty() && !placeholder && !network.topology.empty()) {
    AddReference(network.topology, {topology}, request);
  } else if (!topology.empty()) {
    *request.mutable_fabric()->mutable_file() = FileAt(topology);
  } else if (placeholder) {
    request.mutable_fabric()->set_spec(absl::StrCat("switch:", world));
    notes.push_back(absl::StrCat("there is no ", kTopologyFolder, "/", world, "_nodes_*_topology.txt, so all ranks ",
                                 "share one switch (`fabric` switch:", world, ")"));
  }
  return absl::OkStatus();
}

absl::Status AddMeasuredTraces(UserFiles& user, const std::string& folder, v1::SimulateRequest& request, Notes& notes) {
  if (request.no_autocalib() || !request.has_traces() || request.has_measured()) {
    if (!folder.empty()) notes.emplace_back("`trace_dir` has no effect: it is for calibrating a Chakra workload");
    return absl::OkStatus();
  }
  if (folder.empty()) {
    ASSIGN_OR_RETURN(const bool tagged, HasTracesTagged(user, kDefaultTraceFolder, request.traces().tag()));
    if (!tagged) return absl::OkStatus();
  }
  const std::string path = folder.empty() ? kDefaultTraceFolder : folder;
  absl::StatusOr<v1::KinetoTraces> found = FindTraces(user, {path}, request.traces().tag(), notes);
  notes.push_back(found.ok() ? "comparing with the traces in " + path
                             : absl::StrCat("not calibrated: ", found.status().message()));
  if (found.ok()) *request.mutable_measured() = *std::move(found);
  return absl::OkStatus();
}

}  // namespace

absl::Status AddInputs(UserFiles& user, bool compares, v1::SimulateRequest& request, Notes& notes) {
  const bool by_path = request.has_recorded();
  const v1::WorkloadPath recorded = request.recorded();
  if (by_path) RETURN_IF_ERROR(AddWorkload(user, recorded, request, notes));
  if (!request.traces().path().empty()) RETURN_IF_ERROR(AddChakraFiles(user, *request.mutable_traces()));
  if (request.has_topo()) AddLogicalTopology(user, request);
  // The default files are for what run_ns3.py runs: a recorded workload that has no network of its own.
  const bool describes_network = request.has_network() || recorded.no_default_network() || request.has_fabric();
  const bool with_defaults = by_path && (describes_network || (request.has_traces() && !request.has_cluster()));
  if (with_defaults) AddDefaultFiles(user, recorded, request, notes);
  RETURN_IF_ERROR(AddSystemReferences(user, request));
  if (!request.has_fabric()) RETURN_IF_ERROR(AddFabric(user, with_defaults, request, notes));
  if (by_path && (compares || !recorded.trace_dir().empty()))
    return AddMeasuredTraces(user, recorded.trace_dir(), request, notes);
  return absl::OkStatus();
}

}  // namespace orrery::server
