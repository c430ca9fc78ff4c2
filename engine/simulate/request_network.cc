#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/document/scalars.h"
#include "engine/formats/fabric_source.h"
#include "engine/formats/network_yaml.h"
#include "engine/formats/ns3_transport.h"
#include "engine/formats/topology_text.h"
#include "engine/simulate/request_parts.h"

namespace orrery::simulate {
namespace {

absl::StatusOr<Fabric> FabricOfConfig(const v1::SimulateRequest& message, const Ns3Config& config, FileSource& files,
                                      Warnings& warnings) {
  constexpr std::string_view kRemedy = "; give a file, or a spec such as switch:8, to `fabric`";
  const std::string path = config.Text("TOPOLOGY_FILE");
  if (path.empty()) return BadInput(message.network().name(), ": names no TOPOLOGY_FILE", kRemedy);
  const std::vector<const v1::InputFile*> found = FilesBehind(message, message.network().name(), path, warnings);
  if (found.empty()) {
    return BadInput(message.network().name(), ": its TOPOLOGY_FILE '", path, "' was not found", kRemedy);
  }
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, *found[0]));
  return ParseTopologyText(found[0]->name(), text, warnings);
}

absl::Status ReadLinks(const v1::SimulateRequest& message, FileSource& files, NetworkRequest& network,
                       Warnings& warnings) {
  if (message.has_topo_file()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, message.topo_file()));
    ASSIGN_OR_RETURN(network.logical, ParseLogicalTopologyFile(message.topo_file().name(), text));
  } else if (!message.topo().empty()) {
    ASSIGN_OR_RETURN(network.logical, ParseTopoFlag(message.topo()));
  }
  if (message.fabric().source_case() != v1::FabricSource::SOURCE_NOT_SET) {
    ASSIGN_OR_RETURN(network.fabric, LoadFabric(message.fabric(), files, warnings));
  }
  if (!message.has_network()) return absl::OkStatus();

  const std::string& file = network.file = message.network().name();
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, message.network()));
  if (LooksLikeNetworkYaml(text)) {
    ASSIGN_OR_RETURN(network.grid, ParseNetworkYaml(file, text));
    if (network.fabric) warnings.Add(network.fabric->source, " replaces the links that ", file, " describes");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(network.config, Ns3Config::Parse(file, text, warnings));
  if (!network.fabric) {
    ASSIGN_OR_RETURN(network.fabric, FabricOfConfig(message, network.config, files, warnings));
  }
  return absl::OkStatus();
}

// A flag that replaces a key of the ns-3 configuration.
struct Override {
  bool given;
  int64_t value;
  std::string_view flag;
  std::string_view key;
  Backend needs = Backend::kPacket;  // at least
};

absl::StatusOr<std::vector<Override>> GivenOverrides(const v1::SettingOverrides& given) {
  int cc_mode = 0;
  if (given.has_rate_control()) {
    ASSIGN_OR_RETURN(cc_mode, At("`rate_control`", CcModeOf(given.rate_control())));
  }
  std::vector<Override> overrides = {
      {given.has_qcn(), given.qcn(), "`qcn`", "ENABLE_QCN"},
      {given.has_dynamic_pfc(), given.dynamic_pfc(), "`dynamic_pfc`", "USE_DYNAMIC_PFC_THRESHOLD"},
      {given.has_buffer_mib(), given.buffer_mib(), "`buffer_mib`", "BUFFER_SIZE"},
      {given.has_payload_bytes(), given.payload_bytes(), "`payload_bytes`", "PACKET_PAYLOAD_SIZE", Backend::kFlow},
      {given.has_rate_control(), cc_mode, "`rate_control`", "CC_MODE"},
      {given.spray(), 1, "`spray`", ""}};
  std::erase_if(overrides, [](const Override& entry) { return !entry.given; });
  return overrides;
}

bool HasControlOrFaults(const NetworkRequest& network) {
  const Transport transport = TransportOf(network.config);
  return transport.rate_control != RateControl::kNone || (network.fabric && transport.HasFaults(*network.fabric));
}

