// The inputs of a simulation. What can be written must read back the same.
#include "engine/formats/chakra/assembly.h"
#include "engine/formats/chakra/groups.h"
#include "engine/formats/chakra/recording.h"
#include "engine/formats/logical_topology.h"
#include "engine/formats/network_yaml.h"
#include "engine/formats/ns3_config.h"
#include "engine/formats/ns3_transport.h"
#include "engine/formats/remote_memory_file.h"
#include "engine/formats/system_file.h"
#include "engine/formats/topology_text.h"
#include "tests/engine/cluster/inputs/wire.h"
#include "tests/fuzz/targets/target.h"
#include "tests/support/gzip.h"
#include "tests/support/memory_job.h"

namespace orrery::fuzz {
namespace {

// `write` must give the same text for `value` and for what `parse` makes of that text.
template <typename T, typename Parse, typename Write>
bool ReadsBack(const absl::StatusOr<T>& value, Parse parse, Write write) {
  if (!Accepted(value)) return false;
  const std::string written = write(*value);
  const absl::StatusOr<T> again = parse(written);
  Require(again.ok(), again.status().message());
  Require(write(*again) == written, written);
  return true;
}

bool FuzzChakra(std::string_view input) {
  const v1::InputFile file = InlineFile("et.0.et", std::string(input));
  const v1::InputFile* const files[] = {&file, &file};
  MemoryJob job;
  Warnings warnings;
  absl::StatusOr<cluster::Recording> recording = cluster::ReadRecording(files, {}, job.context(), warnings);
  if (!Accepted(recording)) return false;
  Accepted(cluster::AssembleWorkload(*std::move(recording), {}, {.world = 4}, warnings));
  return true;
}

Seeds ChakraSeeds() {
  namespace wire = cluster::wire;
  const std::string groups = R"(['[{"pg_name": "1", "ranks": [0, 1]}]'])";
  const std::string step = wire::File({
      wire::Node(1, 1, wire::Text(2, "## process_group:init ##") + wire::Text(8, wire::Text(1, groups))),
      wire::Compute(2, wire::Micros(5) + wire::OnCpu() + wire::Int("num_ops", 9) + wire::Int("tensor_size", 8)),
      wire::Compute(3, wire::ChildOf(2) + wire::Attribute("compute_cycles", wire::Fixed(3, 1e6))),
      wire::AllReduce(4, wire::After(3) + wire::InGroup("1") + wire::Int("comm_priority", 1)),
      wire::AllReduce(5, wire::Attribute("involved_dim", wire::Text(28, wire::Text(1, "\1\1")))),
  });
  const std::string messages = wire::File({
      wire::Send(0, 1),
      wire::Receive(1, 1) + wire::Attribute("comm_tag", wire::Text(29, "7")),
      wire::Node(2, 2, wire::Int("tensor_size", 64)),
      wire::Compute(3, wire::Int("orrery_ns", 7) + wire::Int("orrery_stream", 2) + wire::Int("orrery_delay", 1) +
                           wire::Int("orrery_step_mark", 0)),
  });
  return {step, messages, Gzip(step)};
}

bool FuzzAstraJson(std::string_view input) {
  const std::string text = TextOf(input);
  Warnings warnings;
  const auto system = [&](std::string_view json) { return cluster::ParseSystemFile("f", json, warnings); };
  const auto memory = [&](std::string_view json) { return cluster::ParseRemoteMemoryFile("f", json, 8, warnings); };
  cluster::GroupDefinitions groups;
  bool accepted = ReadsBack(system(text), system, cluster::WriteSystemFile);
  accepted |= ReadsBack(memory(text), memory, [](const auto& read) { return cluster::WriteRemoteMemoryFile(read, 8); });
  accepted |= Accepted(cluster::ParseLogicalTopologyFile("f", text));
  accepted |= Accepted(cluster::ParseGroupsFile("f", text));
  accepted |= Accepted(cluster::AddMetadataGroups("f", text, groups)) && !groups.empty();
  return accepted;
}

Seeds AstraJsonSeeds() {
  return {R"({"scheduling-policy": "LIFO", "endpoint-delay": 10, "active-chunks-per-dimension": 1,
"preferred-dataset-splits": 4, "all-reduce-implementation": ["ring", "direct4", "halvingDoubling"],
"collective-optimization": "localBWAware", "local-mem-bw": 1600, "boost-mode": 0})",
          R"({"roofline-enabled": 1, "peak-perf": 900.5, "replay-only": false, "conventions": "physical",
"all-gather-implementation-custom": ["a/b"], "per-node-custom-implementation": "n.yml", "model-shared-bus": 1,
"all-to-all-implementation": ["oneDirect2"], "num-queues-per-dim": 2, "rendezvous-protocol": "on"})",
          R"({"memory-type": "PER_NODE_MEMORY_EXPANSION", "num-nodes": 2, "num-npus-per-node": 4,
