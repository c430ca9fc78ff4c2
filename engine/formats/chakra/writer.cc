#include "engine/formats/chakra/writer.h"

#include <algorithm>
#include <bit>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "chakra/v1/trace.pb.h"
#include "engine/formats/chakra/format.h"

namespace orrery::cluster {
namespace {

using chakra::v1::Node;

void AppendRecord(const google::protobuf::MessageLite& message, std::string& out) {
  size_t length = message.ByteSizeLong();
  for (; length >= 0x80; length >>= 7) out += static_cast<char>(length | 0x80);
  out += static_cast<char>(length);
  out += message.SerializeAsString();
}

chakra::v1::Attribute& Add(Node& node, std::string_view name) {
  chakra::v1::Attribute& attribute = *node.add_attributes();
  attribute.set_name(name);
  return attribute;
}

void DescribeCompute(const Op& op, Node& node) {
  if (op.flops >= 0x1p63) {
    Add(node, "num_ops").set_double_value(op.flops);
  } else if (op.flops > 0) {
    Add(node, "num_ops").set_int64_value(static_cast<int64_t>(op.flops));
  }
  if (op.bytes > 0) Add(node, "tensor_size").set_uint64_value(op.bytes);
}

void DescribeCollective(const Op& op, const Group* group, Node& node) {
  const auto* type = std::ranges::find(kChakraCollectives, op.collective);
  Add(node, "comm_type").set_int64_value(type - kChakraCollectives.begin());
  Add(node, "comm_size").set_int64_value(op.bytes);
  if (op.priority != 0) Add(node, "comm_priority").set_int32_value(op.priority);
  if (group != nullptr) Add(node, "pg_name").set_string_value(group->name);
  if (op.dimensions == kAllDimensions) return;
  chakra::v1::BoolList& involved = *Add(node, "involved_dim").mutable_bool_list();
  for (unsigned rest = op.dimensions, left = std::popcount(kAllDimensions); left > 0; rest >>= 1, --left) {
    involved.add_values((rest & 1) != 0);
  }
}

void DescribeMessage(const Op& op, Rank from, Rank to, Node& node) {
  Add(node, "comm_src").set_int32_value(static_cast<int32_t>(from));
  Add(node, "comm_dst").set_int32_value(static_cast<int32_t>(to));
  Add(node, "comm_size").set_int64_value(op.bytes);
  Add(node, "comm_tag").set_int32_value(op.tag);
}

ChakraNodeType Describe(const Workload& workload, Rank rank, const Op& op, Node& node) {
  const RankBinding& binding = workload.ranks[rank];
  switch (op.kind) {
    case OpKind::kCompute:
    case OpKind::kHostCompute:
      DescribeCompute(op, node);
      return ChakraNodeType::kCompute;
    case OpKind::kCollective: {
      const Group& group = workload.groups[binding.groups[op.role]];
      if (!group.description.empty()) Add(node, "orrery_group").set_string_value(group.description);
      if (!group.is_pair) {
        DescribeCollective(op, binding.groups[op.role] == kWorldGroup ? nullptr : &group, node);
        return ChakraNodeType::kCollective;
      }
      DescribeMessage(op, group.members[0], group.members[1], node);
      return group.members[0] == rank ? ChakraNodeType::kSend : ChakraNodeType::kReceive;
    }
    case OpKind::kSend:
      DescribeMessage(op, rank, binding.peers[op.role], node);
      return ChakraNodeType::kSend;
    case OpKind::kReceive:
      DescribeMessage(op, binding.peers[op.role], rank, node);
      return ChakraNodeType::kReceive;
    case OpKind::kMemory:
      Add(node, "tensor_size").set_uint64_value(op.bytes);
      return ChakraNodeType::kLoad;
    case OpKind::kMarker:
    case OpKind::kDelay:
      break;
  }
  return ChakraNodeType::kInvalid;
}

// `carry` is what rounding has left over from earlier operations of the same kind.
void DescribeExactly(const Op& op, Nanos& carry, Node& node) {
  Add(node, "orrery_stream").set_int32_value(op.stream);
  if (op.duration > 0) Add(node, "orrery_ns").set_int64_value(op.duration);
  if (op.subject != Subject::kUnknown) Add(node, "orrery_subject").set_int32_value(static_cast<int32_t>(op.subject));
  if (op.kind == OpKind::kMarker && op.bytes > 0) Add(node, "orrery_gradient_bytes").set_int64_value(op.bytes);
  if (op.kind == OpKind::kDelay || op.kind == OpKind::kMarker) {
    node.set_type(static_cast<int32_t>(ChakraNodeType::kCompute));
    if (op.kind == OpKind::kDelay) Add(node, "orrery_delay").set_int32_value(static_cast<int32_t>(op.delay));
    if (op.kind == OpKind::kMarker) Add(node, "orrery_step_mark").set_int32_value(static_cast<int32_t>(op.mark));
    return;
  }
  const Nanos micros = (op.duration + carry + 500) / 1000;
  carry += op.duration - micros * 1000;
  node.set_duration_micros(micros);
}

}  // namespace

std::string WriteRecordedChakra(const Workload& workload, Rank rank) {
  const Graph& graph = workload.graphs[workload.ranks[rank].graph];
  const std::span<const Op> ops = graph.ops();
  // What each operation waits for, in one array, in which its own part ends at ends[index].
  std::vector<size_t> ends(ops.size());
  size_t edges = 0;
  for (OpIndex index = 0; index < ops.size(); ++index)
    ends[index] = std::exchange(edges, edges + graph.predecessor_count(index));
  std::vector<uint64_t> awaited(edges);
  for (OpIndex index = 0; index < ops.size(); ++index) {
    for (const OpIndex next : graph.successors(index)) awaited[ends[next]++] = ops[index].id;
  }

  std::string out;
  chakra::v1::Metadata metadata;
  metadata.set_version("1.0.0");
  AppendRecord(metadata, out);
  Node node;
  std::map<OpKind, Nanos> carries;
  for (OpIndex index = 0; index < ops.size(); ++index) {
    const Op& op = ops[index];
    node.Clear();
    node.set_id(op.id);
    node.set_name(graph.name(op));
    const uint64_t* const end = awaited.data() + ends[index];
    node.mutable_data_deps()->Assign(end - graph.predecessor_count(index), end);
    Add(node, "is_cpu_op").set_bool_value(op.stream == kHostStream || op.kind == OpKind::kHostCompute);
    node.set_type(static_cast<int32_t>(Describe(workload, rank, op, node)));
    DescribeExactly(op, carries[op.kind], node);
    AppendRecord(node, out);
  }
  return out;
}

std::string NumberGroups(Workload& workload) {
  std::vector<std::string> entries;
  for (size_t i = 1; i < workload.groups.size(); ++i) {
    Group& group = workload.groups[i];
    if (group.is_pair) continue;
    group.name = absl::StrCat(entries.size() + 1);
    entries.push_back(absl::StrCat("  \"", group.name, "\": [", absl::StrJoin(group.members, ", "), "]"));
  }
  return absl::StrCat("{\n", absl::StrJoin(entries, ",\n"), "\n}\n");
}

}  // namespace orrery::cluster
