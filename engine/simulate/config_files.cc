#include <string_view>

#include "base/status.h"
#include "engine/formats/network_yaml.h"
#include "engine/formats/remote_memory_file.h"
#include "engine/formats/topology_text.h"
#include "engine/simulate/resolve.h"

namespace orrery::simulate {

absl::StatusOr<NamedTexts> ConfigFiles(const Resolved& resolved) {
  constexpr std::string_view kTopologyFile = "physical_topology.txt";
  const Scenario& scenario = resolved.scenario;
  NamedTexts files;
  if (scenario.measured) return files;  // it has no links to describe
  files.emplace_back("logical_topology.json", WriteLogicalTopologyFile(scenario.logical_dimensions));
  SystemFile system = resolved.request.policy.system;
  system.system = scenario.system;
  system.nccl = scenario.nccl;
  if (scenario.fabric) {
    system.domain = scenario.fabric->domain;
    system.adaptive_routing = scenario.fabric->adaptive || scenario.transport.switching.sprays;
    Ns3Config config = resolved.request.network.config;
    RETURN_IF_ERROR(config.Set("TOPOLOGY_FILE", kTopologyFile));
    files.emplace_back("config.patched.txt", config.Write());
    files.emplace_back(kTopologyFile, WriteTopologyText(*scenario.fabric));
  } else {
    files.emplace_back("network.yml", WriteNetworkYaml(scenario.grid));
  }
  files.emplace_back("system.patched.json", WriteSystemFile(system));
  if (resolved.request.policy.remote_memory != nullptr) {
    files.emplace_back("remote_memory.json", WriteRemoteMemoryFile(scenario.remote_memory, scenario.workload.world()));
  }
  return files;
}

}  // namespace orrery::simulate
