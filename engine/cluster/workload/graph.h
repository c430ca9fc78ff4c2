// The operations of one rank, and what each waits for. Many ranks can share a graph, so it names groups and
// peers by role; a RankBinding says who fills each role.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/units.h"
#include "engine/cluster/workload/collective_kind.h"

namespace orrery::cluster {

using OpIndex = uint32_t;

enum class OpKind : uint8_t {
  kCompute,      // on the device
  kHostCompute,  // on the CPU
  kCollective,
  kSend,
  kReceive,
  kMemory,  // a load from remote memory, or a store to it
  kMarker,  // takes no time; only passes its dependencies on
  kDelay,   // takes its recorded time whatever is scaled, and is neither compute nor communication
};

// What a delay stands for.
enum class DelayKind : uint8_t {
  kGap,
  kCopy,      // a copy or a fill on the device
  kPeerWait,  // communication that responds to no network, such as a wait for ranks that were not recorded
};

// A marker can tell where a rank's first training step starts, and where each one ends.
enum class StepMark : uint8_t { kNone, kStart, kEnd };

// What an operation works on, which decides how it changes with more replicas.
enum class Subject : uint8_t {
  kUnknown,
  // Weights or their gradients. Compute and sends: a rank's share of the optimizer's work. A marker: `bytes` of
  // gradients are ready.
  kParameters,
  kActivations,
  kTokens,   // on their way to experts or back
  kMessage,  // of a pair
};

// A stream runs one operation at a time; of those that are ready, the lowest index goes first.
using StreamId = uint8_t;
inline constexpr StreamId kHostStream = 0;
inline constexpr StreamId kComputeStream = 1;
inline constexpr StreamId kCommStream = 2;
inline constexpr StreamId kNoStream = 255;  // starts as soon as it is ready

// Bit d stands for logical dimension d.
using DimensionMask = uint16_t;
inline constexpr DimensionMask kAllDimensions = 0xffff;

// Bounds on one operation, which keep sums and products of them inside 64 bits.
inline constexpr Bytes kLargestOpBytes = Bytes{1} << 44;
inline constexpr Nanos kLongestOp = Nanos{1} << 52;

struct Op {
  uint64_t id = 0;  // as in the user's file
  // The recorded time; 0 if there is none. Compute takes this long, and so does anything that is replayed.
  Nanos duration = 0;
  // Collective: one rank's input. Send, receive and memory: the bytes moved. Compute: the bytes touched.
  Bytes bytes = 0;
  double flops = 0;
  uint32_t name = 0;  // index into the graph's names
  uint32_t role = 0;  // collective: index into RankBinding::groups; send and receive: into RankBinding::peers
  int32_t tag = 0;    // pairs a send with a receive
  int32_t priority = 0;
  DimensionMask dimensions = kAllDimensions;  // which ones a collective over all ranks spans
  OpKind kind = OpKind::kMarker;
  CollectiveKind collective = CollectiveKind::kAllReduce;
  StreamId stream = kNoStream;
  DelayKind delay = DelayKind::kGap;
  StepMark mark = StepMark::kNone;
  Subject subject = Subject::kUnknown;

  bool operator==(const Op&) const = default;

  // A receive is only the other end of a send.
  bool is_exchange() const { return kind == OpKind::kCollective || kind == OpKind::kSend; }
};

struct Dependency {
  OpIndex before;
  OpIndex after;
};

// Immutable and acyclic. Copies share their operations, so a pointer to one holds while any copy lives.
class Graph {
 public:
  // `source` names the graph in messages. Repeated dependencies count once. A cycle is an error that lists its ids.
  static absl::StatusOr<Graph> Create(std::string source, std::vector<Op> ops, std::vector<std::string> names,
                                      std::span<const Dependency> dependencies);

  const std::string& source() const { return source_; }
  std::span<const Op> ops() const { return work_->ops; }
  std::string_view name(const Op& op) const { return work_->names[op.name]; }

  const std::vector<std::string>& names() const { return work_->names; }
  std::vector<Dependency> dependencies() const;

  // Ascending.
  std::span<const OpIndex> successors(OpIndex op) const {
    const OpIndex* const all = work_->successors.data();
    return {all + work_->first_successor[op], all + work_->first_successor[op + 1]};
  }
  uint32_t predecessor_count(OpIndex op) const { return work_->predecessor_count[op]; }

  // True if the two differ at most in their source.
  bool SameWork(const Graph& other) const { return *work_ == *other.work_; }

 private:
  struct Work {
    std::vector<Op> ops;
    std::vector<std::string> names;
    std::vector<uint32_t> first_successor;
    std::vector<OpIndex> successors;
    std::vector<uint32_t> predecessor_count;

    bool operator==(const Work&) const = default;
  };

  Graph(std::string source, Work work)
      : source_(std::move(source)), work_(std::make_shared<const Work>(std::move(work))) {}

  std::string source_;
  std::shared_ptr<const Work> work_;
};

// The size of a collective among `members` as nccl-tests counts it: the larger of one rank's input and output.
inline Bytes SizeOf(const Op& op, size_t members) {
  return op.kind == OpKind::kCollective && Gathers(op.collective) ? op.bytes * static_cast<Bytes>(members) : op.bytes;
}

// Rounds to the nearest byte, but never down to nothing.
absl::StatusOr<Bytes> ScaleMessage(double bytes, double comm_scale);

}  // namespace orrery::cluster
