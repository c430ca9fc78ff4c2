#include "engine/formats/chakra/reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "base/input/gzip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_kinds.h"
#include "chakra/v1/trace.pb.h"
#include "engine/document/scalars.h"
#include "engine/formats/chakra/attributes.h"
#include "engine/formats/chakra/format.h"

namespace orrery::cluster {
namespace {

constexpr double kMostFlops = 1e24;
constexpr double kMostCycles = 1e19;

// Takes a varint length and that many bytes off the front of `bytes`.
std::optional<std::string_view> TakeRecord(std::string_view& bytes) {
  constexpr size_t kLongestPrefix = 5;
  uint64_t length = 0;
  for (size_t i = 0; i < std::min(bytes.size(), kLongestPrefix); ++i) {
    length |= static_cast<uint64_t>(bytes[i] & 0x7f) << (7 * i);
    if ((bytes[i] & 0x80) != 0) continue;
    if (length > bytes.size() - i - 1) break;
    const std::string_view record = bytes.substr(i + 1, length);
    bytes.remove_prefix(i + 1 + length);
    return record;
  }
  return std::nullopt;
}

absl::StatusOr<double> Required(std::string_view name, std::optional<double> value, double low, double high) {
  if (!value) return BadInput("lacks the attribute ", name);
  return At(name, CheckRange(*value, low, high));
}

// Numbers keys in the order in which they first appear.
template <typename Key, typename Map = std::map<Key, uint32_t>>
class Numbering {
 public:
  uint32_t NumberOf(const Key& key) {
    const auto [entry, added] = numbers_.try_emplace(key, keys_.size());
    if (added) keys_.push_back(key);
    return entry->second;
  }
  std::vector<Key> TakeKeys() { return std::move(keys_); }

 private:
  Map numbers_;
  std::vector<Key> keys_;
};

// A dependency as the file states it.
struct Wait {
  uint64_t node;
  uint64_t awaited;
};

class TraceBuilder {
 public:
  TraceBuilder(std::string_view file, const ChakraOptions& options) : file_(file), options_(options) {}

  const std::vector<Op>& ops() const { return ops_; }

  absl::Status Add(const chakra::v1::Node& node) {
    if (!ops_.empty() && ops_.back().id == node.id()) return Duplicate(node.id());
    Op op{.id = node.id(), .name = names_.NumberOf(node.name())};
    if (const absl::Status status = Describe(node, op); !status.ok()) {
      return At(absl::StrCat(file_, ": node ", node.id(), " ", Quoted(node.name())), status);
    }
    ops_.push_back(op);
    NoteAnnotation(node.name());
    for (const uint64_t awaited : node.data_deps()) data_.push_back({node.id(), awaited});
    for (const uint64_t awaited : node.ctrl_deps()) control_.push_back({node.id(), awaited});
    return absl::OkStatus();
  }

  absl::StatusOr<ChakraTrace> Finish() {
    NameMissingPeers();
    if (!std::ranges::is_sorted(ops_, {}, &Op::id)) std::ranges::sort(ops_, {}, &Op::id);
    const auto twin = std::ranges::adjacent_find(ops_, {}, &Op::id);
    if (twin != ops_.end()) return Duplicate(twin->id);
    ops_.shrink_to_fit();
    ASSIGN_OR_RETURN(Graph graph, Link());
    return ChakraTrace{
        std::move(graph), {groups_.TakeKeys(), peers_.TakeKeys()}, std::move(defined_groups_), std::move(notes_)};
  }

 private:
  absl::Status Duplicate(uint64_t id) const { return BadInput(file_, ": two nodes have the id ", id); }

  // The host's "nccl:send 0->1" and "nccl:recv 1<-0" count within the group.
  void NoteAnnotation(std::string_view name) {
    const bool sends = name.starts_with("nccl:send ");
    Rank index = 0;
    if ((sends || name.starts_with("nccl:recv ")) && absl::SimpleAtoi(name.substr(name.find_last_of(">-") + 1), &index))
      annotated_peers_[sends].push_back(index);
  }

