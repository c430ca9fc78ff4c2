#include "engine/simulate/resolve.h"

#include <cmath>
#include <functional>
#include <map>

#include "engine/simulate/simulate.h"
#include "orrery/v1/simulate.pb.h"
#include "tests/engine/cluster/inputs/wire.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery::cluster::wire {
namespace {

using simulate::Resolved;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kYaml =
    "topology: [Ring, Switch]\nnpus_count: [2, 4]\nbandwidth: [50, 741.34]\nlatency: [1, 2.5]";

class Resolving : public testing::Test {
 protected:
  void AddRank(const std::vector<std::string>& nodes) {
    const std::string name = absl::StrCat("w.", request.traces().files_size(), ".et");
    *request.mutable_traces()->add_files() = InlineFile(name, File(nodes));
  }
  void AddRanks(int count, const std::vector<std::string>& nodes) {
    for (int i = 0; i < count; ++i) AddRank(nodes);
  }
  void SetCollective(const std::string& kind, uint64_t size, uint32_t world = 0) {
    request.mutable_collective()->set_kind(kind);
    request.mutable_collective()->set_size_bytes(size);
    request.mutable_collective()->set_world(world);
  }
  void Refer(const std::string& path, const std::vector<std::string>& contents) {
    v1::ReferencedFiles& reference = *request.add_references();
    reference.set_path(path);
    for (const std::string& content : contents) *reference.add_files() = InlineFile(path, content);
  }
  void SetNetwork(const std::string& text) { *request.mutable_network() = InlineFile("net", text); }
  void SetSystem(const std::string& text) { *request.mutable_system() = InlineFile("s.json", text); }
  void SetGroups(const std::string& text) { *request.mutable_comm_group() = InlineFile("g.json", text); }
  void SetFabric(const std::string& text) { *request.mutable_fabric()->mutable_file() = InlineFile("t.txt", text); }
  void SetSpec(const std::string& spec) { request.mutable_fabric()->set_spec(spec); }

  absl::StatusOr<Resolved> Try() { return simulate::Resolve(request, job.context()); }
  Resolved Resolve() { return Try().value(); }
  std::vector<std::string> Warned() { return Resolve().warnings.list(); }

  // The members of the group that `rank` uses first.
  std::vector<Rank> GroupOf(Rank rank) {
    const Workload workload = Resolve().scenario.workload;
    return workload.groups[workload.ranks[rank].groups[0]].members;
  }

