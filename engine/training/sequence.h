// The work of one GPU as pieces on streams.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/cluster/workload/collective_kind.h"
#include "engine/training/layout.h"

namespace orrery::training {

using cluster::CollectiveKind;

// What time is spent on. The collectives come in the order of Role.
enum class Activity : uint8_t {
  kTensor,
  kContext,
  kExpert,
  kData,
  kExpertData,
  kExpertTensor,
  kCompute,
  kRecompute,
  kOptimizer,
  kHost,
  kPipeline,
  kBubble,
  kSharing,  // what kernels lose to the exchanges beside them
};
inline constexpr std::array<std::string_view, 13> kActivityNames = {
    "tensor",    "context",   "expert", "data",     "expert data", "expert tensor",    "compute",
    "recompute", "optimizer", "host",   "pipeline", "bubble",      "shared processors"};

// A piece starts after the one before it on its stream, and after all that come before it on the main stream.
enum class Stream : uint8_t { kMain, kTensor, kExpert };
inline constexpr size_t kStreamCount = 3;

// An exchange has its time and its traffic only once the program is priced.
struct Piece {
  std::string_view name;
  Activity activity = Activity::kCompute;
  Stream stream = Stream::kMain;
  bool joins = false;       // it is no work, and the main stream waits here for its stream
  bool of_weights = false;  // it computes gradients that no earlier layer waits for
  bool of_shard = false;    // more replicas of a sharded optimizer make it smaller
  CollectiveKind kind = CollectiveKind::kAllReduce;
  Nanos duration = 0;
  // Of an exchange, what it takes from kernels that run beside it. Of a kernel, how much of its duration is that.
  Nanos toll = 0;
  Bytes size = 0;  // as nccl-tests counts it
  double local_bytes = 0;
  double network_bytes = 0;

  bool is_collective() const { return !joins && activity < Activity::kCompute; }
  Role role() const { return static_cast<Role>(activity); }
};

inline Piece Join(Stream stream) { return {.stream = stream, .joins = true}; }

// It ends when all its streams have.
class Sequence {
 public:
  // Kernels of one name in a row become one piece. The toll of an exchange beside the main stream goes to the next.
  void Add(Piece piece);

  // Calls `spend` for each stretch of the main stream, a wait included, and returns their sum.
  Nanos Walk(absl::FunctionRef<void(Activity, Nanos)> spend) const;

  // After the durations have changed.
  void Retime() {
    busy = Walk([](Activity, Nanos) {});
  }

  Nanos duration() const { return std::max(busy, launch); }

  std::vector<Piece> pieces;
  Nanos busy = 0;    // as of the last Retime()
  Nanos launch = 0;  // what the CPU needs to launch them, which the GPU cannot run ahead of

 private:
  Nanos owed_ = 0;
};

// One micro-batch's forward work and another's backward work as one. They take turns at their experts' all-to-alls, so
// that each of those runs beside the other's kernels.
Sequence Paired(const Sequence& forward, const Sequence& backward);

}  // namespace orrery::training