  void NameMissingPeers() {
    for (const bool sends : {false, true}) {
      const bool annotated = annotated_peers_[sends].size() == without_peer_[sends].size();
      for (size_t i = 0; i < without_peer_[sends].size(); ++i) {
        PeerName peer{.group = without_peer_[sends][i].second, .receives = sends};
        if (annotated) peer.index = annotated_peers_[sends][i];
        ops_[without_peer_[sends][i].first].role = peers_.NumberOf(peer);
      }
    }
  }

  absl::Status Describe(const chakra::v1::Node& node, Op& op) {
    const auto type = static_cast<ChakraNodeType>(node.type());
    if (type == ChakraNodeType::kInvalid) return absl::OkStatus();
    if (type == ChakraNodeType::kMetadata) return AddMetadataGroups(file_, node.inputs().values(), defined_groups_);
    if (node.duration_micros() > kLongestOp / 1000) {
      return BadInput("duration_micros is ", node.duration_micros(), "; the most is ", kLongestOp / 1000);
    }
    op.duration = static_cast<Nanos>(node.duration_micros()) * 1000;

    const ChakraAttributes attributes = ReadAttributes(node);
    ASSIGN_OR_RETURN(const double on_host, Required("is_cpu_op", attributes.is_cpu_op.value_or(0), 0, 1));
    op.stream = on_host != 0 ? kHostStream : kCommStream;
    RETURN_IF_ERROR(DescribeByType(node.type(), attributes, op));
    if (op.kind == OpKind::kCompute && !attributes.stream && IsOptimizerKernel(node.name()))
      op.subject = Subject::kParameters;
    return DescribeExactly(attributes, op);
  }

  // What a file from `trace convert` holds beyond Chakra's own fields.
  static absl::Status DescribeExactly(const ChakraAttributes& attributes, Op& op) {
    if (attributes.exact_ns) {
      ASSIGN_OR_RETURN(op.duration, Required("orrery_ns", attributes.exact_ns, 0, kLongestOp));
    }
    if (attributes.stream) {
      ASSIGN_OR_RETURN(op.stream, Required("orrery_stream", attributes.stream, 0, kNoStream));
    }
    if (attributes.delay) {
      ASSIGN_OR_RETURN(const int delay, Required("orrery_delay", attributes.delay, 0, 2));
      op.kind = OpKind::kDelay;
      op.delay = static_cast<DelayKind>(delay);
    }
    if (attributes.step_mark) {
      ASSIGN_OR_RETURN(const int mark, Required("orrery_step_mark", attributes.step_mark, 0, 2));
      op.kind = OpKind::kMarker;
      op.mark = static_cast<StepMark>(mark);
      ASSIGN_OR_RETURN(op.bytes,
                       Required("orrery_gradient_bytes", attributes.gradients.value_or(0), 0, kLargestOpBytes));
    }
    if (attributes.subject) {
      ASSIGN_OR_RETURN(const int subject, Required("orrery_subject", attributes.subject, 0, 4));
      op.subject = static_cast<Subject>(subject);
    }
    return absl::OkStatus();
  }

  absl::Status DescribeByType(int32_t number, const ChakraAttributes& attributes, Op& op) {
    const auto type = static_cast<ChakraNodeType>(number);
    switch (type) {
      case ChakraNodeType::kCompute:
        return DescribeCompute(attributes, op);
      case ChakraNodeType::kLoad:
      case ChakraNodeType::kStore:
        return DescribeMemory(attributes, op);
      case ChakraNodeType::kSend:
      case ChakraNodeType::kReceive:
      case ChakraNodeType::kCollective:
        return DescribeCommunication(type, attributes, op);
      default:
        return BadInput("has the type ", number, ", but Chakra's types are 0 to 7");
    }
  }