  v1::SimulateRequest request;
  MemoryJob job;
};

TEST_F(Resolving, EverythingButTheWorkloadHasADefault) {
  EXPECT_THAT(Try(), IsBadInput("no workload"));
  SetCollective("all_gather", 4096, 8);
  const Resolved resolved = Resolve();
  const Scenario& scenario = resolved.scenario;
  EXPECT_EQ(scenario.workload.graphs[0].ops()[0].bytes, 512);
  EXPECT_EQ(scenario.fabric->cables[7], (Cable{7, 8, 400e9, 1000}));
  EXPECT_EQ(scenario.backend, Backend::kFlow);
  EXPECT_EQ(scenario.conventions, Conventions::Physical());
  EXPECT_EQ(scenario.system.active_chunks, kAllChunks);
  EXPECT_EQ(scenario.transport.payload, 4096);
  EXPECT_EQ(resolved.topo_desc, "auto1d_8");
  EXPECT_THAT(resolved.warnings.list(), ElementsAre(HasSubstr("one switch")));
  EXPECT_TRUE(scenario.nccl.has_value());
  request.set_topo("auto:1d");
  EXPECT_THAT(DescribeSettings(Resolve()), Contains(testing::Pair("all_to_all", "direct")));
}

TEST_F(Resolving, OnlyAstraSimsSettingsTurnNcclOff) {
  SetCollective("all_reduce", 64, 16);
  request.mutable_cluster()->set_preset("dgx-h100");
  request.set_conventions("physical");
  request.mutable_overrides()->set_queues_per_dimension(1);
  request.mutable_overrides()->set_injection_scale(1);
  request.mutable_overrides()->set_rendezvous(false);
  EXPECT_TRUE(Resolve().scenario.nccl.has_value());
  const v1::SimulateRequest usual = request;
  const std::function<void()> changes[] = {
      [&] { request.set_topo("auto:2d"); },
      [&] { SetSystem("{}"); },
      [&] { request.mutable_overrides()->set_collective_optimization("localBWAware"); },
      [&] { request.mutable_overrides()->set_queues_per_dimension(2); },
      [&] { request.set_conventions("astra-sim"); },
      [&] { SetSpec("mesh:4x4"); }};
  for (const auto& change : changes) {
    request = usual;
    change();
    EXPECT_FALSE(Resolve().scenario.nccl.has_value()) << request.ShortDebugString();
  }
}

TEST_F(Resolving, ACollectiveTakesItsWorldFromTheNetwork) {
  SetCollective("reduce_scatter", 4096);
  EXPECT_THAT(Try(), IsBadInput("`world`"));
  SetSpec("torus:2x3");
  request.set_comm_scale(2);
  EXPECT_EQ(Resolve().scenario.workload.graphs[0].ops()[0].bytes, 8192);
  EXPECT_EQ(Resolve().topo_desc, "dims_2x3");
  SetCollective("barrier", 0, 4);
  EXPECT_THAT(Resolve().scenario.logical_dimensions, ElementsAre(4));
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("stay idle")));
  SetCollective("gather", 3, 4);
  request.clear_comm_scale();
  EXPECT_THAT(Try(), IsBadInput("at least 4 bytes"));
}

TEST_F(Resolving, RanksThatDifferOnlyInTheirPartnersShareAGraph) {
  for (int rank = 0; rank < 4; ++rank) AddRank({Send(1, rank ^ 1), AllReduce(2, InGroup(rank < 2 ? "a" : "b"))});
  request.set_virtual_world(12);
  EXPECT_THAT(Try(), IsBadInput("has no data-parallel group"));
  request.set_gradient_bytes(0);
  const Workload workload = Resolve().scenario.workload;
  EXPECT_EQ(workload.graphs.size(), 1);
  // Each of the four ranks is followed by its two replicas.
  EXPECT_THAT(workload.ranks[10].peers, ElementsAre(7));
  EXPECT_THAT(GroupOf(10), ElementsAre(7, 10));
  EXPECT_THAT(GroupOf(5), ElementsAre(2, 5));
  EXPECT_THAT(Warned(), Contains(HasSubstr("nothing defines groups 'a', 'b'")));
  request.set_virtual_world(6);
  EXPECT_THAT(Try(), IsBadInput("multiple of its 4 ranks"));
  request.set_virtual_world(2);
  EXPECT_THAT(Try(), IsBadInput("can only expand"));
}

TEST_F(Resolving, SendsWithoutAPeerAreMatchedWhereThatIsUnambiguous) {
  const auto message = [](uint64_t id, int type) { return wire::Node(id, type, Int("comm_size", 64)); };
  AddRank({message(1, 5)});
  AddRank({message(1, 6), message(2, 5)});
  EXPECT_THAT(Try(), IsBadInput("lacks the attribute comm_dst, and no other rank could be its peer"));
  request.clear_traces();
  AddRank({message(1, 5), message(2, 6)});
  AddRank({message(1, 6), message(2, 5)});
  EXPECT_THAT(Resolve().scenario.workload.ranks[0].peers, ElementsAre(1, 1));
  AddRank({message(1, 6)});
  EXPECT_THAT(Try(), IsBadInput("any of 2 ranks could be its peer"));

  request.clear_traces();
  const auto annotation = [](const std::string& name) { return Compute(9, wire::Text(2, name) + OnCpu()); };
  AddRank({message(1, 5), annotation("nccl:send 0->2")});
  AddRank({message(1, 5), annotation("nccl:send 1->3")});
  AddRank({message(1, 6), annotation("nccl:recv 2<-0")});
  AddRank({message(1, 6), annotation("nccl:recv 3<-1")});
  EXPECT_THAT(Resolve().scenario.workload.ranks[1].peers, ElementsAre(3));
}

