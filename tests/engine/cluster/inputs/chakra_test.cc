#include <cmath>
#include <random>

#include "base/input/gzip.h"
#include "engine/formats/chakra/reader.h"
#include "engine/formats/chakra/writer.h"
#include "tests/engine/cluster/inputs/wire.h"
#include "tests/support/gzip.h"
#include "tests/support/matchers.h"

namespace orrery::cluster::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

absl::StatusOr<ChakraTrace> Read(const std::vector<std::string>& nodes, const ChakraOptions& options = {}) {
  return ReadChakra("t.et", File(nodes), options);
}

Op OnlyOp(const std::string& node, const ChakraOptions& options = {}) {
  const absl::StatusOr<ChakraTrace> trace = Read({node}, options);
  EXPECT_THAT(trace, IsOk());
  return trace.ok() ? trace->graph.ops()[0] : Op();
}

TEST(Chakra, ReadsASizeOfEveryType) {
  for (const std::string& value : {Fixed(3, 300.0), Fixed(5, 300.0F), Number(7, 300), Number(9, 300), Number(11, 300),
                                   Number(13, 300), Number(15, 600), Number(17, 600), Fixed(19, 300),
                                   Fixed(21, int64_t{300}), Fixed(23, 300), Fixed(25, int64_t{300}), Text(29, "300")}) {
    EXPECT_EQ(OnlyOp(Node(1, 7, Int("comm_type", 0) + Attribute("comm_size", value))).bytes, 300);
  }
  EXPECT_EQ(OnlyOp(Node(1, 7, Int("comm_type", 0) + Int("comm_size", 5 * kGiB))).bytes, 5 * kGiB);
}