  absl::Status DescribeCompute(const ChakraAttributes& attributes, Op& op) {
    op.kind = op.stream == kHostStream ? OpKind::kHostCompute : OpKind::kCompute;
    if (op.kind == OpKind::kCompute) op.stream = kComputeStream;
    ASSIGN_OR_RETURN(op.flops, Required("num_ops", attributes.num_ops.value_or(0), 0, kMostFlops));
    ASSIGN_OR_RETURN(op.bytes, Required("tensor_size", attributes.tensor_size.value_or(0), 0, kLargestOpBytes));
    if (op.duration > 0 || attributes.cycles.value_or(0) == 0) return absl::OkStatus();

    ASSIGN_OR_RETURN(const double cycles, Required("its cycle count", attributes.cycles, 0, kMostCycles));
    const double nanos = cycles * 1e9 / options_.cycle_clock_hz;
    if (nanos > kLongestOp) return BadInput(cycles, " cycles take longer than ", FormatNanos(kLongestOp));
    op.duration = std::max<Nanos>(1, std::llround(nanos));
    ++notes_.timed_by_cycles;
    return absl::OkStatus();
  }

  static absl::Status DescribeMemory(const ChakraAttributes& attributes, Op& op) {
    op.kind = OpKind::kMemory;
    ASSIGN_OR_RETURN(op.bytes, Required("tensor_size", attributes.tensor_size, 0, kLargestOpBytes));
    return absl::OkStatus();
  }

  absl::Status DescribeCommunication(ChakraNodeType type, const ChakraAttributes& attributes, Op& op) {
    const bool barrier = type == ChakraNodeType::kCollective && attributes.comm_type == kChakraBarrier;
    if (!barrier) {
      if (op.stream == kHostStream && !attributes.comm_size) {
        ++notes_.sizeless_host_calls;
        return DescribeCompute(attributes, op);
      }
      ASSIGN_OR_RETURN(const double size, Required("comm_size", attributes.comm_size, 0, kLargestOpBytes));
      ASSIGN_OR_RETURN(op.bytes, ScaleMessage(size, 1));
    }
    if (type == ChakraNodeType::kCollective) return DescribeCollective(attributes, op);

    const bool sends = type == ChakraNodeType::kSend;
    op.kind = sends ? OpKind::kSend : OpKind::kReceive;
    if (!sends) op.stream = kNoStream;
    ASSIGN_OR_RETURN(const double tag, Required("comm_tag", attributes.comm_tag.value_or(0), -0x1p63, 0x1p64));
    op.tag = static_cast<int32_t>(std::fmod(tag, kChakraTagModulus));
    const auto source = [&] { return Required("comm_src", attributes.comm_src, 0, kLargestWorld - 1); };
    const auto destination = [&] { return Required("comm_dst", attributes.comm_dst, 0, kLargestWorld - 1); };
    if (attributes.subject == static_cast<int>(Subject::kMessage) && options_.pairs_wait) {
      ASSIGN_OR_RETURN(const Rank from, source());
      ASSIGN_OR_RETURN(const Rank to, destination());
      op.kind = OpKind::kCollective;
      op.collective = CollectiveKind::kBroadcast;
      op.role = groups_.NumberOf({absl::StrCat(from, " to ", to), attributes.description, {from, to}});
    } else if (sends ? attributes.comm_dst : attributes.comm_src) {
      ASSIGN_OR_RETURN(const Rank peer, sends ? destination() : source());
      op.role = peers_.NumberOf({.rank = peer});
    } else {
      without_peer_[sends].emplace_back(ops_.size(), attributes.group);
    }
    return absl::OkStatus();
  }

  absl::Status DescribeCollective(const ChakraAttributes& attributes, Op& op) {
    op.kind = OpKind::kCollective;
    ASSIGN_OR_RETURN(const double type, Required("comm_type", attributes.comm_type, 0, kChakraCollectives.size() - 1));
    op.collective = kChakraCollectives[static_cast<size_t>(type)];
    ASSIGN_OR_RETURN(op.priority,
                     Required("comm_priority", attributes.comm_priority.value_or(0), INT32_MIN, INT32_MAX));
    op.role = groups_.NumberOf({attributes.group, attributes.description});
    if (attributes.group.empty()) op.dimensions = attributes.dimensions;
    return absl::OkStatus();
  }