TEST_F(Resolving, EvenlySpacedReductionsDoNotShowTheirGroupsRole) {
  std::vector<std::string> chain;
  for (uint64_t id = 1; id < 9; id += 2) {
    chain.push_back(Compute(id, Micros(10) + (id > 1 ? After(id - 1) : "")));
    chain.push_back(wire::Node(id + 1, 7, Int("comm_type", 0) + Int("comm_size", kMiB) + InGroup("7") + After(id)));
  }
  AddRank(chain);
  AddRank(chain);
  request.set_virtual_world(4);
  EXPECT_THAT(Try(), IsBadInput("whether group '7' is data-parallel or tensor-parallel"));
  request.set_grow("7");
  EXPECT_THAT(GroupOf(3), ElementsAre(0, 1, 2, 3));
}

TEST_F(Resolving, AGroupOfAllRecordedRanksBecomesTheVirtualWorld) {
  AddRank({Compute(1, Micros(1)), AllReduce(2, InGroup("1"))});
  AddRank({Compute(1, Micros(2)), AllReduce(2, InGroup("1"))});
  request.set_virtual_world(5);
  request.set_scaling("strong");
  request.set_compute_scale(3);
  const Scenario scenario = Resolve().scenario;
  EXPECT_EQ(scenario.workload.ranks[3].graph, 1);
  EXPECT_THAT(scenario.workload.ranks[4].groups, ElementsAre(kWorldGroup));
  EXPECT_DOUBLE_EQ(scenario.compute_scale, 3);
  EXPECT_EQ(scenario.conventions, Conventions::AstraSim());
  SetGroups(R"({"1": [1, 0]})");
  EXPECT_THAT(GroupOf(4), ElementsAre(1, 0, 3, 2, 4));
}

TEST_F(Resolving, AGroupsFileThatNamesVirtualRanksIsUsedAsItIs) {
  AddRank({AllReduce(1, InGroup("even"))});
  AddRank({AllReduce(1, InGroup("odd"))});
  SetGroups(R"({"even": [2, 0], "odd": [1, 3]})");
  EXPECT_THAT(Try(), IsBadInput("g.json: group 'even' names rank 2, but the workload has 2 ranks"));
  request.set_virtual_world(4);
  EXPECT_THAT(GroupOf(0), ElementsAre(2, 0));
  EXPECT_THAT(GroupOf(3), ElementsAre(1, 3));
  request.set_virtual_world(6);
  EXPECT_THAT(Try(), IsBadInput("w.0.et: node 1 uses group 'even', but g.json does not list rank 4"));
}

TEST_F(Resolving, APeerMustBeAnotherRank) {
  AddRank({Send(7, 1)});
  EXPECT_THAT(Try(), IsBadInput("w.0.et: node 7 names rank 1 as its peer, but the workload has 1 rank"));
  AddRank({Receive(8, 1)});
  EXPECT_THAT(Try(), IsBadInput("w.1.et: node 8 names rank 1 as its peer, which is its own rank"));
}

TEST_F(Resolving, SaysHowItTimedCompute) {
  AddRanks(2, {Compute(1, Int("cycles", 10)), Compute(2)});
  EXPECT_THAT(Warned(), Contains(testing::AllOf(HasSubstr("2 nodes"), HasSubstr("1GHz"), HasSubstr("2400MHz"))));
  EXPECT_THAT(Warned(), Contains(HasSubstr("on 2 of 4 GPU compute nodes")));
  request.set_cycle_clock_hz(2e9);
  EXPECT_THAT(Warned(), Contains(HasSubstr("2000MHz")));

  request.Clear();
  SetSpec("switch:1");
  AddRank({Compute(1, Int("num_ops", 10))});
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("no compute time at all")));
  SetSystem(R"({"roofline-enabled": 1, "peak-perf": 1})");
  EXPECT_THAT(Warned(), IsEmpty());
}

