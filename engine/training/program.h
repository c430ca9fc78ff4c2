// The timed pieces that a training step is made of, for one GPU of each stage. Schedule() puts them in order.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/training/block.h"

namespace orrery::training {

// What replicas exchange for some blocks in a row. A toll is what the exchange takes from the kernels beside it.
struct Bucket {
  Sequence gather;
  Sequence gather_toll;
  Sequence reduce;
  Sequence reduce_toll;
};

// A block in its place.
struct Slot {
  uint16_t kind = 0;
  std::optional<uint16_t> bucket;  // that begins with it, in forward order
};

struct StageProgram {
  std::vector<BlockWork> blocks;  // by kind; empty for those of other stages
  std::vector<Bucket> buckets;
  // By the kinds of a forward and a backward block, if they can hide each other's all-to-alls.
  std::map<std::pair<uint16_t, uint16_t>, Sequence> pairs;
  Bucket whole;  // what the buckets leave to be exchanged at once, before or after all passes
  Sequence optimizer;

  Sequence before_send;
  Sequence after_receive;
  // Its sends. One of size 0 is not made.
  Piece to_next;
  Piece to_previous;
  Piece tied;  // the first and last stages swap the gradients of the embedding that they share
};

struct Program {
  Layout layout;
  bool regathers = false;  // weights, for every pass
  bool rereduces = false;  // gradients, after every micro-batch
  std::vector<std::vector<Slot>> chunks;
  std::vector<StageProgram> stages;
};

// `blocks` are those of `recipe` and `comm_scale`. Fails if a message or a kernel passes the simulator's limits.
absl::StatusOr<Program> MakeProgram(const Recipe& recipe, const Blocks& blocks, double comm_scale = 1);

// Those of one GPU.
Parameters ParametersOfStage(const Blocks& blocks, const Layout& layout, uint32_t stage);

}  // namespace orrery::training
