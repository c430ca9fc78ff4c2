// The embedding, one layer or the output layer: what it runs and holds on one GPU, for one micro-batch.
#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/training/recipe.h"
#include "engine/training/sequence.h"

namespace orrery::training {

// An amount on one GPU, before ZeRO divides it. Experts have other replicas than the rest.
struct Share {
  double dense = 0;
  double experts = 0;

  bool operator==(const Share&) const = default;
  Share operator+(const Share& other) const { return {dense + other.dense, experts + other.experts}; }
  Share operator*(double factor) const { return {dense * factor, experts * factor}; }

  double total() const { return dense + experts; }

  // What the GPU keeps of a state that ZeRO divides.
  double Sharded(const Layout& layout) const {
    return dense / layout.ShapeOf(Role::kData).size + experts / layout.ShapeOf(Role::kExpertData).size;
  }
};

struct Parameters {
  Share wide;    // used in 16 bits
  Share narrow;  // used in the run's precision, if that has fewer
  Share trained;

  bool operator==(const Parameters&) const = default;
  Parameters operator+(const Parameters& other) const {
    return {wide + other.wide, narrow + other.narrow, trained + other.trained};
  }
};

struct BlockWork {
  Sequence forward;
  Sequence backward;
  // The backward pass in two parts, if the schedule needs that.
  Sequence inputs;
  Sequence weights;
};

// In bytes.
struct Footprint {
  double kept = 0;       // from the forward pass until the backward pass
  double transient = 0;  // further ones during the backward pass
};

struct Block {
  BlockWork work;
  Parameters parameters;
  Footprint activations;
  Footprint logits;
  // Of the matrices whose gradients are added up in place. Autograd is handed one stand-in for each shape, which stays.
  std::set<std::pair<double, double>> gradient_shapes;
  bool dispatches = false;  // tokens to experts on other GPUs
};

// A model as blocks, in the chunks of its pipeline.
struct Blocks {
  std::vector<Block> kinds;
  std::vector<std::vector<uint16_t>> chunks;  // of kinds, in forward order
  // Gradients of the embedding that the first and the last stage both hold, and must add up.
  double shared_embedding = 0;
};

// Fails if the GPU lacks the precision, or a message or a kernel passes the simulator's limits.
absl::StatusOr<Blocks> MakeBlocks(const Recipe& recipe, double comm_scale = 1);

}  // namespace orrery::training