TEST_F(Resolving, TheWorldMustFitTheDimensionsAndTheNetwork) {
  AddRanks(2, {AllReduce(1)});
  request.set_topo("dims:4x4");
  EXPECT_THAT(Try(), IsBadInput("`topo`: the dimensions 4x4 make 16 ranks, but the workload has 2"));
  request.set_topo("auto:1d");
  SetNetwork(kYaml);
  EXPECT_THAT(Try(), IsBadInput("net describes 8 ranks, but the workload has 2"));
  request.clear_network();
  SetSpec("switch:1");
  EXPECT_THAT(Try(), IsBadInput("2 ranks, but switch:1 has only 1 host"));
  SetFabric("3 1 2\n1\n0 1 1Gbps 1us 0\n2 1 1Gbps 1us 0");
  EXPECT_THAT(Try(), IsBadInput("t.txt makes node 1 a switch"));
  SetFabric("4 2 2\n2 3\n0 2 1Gbps 1us 0\n1 3 1Gbps 1us 0");
  EXPECT_THAT(Try(), IsBadInput("t.txt: no route joins rank 0 and rank 1"));
  request.set_virtual_world(3);
  SetFabric("3 0 2\n0 1 1Gbps 1us 0\n1 2 1Gbps 1us 0");
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("rank 0 and rank 2, because hosts do not forward")));
}

TEST_F(Resolving, TheDimensionsCanSetTheWorld) {
  AddRanks(8, {AllReduce(1)});
  *request.mutable_traces()->add_files() = InlineFile("w.8.et", "junk");
  request.mutable_traces()->set_world_from_dimensions(true);
  SetNetwork(kYaml);
  EXPECT_EQ(Resolve().scenario.workload.world(), 8);
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("from w.8.et on are not read")));
}

TEST_F(Resolving, TheBackendFollowsTheNetwork) {
  SetCollective("all_reduce", 1);
  SetNetwork(kYaml);
  EXPECT_EQ(Resolve().scenario.backend, Backend::kAnalytical);
  SetNetwork("CC_MODE 12");
  EXPECT_THAT(Try(), IsBadInput("net: names no TOPOLOGY_FILE"));
  SetNetwork("CC_MODE 3 TOPOLOGY_FILE ../t.txt LINK_DOWN 5 0 1 GLOBAL_T 0");
  EXPECT_THAT(Try(), IsBadInput("'../t.txt' was not found"));
  Refer("../t.txt", {"2 0 1\n0 1 1Gbps 1us 0.1"});
  request.mutable_overrides()->set_payload_bytes(4000);
  request.mutable_overrides()->set_buffer_mib(2);
  EXPECT_EQ(Resolve().scenario.backend, Backend::kPacket);
  EXPECT_EQ(Resolve().scenario.transport.switching.buffer, 2 * kMiB);
  request.set_backend("flow");
  EXPECT_EQ(Resolve().scenario.transport.payload, 4000);
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("`buffer_mib` has no effect on the flow"), HasSubstr("HPCC"),
                                    HasSubstr("LINK_DOWN"), HasSubstr("error rates")));
  request.set_congestion_aware(true);
  request.clear_backend();
  EXPECT_EQ(Resolve().scenario.backend, Backend::kAnalytical);
  request.set_backend("flow");
  EXPECT_THAT(Try(), IsBadInput("contradicts"));
  request.set_backend("packet");
  request.set_congestion_aware(false);
  SetNetwork(kYaml);
  EXPECT_THAT(Try(), IsBadInput("`backend` packet needs switches and links"));
}

