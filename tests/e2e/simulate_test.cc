#include "absl/strings/str_cat.h"
#include "orrery/v1/simulate.pb.h"
#include "tests/e2e/jobs.h"

namespace orrery {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kRingOfTwo = "topology: [Ring]\nnpus_count: [2]\nbandwidth: [50]\nlatency: [500]\n";
constexpr const char* kTwoOnASwitch = "3 1 2\n2\n0 2 65Gbps 14us 0\n1 2 65Gbps 14us 0\n";

class SimulateCommand : public testing::Test {
 protected:
  SimulateCommand() {
    for (const char* name : {"et/et.net.0.et", "et/et.net.1.et"}) box.Write(name, TrainingTrace(2));
  }

  v1::SimulateResult Simulate(const std::string& arguments) {
    return box.Json<v1::SimulateResult>("simulate " + arguments);
  }

  Sandbox box;
};

TEST_F(SimulateCommand, PrintsASummaryAndLeavesARunFolder) {
  const Finished finished = box.Orrery("simulate --workload et --virtual-world 8 --phys-topo switch:8 --topo dims:2x4");
  EXPECT_THAT(finished.out, AllOf(HasSubstr("on 8 ranks as 2x4, flow network"), HasSubstr("Critical path"),
                                  HasSubstr("bus bandwidth"), HasSubstr("Busiest links")));
  const std::vector<std::string> runs = NamesIn(box.folder() / "runs");
  ASSERT_THAT(runs, ElementsAre(ContainsRegex("^[0-9]{8}-[0-9]{6}[-+][0-9]{4}_ns3_8gpu_dims_2x4$")));
  const std::string run = "runs/" + runs[0];
  EXPECT_THAT(box.Read(run + "/out/metrics.csv"),
              AllOf(StartsWith("mode,tag,"), HasSubstr("\nsimulate,net,,8,2x4,dims_2x4,")));

  const auto again = Simulate(absl::StrCat("--workload et --virtual-world 8 --system ", run,
                                           "/system.patched.json --network ", run, "/config.patched.txt --phys-topo ",
                                           run, "/physical_topology.txt --topo file:", run, "/logical_topology.json"));
  EXPECT_THAT(box.Read(run + "/stdout.log"), HasSubstr(absl::StrCat(" finished, ", again.wall_ns(), " cycles")));
}

TEST_F(SimulateCommand, JsonHasProtoNamesAndZeroValues) {
  const Finished finished = box.Orrery("simulate --collective barrier --world 2 --json");
  EXPECT_THAT(finished.out,
              AllOf(StartsWith("{"), HasSubstr(R"("compute_ns": "0")"), HasSubstr(R"("dry_run": false)")));
  EXPECT_THAT(finished, Exits(0, "warning: no network is given"));
}

TEST_F(SimulateCommand, FlagsReachTheEngine) {
  const auto with = [&](const std::string& flags) { return Simulate("--workload et --phys-topo switch:4 " + flags); };
  const auto plain = with("");
  EXPECT_EQ(plain.ranks(0).compute_ns(), 20'000);
  EXPECT_EQ(with("--compute-scale 3").ranks(0).compute_ns(), 60'000);
  EXPECT_EQ(with("--virtual-world 4 --scaling strong").ranks(3).compute_ns(), 10'000);
  EXPECT_EQ(with("--comm-scale 0.5").collectives(0).size_bytes(), 512 << 10);
  EXPECT_EQ(with("--slow-rank 1=1.5").ranks(1).compute_ns(), 30'000);
  EXPECT_EQ(with("--slow-link 0-4=4").busiest_links(0).bits_per_second(), 100e9);
  EXPECT_GT(with("--payload 100").wall_ns(), plain.wall_ns());
  EXPECT_GT(with("--lmbw 1").wall_ns(), plain.wall_ns());
  EXPECT_NE(with("--conventions physical").wall_ns(), plain.wall_ns());
  EXPECT_NEAR(with("--et-iters 2").step_ms(), plain.wall_ns() / 2e6, 1e-6);
  EXPECT_EQ(with("--backend analytical").backend(), "analytical");
  EXPECT_EQ(with("--seeds 3").spread().step_ms_size(), 3);
  EXPECT_THAT(box.Orrery("simulate --workload et --seeds 3").out, HasSubstr("over 3 seeds"));
  EXPECT_EQ(with("--no-shortcuts").effort().reused_bursts(), 0);
  EXPECT_THAT(box.Orrery("simulate --workload et --max-events 3"), Exits(2, "events"));
}

TEST_F(SimulateCommand, PacketFlagsSelectThatNetworkAndLeaveItsLogs) {
  box.Write("ns3.txt", "CC_MODE 12 HAS_WIN 0 L2_ACK_INTERVAL 1");
  const std::string incast = "--collective gather --size 16MB --phys-topo switch:4,bw=100Gbps --network ns3.txt ";
  EXPECT_THAT(box.Orrery("simulate " + incast + "--buffer 1 --log-dir logs").out,
              AllOf(HasSubstr("packet network"), ContainsRegex("switch 4 -> gpu 0 .* [123]->0 3[0-9]%")));
  const std::string out = "logs/" + NamesIn(box.folder() / "logs")[0] + "/out/";
  EXPECT_THAT(box.Read(out + "fct.txt"), ContainsRegex("^0b000[123]01 0b000001 1000[0-9] 100 [0-9]+ [0-9]+ [0-9]+ "));
  EXPECT_THAT(box.Read(out + "pfc.txt"), ContainsRegex("^[0-9]+ [123] 0 1 1\n"));
  EXPECT_THAT(box.Read(out + "qlen.txt"), ContainsRegex("^time [0-9]+000 4 j 1 [0-9]+\n"));

  const auto with = [&](const std::string& flags) { return Simulate(incast + flags).packets(); };
  EXPECT_EQ(with("--buffer 128MiB").pfc_pauses(), 0);
  EXPECT_GT(with("--buffer 2 --pfc-dyn 0").peak_queue_bytes(), with("--buffer 2 --pfc-dyn 1").peak_queue_bytes());
  EXPECT_GT(with("--buffer 1").congested_links(0).paused_ns(), 0);
  EXPECT_THAT(box.Orrery("simulate " + incast + "--buffer 1 --rate-control dctcp --spray"),
              AllOf(Exits(0, "rate control never acted"), Exits(0, "--spray has no effect")));
  EXPECT_EQ(with("--qcn 0").ecn_marks(), 0);
  EXPECT_LT(with("--qcn 1 --rate-control dcqcn").peak_queue_bytes(), with("--qcn 1").peak_queue_bytes());
  EXPECT_EQ(with("--backend packet --payload 4KiB").data_packets(), 3 * 1024);
  EXPECT_EQ(with("--spray --no-qlen").queue_interval_ns(), 0);
}

TEST_F(SimulateCommand, WritesATimelineWhereAsked) {
  Simulate("--workload et --timeline views/t.json --timeline-ranks 1");
  EXPECT_THAT(box.Read("views/t.json"),
              AllOf(HasSubstr("backward"), HasSubstr("rank 1"), testing::Not(HasSubstr("rank 0"))));
  EXPECT_THAT(NamesIn(box.folder() / "views"), ElementsAre("t.json"));
}

TEST_F(SimulateCommand, ADryRunWritesOnlyTheConfiguration) {
  EXPECT_THAT(box.Orrery("simulate --workload et --dry-run --log-dir dry").out, HasSubstr("localBWAware"));
  EXPECT_EQ(box.Shell("ls dry/*").out,
            "command.txt\nconfig.patched.txt\nlogical_topology.json\nphysical_topology.txt\nsystem.patched.json\n");
}

TEST_F(SimulateCommand, RunsACommandLineOfRunNs3) {
  box.Write("configs/astra-sim/system/system.json", R"({"preferred-dataset-splits": 1})");
  box.Write("configs/astra-sim/ns3/config.txt", "TOPOLOGY_FILE ../../8npus.txt\nCC_MODE 12\n");
  box.Write("configs/astra-sim/topos/2_nodes_1_switch_topology.txt", kTwoOnASwitch);
  box.Write("et/et.other.0.et", TrainingTrace(1));
  const std::string line =
      "--workload et --model-tag net --topo auto:1d --coll-opt localBWAware --lmbw 540 --ns3-bin /ns3 --no-qlen "
      "--deadlock-timeout 0";
  const Finished finished = box.Orrery("simulate " + line);
  EXPECT_THAT(finished,
              AllOf(Exits(0, "note: using --system configs/astra-sim/system/system.json\n"),
                    Exits(0, "note: using --phys-topo configs/astra-sim/topos/2_nodes_1_switch_topology.txt\n"),
                    Exits(0, "note: --ns3-bin has no effect")));
  EXPECT_THAT(finished.out, HasSubstr("65 Gb/s"));
  EXPECT_EQ(Simulate(line + " --phys-topo 2_nodes_1_switch_topology.txt").wall_ns(), Simulate(line).wall_ns());
  EXPECT_THAT(box.Orrery("simulate " + line + " --virtual-world 4 --network ./configs/astra-sim/ns3/config.txt"),
              Exits(0, "all ranks share one switch"));
  EXPECT_THAT(box.Orrery("simulate --workload et"), Exits(2, "pick one with --model-tag: net, other"));
}

TEST_F(SimulateCommand, RunsACommandLineOfAstraSim) {
  box.Write("system.json", "{}");
  box.Write("ring.yml", kRingOfTwo);
  box.Write("memory.json", R"({"memory-type": "NO_MEMORY_EXPANSION"})");
  const Finished finished = box.Orrery(
      "simulate --workload-configuration=et/et.net --system-configuration=system.json --network-configuration=ring.yml "
      R"(--remote-memory-configuration=memory.json --comm-group-configuration=\"empty\" --logging-configuration=empty )"
      "--rendezvous-protocol=false --num-queues-per-dim=1 --num-passes=2");
  EXPECT_EQ(finished.err, "note: --num-passes has no effect: Orrery has no such flag\n");
  const int64_t wall_ns = Simulate("--workload et --system system.json --network ring.yml").wall_ns();
  EXPECT_THAT(finished.out, HasSubstr(absl::StrCat("[workload] [info] sys[1] finished, ", wall_ns, " cycles")));
}

TEST_F(SimulateCommand, SendsTheFileThatAConfigurationNames) {
  box.Write("site/2npus.txt", kTwoOnASwitch);
  for (const char* config : {"TOPOLOGY_FILE site/2npus.txt", "TOPOLOGY_FILE ../site/2npus.txt\r\n",
                             "topology_file=2npus.txt", "TOPOLOGY_FILE : \"2npus.txt\"\n# TOPOLOGY_FILE old.txt\n"}) {
    box.Write("site/config.txt", config);
    EXPECT_THAT(box.Orrery("simulate --workload et --network site/config.txt").out, HasSubstr("65 Gb/s")) << config;
  }
  box.Write("site/config.txt", "TOPOLOGY_FILE absent.txt\n");
  EXPECT_THAT(box.Orrery("simulate --workload et --network site/config.txt"), Exits(2, "absent.txt"));
}

TEST_F(SimulateCommand, SendsTheCustomAlgorithmsThatASystemFileNames) {
  // An algorithm of one compute node: each of the workload's two all-reduces takes its 10 us.
  for (const char* name : {"site/mine.0.et", "site/mine.1.et"})
    box.Write(name, TrainingTrace(1, /*communicates=*/false));
  box.Write("site/nodes.yml", "2: mine\n4: mine\n");
  for (const char* system : {R"({"all-reduce-implementation-custom": ["site\/mine"]})",
                             R"({"Per_Node_Custom_Implementation": "nodes.yml"})"}) {
    box.Write("site/system.json", system);
    EXPECT_NEAR(Simulate("--workload et --system site/system.json").wall_ns(), 40'000, 100) << system;
  }
}

TEST_F(SimulateCommand, ReadsAPipe) {
  box.Write("ring.yml", kRingOfTwo);
  EXPECT_THAT(box.Shell("cat ring.yml | orrery simulate --workload et --network /dev/stdin").out,
              HasSubstr("analytical network"));
}

TEST_F(SimulateCommand, WrongUsageExitsWith2AndNamesTheCause) {
  box.Write("gap.0.et", "");
  box.Write("gap.2.et", "");
  for (const auto& [arguments, cause] :
       std::map<std::string, std::string>{{"", "needs a command"},
                                          {"simulat", "did you mean simulate?"},
                                          {"--workload et", "but `orrery simulate` does"},
                                          {"simulate", "give a workload"},
                                          {"simulate --workload et --virtal-world=4", "did you mean --virtual-world?"},
                                          {"simulate --workload absent", "there is no workload at absent"},
                                          {"simulate --workload gap", "the file of rank 1 is missing"},
                                          {"simulate --workload et --system absent.json", "absent.json"},
                                          {"simulate --workload et --size 1M", "--size goes with --collective"},
                                          {"simulate --collective all_reduce --size lots", "--size: "},
                                          {"simulate --collective all_reduce --size", "--size"},
                                          {"simulate --workload et --slow-rank 1", "lacks a factor"},
                                          {"jobs list --json=maybe", "--json: "},
                                          {"jobs list --detach", "--detach is for commands that start a job"}}) {
    EXPECT_THAT(box.Orrery(arguments), Exits(2, cause)) << arguments;
  }
}

TEST_F(SimulateCommand, AResultOutlivesAFailureToWriteIt) {
  box.Write("taken", "");
  EXPECT_THAT(box.Orrery("simulate --workload et --log-dir taken"),
              Exits(1, "The result is kept: orrery jobs result 1"));
  EXPECT_THAT(box.Orrery("jobs result 1 >/dev/full"), Exits(1, "cannot write the output"));
  EXPECT_THAT(box.Orrery("jobs result 1").out, HasSubstr("on 2 ranks"));
}

TEST_F(SimulateCommand, HelpShowsSharedOptionsAndAnExample) {
  EXPECT_THAT(box.Orrery("simulate --size lots --help").out,
              AllOf(HasSubstr("  --virtual-world N "), HasSubstr("  --json "), HasSubstr("Example:")));
}

}  // namespace
}  // namespace orrery