"remote-mem-latency": 100, "remote-mem-bw": 50})",
          R"({"logical-dims": ["4", 4, "8"]})",
          R"({"1": [0, 1, 2, 3], "t\u00e9": [7, 5]})",
          R"(['[{"pg_name": "1", "ranks": [0, 1], "group_size": 2}]'])"};
}

bool FuzzAstraYaml(std::string_view input) {
  const std::string text = TextOf(input);
  const auto network = [](std::string_view yaml) { return cluster::ParseNetworkYaml("f", yaml); };
  const bool recognised = cluster::LooksLikeNetworkYaml(text);
  const bool is_network = ReadsBack(network(text), network, cluster::WriteNetworkYaml) && recognised;
  return Accepted(cluster::ParsePerNodeFile("f", text)) || is_network;
}

Seeds AstraYamlSeeds() {
  return {"topology: [ Ring, Switch ]  # two\nnpus_count: &n [ 4, 8 ]\nbandwidth: *n\nlatency: [ 100.5, 1e3 ]\n",
          "---\ntopology:\n  - FullyConnected\nnpus_count: 4\nbandwidth: '50'\nlatency: \"500\"\n", "0: a/b\n17: c\n"};
}

bool FuzzNs3Config(std::string_view input) {
  Warnings warnings;
  const auto parse = [&](std::string_view text) { return cluster::Ns3Config::Parse("f", text, warnings); };
  return ReadsBack(parse(TextOf(input)), parse, [](const cluster::Ns3Config& config) {
    cluster::TransportOf(config);
    return config.Write();
  });
}

Seeds Ns3ConfigSeeds() {
  return {cluster::Ns3Config::WithoutFile().Write(),
          "TOPOLOGY_FILE=\"t.txt\"\nCC_MODE: 3 # HAS_WIN 0\nKMIN_MAP 2 25000000000 100 100000000000 400\n"
          "KMAX_MAP 1 25000000000 400\nPMAX_MAP 1 25000000000 0.2\nLINK_DOWN 10 1 2\nERROR_RATE_PER_LINK 0.001\n",
          "L2_CHUNK_SIZE 4000\nL2_ACK_INTERVAL 1\nL2_BACK_TO_ZERO 0\nNIC_TOTAL_PAUSE_TIME 5\nU_TARGET 0.9\n"
          "PINT_LOG_BASE 1.05\nQLEN_MON_START 0\nQLEN_MON_END 20000\nMIN_RATE 100Mb/s\nINT_MULTI 1\n"};
}

bool FuzzNs3Topology(std::string_view input) {
  Warnings warnings;
  const auto parse = [&](std::string_view text) { return cluster::ParseTopologyText("f", text, warnings); };
  const absl::StatusOr<cluster::Fabric> fabric = parse(TextOf(input));
  // Writing millions of nodes would take all of the fuzzer's time.
  if (fabric.ok() && fabric->node_count() > 4096) return true;
  return ReadsBack(fabric, parse, cluster::WriteTopologyText);
}

Seeds Ns3TopologySeeds() {
  return {
      "3 1 2\n2\n0 2 65Gbps 0.014ms 0\n1 2 65Gbps 0.014ms 0\n",
      "A title\n4,2,4 # counts\n2;3\n0,2,12.5GB/s,5 us,0.01\n1,3,400 Gbps,1ns,0\n2,3,1Tbps,0,0\n3,2,1Mbps,1s,0\nmore"};
}

}  // namespace

std::vector<Target> ClusterTargets() {
  return {{"chakra", FuzzChakra, ChakraSeeds},
          {"astra_json", FuzzAstraJson, AstraJsonSeeds},
          {"astra_yaml", FuzzAstraYaml, AstraYamlSeeds},
          {"ns3_config", FuzzNs3Config, Ns3ConfigSeeds},
          {"ns3_topology", FuzzNs3Topology, Ns3TopologySeeds}};
}

}  // namespace orrery::fuzz