TEST_F(Resolving, RateControlAndFaultsRunOnPackets) {
  SetCollective("all_reduce", 1, 2);
  const auto backend = [&](const std::string& config, const std::string& loss = "0") {
    SetNetwork(config);
    SetFabric("2 0 1\n0 1 1Gbps 1us " + loss);
    return Resolve().scenario.backend;
  };
  EXPECT_EQ(backend("CC_MODE 12 PACKET_PAYLOAD_SIZE 4000 LINK_DOWN 0 0 0"), Backend::kFlow);
  EXPECT_EQ(backend("CC_MODE 12", "0.1"), Backend::kPacket);
  for (const char* config : {"HAS_WIN 1", "CC_MODE 7", "CC_MODE 12 ERROR_RATE_PER_LINK 0.01",
                             "CC_MODE 12 LINK_DOWN 5 0 1", "CC_MODE 12 NIC_TOTAL_PAUSE_TIME 1"}) {
    EXPECT_EQ(backend(config), Backend::kPacket) << config;
  }
  request.clear_network();
  request.clear_fabric();
  request.mutable_cluster()->set_preset("dgx-h100");
  EXPECT_EQ(Resolve().scenario.backend, Backend::kAnalytical);
  request.mutable_overrides()->set_rate_control("dcqcn");
  EXPECT_EQ(Resolve().scenario.backend, Backend::kPacket);
}

TEST_F(Resolving, FlowsHandADriftingRingOverToPackets) {
  for (int rank = 0; rank < 16; ++rank) {
    AddRank({Compute(1, Micros(rank == 3 ? 500 : 1)),
             Node(2, 7, Int("comm_type", 0) + Int("comm_size", 4 << 20) + After(1))});
  }
  SetSpec("torus:4x4");
  request.set_topo("dims:16");
  const auto simulated = [&](const std::string& backend) {
    request.set_backend(backend);
    return simulate::Simulate(request, job.context()).value();
  };
  const v1::SimulateResult chosen = simulated("");
  EXPECT_EQ(chosen.backend(), "packet");
  EXPECT_EQ(chosen.wall_ns(), simulated("packet").wall_ns());
  EXPECT_THAT(chosen.warnings(), Contains(HasSubstr("so the packet network ran")));
  EXPECT_EQ(simulated("flow").backend(), "flow");
  EXPECT_THAT(simulated("flow").warnings(), Contains(HasSubstr("`backend` packet is right")));

  request.mutable_overrides()->set_payload_bytes(100);
  request.set_max_events(1'000'000);
  EXPECT_THAT(simulated("").warnings(), Contains(HasSubstr("needs a higher `max_events`")));
}

TEST_F(Resolving, PacketSettingsThatCannotActAreNamed) {
  SetCollective("all_reduce", 1);
  request.mutable_fabric()->set_spec("switch:8,bw=100Gbps,lat=5us");
  SetNetwork("CC_MODE 12 L2_ACK_INTERVAL 1 KMIN_MAP 1 25e9 100");
  request.mutable_overrides()->set_qcn(true);
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("`qcn` has no effect on timing under CC_MODE 12")));
  request.mutable_overrides()->set_rate_control("DCQCN");
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("lacks links of 100 Gb/s")));
  request.mutable_overrides()->set_buffer_mib(1);
  EXPECT_THAT(Warned(), testing::Contains(HasSubstr("a buffer of 1 MiB cannot hold the headroom")));
  request.mutable_overrides()->set_rate_control("cubic");
  EXPECT_THAT(Try(), IsBadInput("`rate_control`: 'cubic' is not none, dcqcn"));
  request.mutable_overrides()->set_rate_control("hpcc");
  request.mutable_overrides()->set_spray(true);
  EXPECT_THAT(Try(), IsBadInput("`spray` does not go with HPCC"));
  request.mutable_overrides()->set_rate_control("hpcc_pint");
  SetNetwork("LINK_DOWN 1 0 1");
  EXPECT_THAT(Try(), IsBadInput("net: LINK_DOWN names link 0-1, which"));
}