  std::optional<OpIndex> IndexOf(uint64_t id) const {
    // Generators number their nodes without gaps.
    const uint64_t guess = id - ops_.front().id;
    if (guess < ops_.size() && ops_[guess].id == id) return guess;
    const auto found = std::ranges::lower_bound(ops_, id, {}, &Op::id);
    if (found == ops_.end() || found->id != id) return std::nullopt;
    return found - ops_.begin();
  }

  // Returns the first wait for an absent node, or null.
  const Wait* Append(const std::vector<Wait>& waits, std::vector<Dependency>& dependencies) const {
    for (const Wait& wait : waits) {
      const std::optional<OpIndex> before = IndexOf(wait.awaited);
      if (!before) return &wait;
      dependencies.push_back({*before, *IndexOf(wait.node)});
    }
    return nullptr;
  }

  absl::StatusOr<Graph> Link() {
    std::vector<std::string> names = names_.TakeKeys();
    for (std::string& name : names) name = ToValidUtf8(name);
    std::vector<Dependency> dependencies;
    if (const Wait* wait = Append(data_, dependencies)) {
      return BadInput(file_, ": node ", wait->node, " depends on node ", wait->awaited, ", which is not in the file");
    }
    if (const Wait* wait = Append(control_, dependencies)) {
      notes_.control_fault = absl::StrCat("name node ", wait->awaited, ", which is not in the file");
    } else if (!control_.empty()) {
      absl::StatusOr<Graph> graph = Graph::Create(file_, ops_, names, dependencies);
      if (graph.ok()) return graph;
      notes_.control_fault = "form a cycle";
    }
    dependencies.resize(data_.size());
    return Graph::Create(file_, std::move(ops_), std::move(names), dependencies);
  }

  std::string file_;
  const ChakraOptions& options_;
  std::vector<Op> ops_;
  std::vector<Wait> data_;
  std::vector<Wait> control_;
  Numbering<std::string, absl::flat_hash_map<std::string, uint32_t>> names_;
  Numbering<GroupName> groups_;
  Numbering<PeerName> peers_;
  // For receives, then for sends.
  std::array<std::vector<std::pair<size_t, std::string>>, 2> without_peer_;  // the operation and its group
  std::array<std::vector<Rank>, 2> annotated_peers_;
  GroupDefinitions defined_groups_;
  TraceNotes notes_;
};

absl::StatusOr<ChakraTrace> ReadPlain(std::string_view file, std::string_view bytes, const ChakraOptions& options) {
  if (bytes.empty()) return BadInput(file, ": the file is empty");
  RETURN_IF_ERROR(RefuseOtherProfile(file, bytes));
  std::string_view rest = bytes;
  const std::optional<std::string_view> header = TakeRecord(rest);
  if (!header || !chakra::v1::Metadata().ParseFromString(*header)) {
    return BadInput(file, ": not a Chakra trace: it does not start with a metadata record");
  }

  TraceBuilder builder(file, options);
  chakra::v1::Node node;
  while (!rest.empty()) {
    const size_t offset = bytes.size() - rest.size();
    const std::optional<std::string_view> record = TakeRecord(rest);
    if (!record || !node.ParseFromString(*record)) {
      const std::string after = builder.ops().empty() ? "the header" : absl::StrCat("node ", builder.ops().back().id);
      return BadInput(file, ": the record after ", after, ", at byte ", offset, ", is ",
                      record ? "not a Chakra node" : "cut short");
    }
    if (builder.ops().size() == kMostTraceNodes) {
      return OverLimit(file, ": a trace may hold at most ", kMostTraceNodes, " nodes");
    }
    if (options.stop.stop_requested()) return absl::CancelledError("cancelled");
    RETURN_IF_ERROR(builder.Add(node));
  }
  return builder.Finish();
}

}  // namespace

absl::StatusOr<ChakraTrace> ReadChakra(std::string_view file, std::string_view bytes, const ChakraOptions& options) {
  if (!IsGzip(bytes)) return ReadPlain(file, bytes, options);
  ASSIGN_OR_RETURN(const std::string plain, At(file, Gunzip(bytes, kLargestUnpackedTrace)));
  return ReadPlain(file, plain, options);
}

}  // namespace orrery::cluster