absl::StatusOr<Backend> ChooseBackend(const v1::SimulateRequest& message, std::span<const Override> overrides,
                                      const NetworkRequest& network) {
  const bool on_fabric = network.fabric || network.grid.empty();
  if (message.backend().empty()) {
    if (!on_fabric || message.congestion_aware()) return Backend::kAnalytical;
    if (HasControlOrFaults(network)) return Backend::kPacket;
    if (network.kind == NetworkKind::kCluster) return Backend::kAnalytical;
    const bool needs_packets =
        std::ranges::any_of(overrides, [](const Override& entry) { return entry.needs == Backend::kPacket; });
    return needs_packets ? Backend::kPacket : Backend::kFlow;
  }
  ASSIGN_OR_RETURN(const Backend backend, At("`backend`", ParseName<Backend>(message.backend(), kBackendNames)));
  if (backend != Backend::kAnalytical && message.congestion_aware()) {
    return BadInput("`congestion_aware` selects the analytical network, which contradicts `backend` ",
                    BackendName(backend), "; the ", BackendName(backend), " network always models congestion");
  }
  if (backend == Backend::kPacket && !on_fabric) {
    return BadInput("`backend` packet needs switches and links, which ", message.network().name(),
                    " does not describe; give them to `fabric`, such as torus:4x4x8");
  }
  return backend;
}

void WarnOfLinkSettings(const v1::SimulateRequest& message, Warnings& warnings) {
  const std::pair<bool, std::string_view> settings[] = {
      {!message.backend().empty(), "`backend`"},
      {message.congestion_aware(), "`congestion_aware`"},
      {message.logical_topology_case() != v1::SimulateRequest::LOGICAL_TOPOLOGY_NOT_SET, "`topo`"},
      {message.has_system(), "the algorithms of `system`"},
      {!message.conventions().empty(), "`conventions`"},
      {!message.nccl_algo().empty(), "`nccl_algo`"},
      {!message.nccl_proto().empty(), "`nccl_proto`"},
      {!message.slow_links().empty(), "`slow_links`"},
      {message.overrides().ByteSizeLong() > 0,
       "settings such as `local_memory_gb_per_s` and `collective_optimization`"}};
  std::vector<std::string_view> given;
  for (const auto& [is_given, name] : settings) {
    if (is_given) given.push_back(name);
  }
  if (given.empty()) return;
  warnings.Add("no effect on a measured network, which has no links: ", absl::StrJoin(given, ", "),
               "; describe one with `fabric`");
}

}  // namespace

uint32_t NetworkRequest::size() const {
  if (fabric) return std::max(fabric->rank_capacity(), 1U);
  return grid.empty() ? stated_world() : *PointCount(SizesOf(grid));
}

uint32_t NetworkRequest::stated_world() const {
  if (logical && !logical->sizes.empty()) return *PointCount(logical->sizes);
  return grid.empty() ? 0 : *PointCount(SizesOf(grid));
}

absl::Status ReadNetwork(const v1::SimulateRequest& message, FileSource& files, Request& request, Warnings& warnings) {
  NetworkRequest& network = request.network;
  RETURN_IF_ERROR(ReadLinks(message, files, network, warnings));
  ASSIGN_OR_RETURN(const std::vector<Override> overrides, GivenOverrides(message.overrides()));
  for (const Override& entry : overrides) {
    if (entry.key.empty() || network.is_measured()) continue;
    RETURN_IF_ERROR(At(entry.flag, network.config.Set(entry.key, absl::StrCat(entry.value))));
  }
  network.states_backend = !message.backend().empty();
  ASSIGN_OR_RETURN(network.backend, ChooseBackend(message, overrides, network));
  if (network.is_measured()) {
    WarnOfLinkSettings(message, warnings);
    network.backend = Backend::kAnalytical;
    return absl::OkStatus();
  }
  network.congestion_aware = message.congestion_aware();
  network.sets_marking = message.overrides().has_qcn();
  network.sprays = message.overrides().spray();
  for (const Override& entry : overrides) {
    if (!entry.key.empty() && network.backend < entry.needs)
      warnings.Add(entry.flag, " has no effect on the ", BackendName(network.backend), " network");
  }
  if (network.kind == NetworkKind::kDescribed && message.cluster().has_host_bits_per_second()) {
    warnings.Add("`host_bits_per_second` has no effect: another network is given");
  }
  for (const v1::SlowLink& slow : message.slow_links())
    network.slow_links.push_back({slow.a(), slow.b(), slow.factor()});
  return absl::OkStatus();
}

}  // namespace orrery::simulate