TEST_F(Resolving, WarnsOfAShortAlgorithmListOnlyWhereItMatters) {
  SetNetwork(kYaml);
  SetSystem(R"({"all-to-all-implementation": ["direct"], "all-reduce-implementation": ["oneRing"]})");
  SetCollective("all_reduce", 64);
  EXPECT_THAT(Warned(), IsEmpty());
  SetCollective("all_to_all", 64);
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("all-to-all-implementation lists 1 algorithm for 2 dimensions")));
  EXPECT_EQ(Resolve().scenario.system.policy(CollectiveKind::kAllToAll).algorithms.size(), 1);
  SetSystem(R"({"all-to-all-implementation": ["direct", "ring", "ring"]})");
  EXPECT_THAT(Warned(), ElementsAre(HasSubstr("dropped")));
  EXPECT_EQ(Resolve().scenario.system.policy(CollectiveKind::kAllToAll).algorithms.size(), 2);
}

TEST_F(Resolving, LoadsCustomAlgorithms) {
  AddRanks(2, {AllReduce(5)});
  SetSystem(R"({"all-reduce-implementation-custom": ["c"], "per-node-custom-implementation": "by.yml"})");
  EXPECT_THAT(Try(), IsBadInput("'c.0.et' was not found"));
  Refer("c", {File({Send(0, 1)}), File({Receive(0, 0)})});
  Refer("by.yml", {"5: c"});
  const System system = Resolve().scenario.system;
  EXPECT_THAT(system.policy(CollectiveKind::kAllReduce).custom->steps.ranks[1].peers, ElementsAre(0));
  EXPECT_EQ(system.custom_by_node_id.at(5)->prefix, "c");
  EXPECT_THAT(Warned(), Not(Contains(HasSubstr("per-node"))));
  request.set_virtual_world(4);
  EXPECT_THAT(Try(), IsBadInput("node 5 runs over 4 ranks, but the custom algorithm 'c' has files for 2"));
}

TEST_F(Resolving, AMemoryOperationNeedsRemoteMemory) {
  AddRank({Node(3, 2, Int("tensor_size", 8))});
  EXPECT_THAT(Try(), IsBadInput("w.0.et: node 3 accesses remote memory"));
  *request.mutable_remote_memory() = InlineFile("m.json", R"({"memory-type": "MEMORY_POOL", "remote-mem-bw": 1})");
  EXPECT_THAT(Try(), IsOk());
}

TEST_F(Resolving, CopiesStragglersAndOverrides) {
  AddRanks(2, {Compute(1, Micros(1))});
  request.add_slow_ranks()->set_rank(1);
  request.mutable_slow_ranks(0)->set_factor(1.5);
  request.add_slow_links()->set_b(2);
  request.mutable_slow_links(0)->set_factor(4);
  request.mutable_overrides()->set_injection_scale(2.55);
  request.mutable_overrides()->set_collective_optimization("none");
  request.mutable_overrides()->set_local_memory_gb_per_s(540);
  const Scenario scenario = Resolve().scenario;
  EXPECT_THAT(scenario.rank_slowdown, ElementsAre(1, 1.5));
  EXPECT_THAT(scenario.slow_links, ElementsAre(testing::FieldsAre(0, 2, 4)));
  EXPECT_EQ(scenario.system.endpoint_delay, 25);
  EXPECT_FALSE(scenario.system.local_bandwidth_aware);
  EXPECT_EQ(scenario.system.local_memory_bytes_per_second, 540e9);
  request.mutable_slow_ranks(0)->set_rank(2);
  EXPECT_THAT(Try(), IsBadInput("slow rank 2"));
  request.mutable_slow_links(0)->set_b(3);
  EXPECT_THAT(Try(), IsBadInput("slow link 0-3"));
}