TEST(Chakra, TakesComputeTimeFromTheDurationOrElseFromCycles) {
  for (const char* name : {"compute_cycles", "exec_cycles", "cycles", "duration_cycles"}) {
    EXPECT_EQ(OnlyOp(Compute(0, Int(name, 1'000'000))).duration, 1'000'000);
    EXPECT_EQ(OnlyOp(Compute(0, Int(name, 2'400'000)), {.cycle_clock_hz = 2400e6}).duration, 1'000'000);
    EXPECT_EQ(OnlyOp(Compute(0, Micros(250) + Int(name, 1'000'000))).duration, 250'000);
  }
  EXPECT_EQ(OnlyOp(Compute(0, Int("compute_cycles", 0) + Int("cycles", 7))).duration, 7);
  EXPECT_EQ(OnlyOp(Compute(0)).duration, 0);
}

TEST(Chakra, GivesEachKindItsStream) {
  const std::vector<std::tuple<std::string, OpKind, StreamId>> cases = {
      {Compute(1), OpKind::kCompute, kComputeStream},
      {Compute(1, OnCpu()), OpKind::kHostCompute, kHostStream},
      {AllReduce(1), OpKind::kCollective, kCommStream},
      {AllReduce(1, OnCpu()), OpKind::kCollective, kHostStream},
      {Node(1, 7, OnCpu()), OpKind::kHostCompute, kHostStream},
      {Send(1, 1) + Int("comm_type", 77), OpKind::kSend, kCommStream},
      {Receive(1, 1), OpKind::kReceive, kNoStream},
      {Node(1, 2, Int("tensor_size", 8)), OpKind::kMemory, kCommStream},
      {Node(1, 3, Int("tensor_size", 8)), OpKind::kMemory, kCommStream},
      {Node(1, 0), OpKind::kMarker, kNoStream},
      {Node(1, 1, OnCpu()), OpKind::kMarker, kNoStream}};
  for (const auto& [node, kind, stream] : cases) {
    EXPECT_EQ(OnlyOp(node).kind, kind);
    EXPECT_EQ(OnlyOp(node).stream, stream);
  }
}

TEST(Chakra, ReadsTheDetailsOfCommunication) {
  EXPECT_EQ(OnlyOp(Node(1, 7, Int("comm_type", 8) + Int("comm_size", 8))).collective, CollectiveKind::kReduceScatter);
  EXPECT_EQ(OnlyOp(Node(1, 7, Int("comm_type", 9))).collective, CollectiveKind::kBarrier);
  EXPECT_EQ(OnlyOp(Send(1, 1)).tag, 0);
  EXPECT_EQ(OnlyOp(Send(1, 1) + Int("comm_tag", 500'000'007)).tag, 7);
  EXPECT_THAT(ScaleMessage(1000, 2.5), IsOkAndHolds(2500));
  EXPECT_THAT(ScaleMessage(1000, 1e-6), IsOkAndHolds(1));

  const std::string second_left_out = Attribute("involved_dim", Text(28, Number(1, 1) + Number(1, 0)));
  EXPECT_EQ(OnlyOp(AllReduce(1, second_left_out)).dimensions, 0xfffd);
  EXPECT_EQ(OnlyOp(AllReduce(1, second_left_out + InGroup("0"))).dimensions, 0xfffd);
  EXPECT_EQ(OnlyOp(AllReduce(1, second_left_out + InGroup("dp"))).dimensions, kAllDimensions);
}

TEST(Chakra, SortsByIdAndReadsDependenciesPackedOrNot) {
  const std::string unknown_field = Text(99, "x");
  ASSERT_OK_AND_ASSIGN(const ChakraTrace trace,
                       Read({Compute(900, Text(5, Varint(0) + Varint(300))),
                             Compute(0, Text(2, "a\xff") + unknown_field), Compute(300, After(0))}));
  EXPECT_EQ(trace.graph.ops()[1].id, 300);
  EXPECT_THAT(trace.graph.successors(0), ElementsAre(1, 2));
  EXPECT_THAT(trace.graph.successors(1), ElementsAre(2));
  EXPECT_EQ(trace.graph.name(trace.graph.ops()[0]), "a\xef\xbf\xbd");
}

TEST(Chakra, KeepsControlDependenciesOnlyIfAllAreSound) {
  ASSERT_OK_AND_ASSIGN(const ChakraTrace sound, Read({Compute(1), Compute(2, ChildOf(1))}));
  EXPECT_THAT(sound.graph.successors(0), ElementsAre(1));
  ASSERT_OK_AND_ASSIGN(const ChakraTrace absent, Read({Compute(1), Compute(2, ChildOf(1)), Compute(3, ChildOf(9))}));
  EXPECT_THAT(absent.graph.successors(0), IsEmpty());
  EXPECT_THAT(absent.notes.control_fault, HasSubstr("node 9"));
  ASSERT_OK_AND_ASSIGN(const ChakraTrace cyclic, Read({Compute(1, ChildOf(2)), Compute(2, After(1))}));
  EXPECT_THAT(cyclic.graph.successors(0), ElementsAre(1));
  EXPECT_THAT(cyclic.graph.successors(1), IsEmpty());
}

TEST(Chakra, ReadsGroupsFromMetadataNodes) {
  const std::string values = R"(['[{"pg_name": "0", "ranks": []}, {"pg_name": "tp", "ranks": [1, 0]}]'])";
  ASSERT_OK_AND_ASSIGN(const ChakraTrace trace, Read({Node(1, 1, Text(8, Text(1, values)))}));
  EXPECT_THAT(trace.defined_groups.at("tp").members, ElementsAre(1, 0));
  EXPECT_THAT(trace.defined_groups.at("0").members, IsEmpty());
}

TEST(Chakra, NamesTheFileAndTheNodeAtFault) {
  EXPECT_THAT(Read({Compute(4), Compute(2), Compute(4)}), IsBadInput("t.et: two nodes have the id 4"));
  EXPECT_THAT(Read({Compute(4, After(8))}), IsBadInput("t.et: node 4 depends on node 8"));
  EXPECT_THAT(Read({Compute(1, After(2)), Compute(2, After(1))}), IsBadInput("cycle"));
  EXPECT_THAT(Read({Node(5, 7, Int("comm_type", 0))}), IsBadInput("node 5 '': lacks the attribute comm_size"));
  EXPECT_THAT(Read({Node(5, 7, Int("comm_type", 10) + Int("comm_size", 1))}), IsBadInput("comm_type"));
  EXPECT_THAT(Read({AllReduce(5, Int("comm_size", -1))}), IsBadInput("comm_size"));
  EXPECT_THAT(Read({AllReduce(5, Attribute("comm_size", Fixed(3, std::nan(""))))}), IsBadInput("comm_size"));
  EXPECT_THAT(Read({Compute(5, Micros(UINT64_MAX))}), IsBadInput("duration_micros"));
  EXPECT_THAT(Read({Node(5, 8)}), IsBadInput("type 8"));
  EXPECT_THAT(ReadChakra("t.et", "", {}), IsBadInput("t.et: the file is empty"));
  EXPECT_THAT(ReadChakra("t.et", "not a trace\n", {}), IsBadInput("t.et: not a Chakra trace"));
  const std::string whole = File({Compute(1), AllReduce(2)});
  EXPECT_THAT(ReadChakra("t.et", whole.substr(0, whole.size() - 3), {}),
              IsBadInput("t.et: the record after node 1, at byte 13, is cut short"));
}

TEST(Chakra, ReadsGzipOfOneOrSeveralMembers) {
  const std::string plain = File({Compute(1, Text(2, std::string(kMiB, 'n'))), AllReduce(2, After(1))});
  ASSERT_OK_AND_ASSIGN(const ChakraTrace expected, ReadChakra("t.et", plain, {}));
  const std::string packed = Gzip(plain);
  for (const std::string& bytes : {packed, Gzip(plain.substr(0, 20)) + Gzip(plain.substr(20))}) {
    ASSERT_OK_AND_ASSIGN(const ChakraTrace trace, ReadChakra("t.et", bytes, {}));
    EXPECT_TRUE(trace.graph.SameWork(expected.graph));
  }
  EXPECT_THAT(ReadChakra("t.et", packed.substr(0, packed.size() - 5), {}), IsBadInput("t.et: the gzip data is cut"));
  EXPECT_THAT(Gunzip(packed, kKiB), IsOverLimit("more than 1 KiB"));
}

TEST(Chakra, AnswersEveryDamagedFileWithATraceOrAnErrorThatNamesIt) {
  const std::string whole = File({Compute(1, Micros(3)), AllReduce(2, After(1) + InGroup("g")), Send(3, 1)});
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = whole;
    for (int i = 0; i <= trial % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const absl::StatusOr<ChakraTrace> trace = ReadChakra("t.et", bytes, {});
    ASSERT_TRUE(trace.ok() || trace.status().message().starts_with("t.et: ")) << trace.status();
  }
}

TEST(Chakra, WhatIsWrittenReadsBackTheSame) {
  const std::string only_second = Attribute("involved_dim", Text(28, Number(1, 0)));
  ASSERT_OK_AND_ASSIGN(
      const ChakraTrace original,
      Read({Compute(0, Int("cycles", 1234) + Int("num_ops", 99) + Int("tensor_size", 7) + Text(2, "gemm")),
            Compute(2, OnCpu() + Micros(5) + After(0)), AllReduce(3, only_second + Int("comm_priority", -2)),
            AllReduce(4, InGroup("tp") + After(2) + After(3)), Send(5, 1) + Int("comm_tag", 9), Receive(6, 1),
            Node(7, 2, Int("tensor_size", 8)), Node(8, 0, After(7))}));
  const Workload workload = {.graphs = {original.graph},
                             .groups = {{"world", {0, 1}}, {"tp", {0}}},
                             .ranks = {{.groups = {0, 1}, .peers = {1}}, {}}};
  ASSERT_OK_AND_ASSIGN(const ChakraTrace copy, ReadChakra("copy.et", WriteRecordedChakra(workload, 0), {}));
  EXPECT_TRUE(copy.graph.SameWork(original.graph));
  EXPECT_THAT(copy.roles.groups, ElementsAre(GroupName{""}, GroupName{"tp"}));
  EXPECT_THAT(copy.roles.peers, ElementsAre(PeerName{.rank = 1}));
}

}  // namespace
}  // namespace orrery::cluster::wire
