// The timed pieces that a training step is made of, for one GPU. Schedule() puts them in order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/cluster/workload/collective_kind.h"
#include "engine/training/hardware.h"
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
  kCompute,
  kRecompute,
  kOptimizer,
  kHost,
  kPipeline,
  kBubble,
};
inline constexpr std::array<std::string_view, 11> kActivityNames = {"tensor",      "context",  "expert",    "data",
                                                                    "expert data", "compute",  "recompute", "optimizer",
                                                                    "host",        "pipeline", "bubble"};

// An exchange has its time and its traffic only once the program is priced.
struct Piece {
  std::string_view name;
  Activity activity = Activity::kCompute;
  Nanos duration = 0;
  CollectiveKind kind = CollectiveKind::kAllReduce;
  Bytes size = 0;  // as nccl-tests counts it
  double local_bytes = 0;
  double network_bytes = 0;

  bool is_collective() const { return activity < Activity::kCompute; }
  Role role() const { return static_cast<Role>(activity); }
};

// Pieces that run one after another.
struct Sequence {
  std::vector<Piece> pieces;
  Nanos busy = 0;    // their sum
  Nanos launch = 0;  // what the CPU needs to launch them, which the GPU cannot run ahead of

  void Add(const Piece& piece) {
    pieces.push_back(piece);
    busy += piece.duration;
  }
  Nanos duration() const { return std::max(busy, launch); }
};

// Parameters on one GPU, before ZeRO divides them. Experts have other replicas than the rest.
struct Share {
  double dense = 0;
  double experts = 0;

  double total() const { return dense + experts; }

  // What the GPU keeps of a state that ZeRO divides.
  double Sharded(const Layout& layout) const {
    return dense / layout.ShapeOf(Role::kData).size + experts / layout.ShapeOf(Role::kExpertData).size;
  }
};

struct Shares {
  Shares(const Model& model, const Layout& layout);

  Share embedding;
  Share dense_layer;
  Share layer;
  Share output;
  std::vector<Share> stages;
};

// The embedding, one layer or the output layer, for one micro-batch.
struct Block {
  Sequence forward;
  Sequence backward;
  Sequence gather;  // of its weights, if it has its own
  Sequence reduce;  // of its gradients, likewise
};

struct StageProgram {
  Block embedding;  // of the first stage
  Block dense_layer;
  Block layer;
  Block output;  // of the last
  // Of all its blocks at once, if they do not have their own.
  Sequence gather;
  Sequence reduce;
  Sequence optimizer;

  Sequence before_send;
  Sequence after_receive;
  // Its sends. One of size 0 is not made.
  Piece activations;
  Piece gradients;
  Piece tied;  // the first and last stages swap the gradients of a tied embedding
};

struct Program {
  Layout layout;
  std::vector<uint32_t> layers;  // by chunk
  uint32_t dense_layers = 0;     // the first of all those
  std::vector<StageProgram> stages;
};

// Fails if a message or a kernel passes the simulator's limits.
absl::StatusOr<Program> MakeProgram(const Model& model, const Layout& layout, const Hardware& hardware,
                                    double comm_scale = 1);

}  // namespace orrery::training