TEST_F(Resolving, RefusesAbsurdNumbers) {
  const std::map<std::string, std::function<void(double)>> setters = {
      {"`comm_scale`", [&](double x) { request.set_comm_scale(x); }},
      {"`compute_scale`", [&](double x) { request.set_compute_scale(x); }},
      {"`cycle_clock_hz`", [&](double x) { request.set_cycle_clock_hz(x); }},
      {"`local_memory_gb_per_s`", [&](double x) { request.mutable_overrides()->set_local_memory_gb_per_s(x); }},
      {"`injection_scale`", [&](double x) { request.mutable_overrides()->set_injection_scale(x); }},
      {"slow rank", [&](double x) { request.add_slow_ranks()->set_factor(x); }}};
  for (const auto& [name, set] : setters) {
    for (const double absurd : {-1.0, std::nan(""), 1e300}) {
      request.Clear();
      SetCollective("all_reduce", 8, 2);
      set(absurd);
      EXPECT_THAT(Try(), IsBadInput(name));
    }
  }
  request.Clear();
  SetCollective("all_reduce", UINT64_MAX, 2);
  EXPECT_THAT(Try(), IsOverLimit("`size_bytes`"));
  SetCollective("all_reduce", 8, UINT32_MAX);
  EXPECT_THAT(Try(), IsOverLimit("ranks"));
  AddRank({Compute(1, Micros(4'000'000'000'000))});
  request.set_compute_scale(1000);
  EXPECT_THAT(Try(), IsOverLimit("as scaled"));
}

TEST_F(Resolving, TheResolvedFilesReadBackToTheSame) {
  for (const std::string_view network : {"grid", "fabric", "cluster"}) {
    const bool on_grid = network == "grid";
    request.Clear();
    SetCollective("all_reduce", 64, network == "cluster" ? 20 : 0);
    if (on_grid) {
      SetNetwork(kYaml);
      SetSystem(R"({"all-reduce-implementation": ["oneDirect2"], "roofline-enabled": 1, "peak-perf": 19.7})");
    } else if (network == "fabric") {
      SetSpec("fattree:32,oversub=3");
      request.mutable_overrides()->set_payload_bytes(2000);
    }
    if (network == "cluster") {
      request.mutable_cluster()->set_preset("mi300x");
      request.set_backend("flow");
      request.set_nccl_algo("^tree");
    } else {
      request.mutable_overrides()->set_queues_per_dimension(2);
      request.mutable_overrides()->set_rendezvous(true);
    }
    *request.mutable_remote_memory() = InlineFile(
        "m.json", R"({"memory-type": "PER_NODE_MEMORY_EXPANSION", "remote-mem-bw": 1.5, "num-npus-per-node": 3})");
    const Resolved first = Resolve();

    const simulate::NamedTexts written = *simulate::ConfigFiles(first);
    const simulate::NamedTexts settings = DescribeSettings(first);
    std::map<std::string, std::string> files(written.begin(), written.end());
    request.Clear();
    SetCollective("all_reduce", 64);
    SetSystem(files["system.patched.json"]);
    SetNetwork(files[on_grid ? "network.yml" : "config.patched.txt"]);
    Refer("physical_topology.txt", {files["physical_topology.txt"]});
    *request.mutable_topo_file() = InlineFile("l.json", files["logical_topology.json"]);
    *request.mutable_remote_memory() = InlineFile("m.json", files["remote_memory.json"]);
    Resolved second = Resolve();
    EXPECT_EQ(*simulate::ConfigFiles(second), written);
    EXPECT_THAT(second.warnings.list(), testing::Each(HasSubstr("fill them evenly")));
    for (size_t i = 0; i < settings.size(); ++i) {
      if (on_grid || settings[i].first != "network") {
        EXPECT_EQ(DescribeSettings(second)[i], settings[i]);
      }
    }
  }
}

}  // namespace
}  // namespace orrery::cluster::wire
