// The work of a message-passing step on edges, cut at the points where rows go to disk.
//
// Prepare() turns a source's row into its message, once for each node, before that is stored. Clear() starts each
// target's state. Gather() folds in the edges, in any order and any number of calls, and GatherLoops() the self-loops.
// Finish() turns the state into the output.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/gnn/layers/aggregate.h"

namespace orrery::gnn {

enum class SelfLoops : uint8_t {
  kAsGiven,
  kAdd,       // One more.
  kReplace,   // One in place of the graph's own.
  kComplete,  // The last of the graph's own, or else one.
};

struct EdgeOptions {
  Reduction reduction = Reduction::kSum;
  SelfLoops self_loops = SelfLoops::kAsGiven;
  bool weighted = false;
  std::optional<float> loop_weight = 1;  // Of one that is added. Without it, the mean weight of the other edges.
  bool normalize = false;                // By the square roots of both ends' weighted degrees.
};

// The incoming edges of a tile's nodes. The weights are there only if a layer is to use them.
struct Tile {
  const Degree* degrees = nullptr;
  const float* weights = nullptr;  // Of all its edges but the self-loops, node by node.
  const LoopWeights* loop_weights = nullptr;
};

// A stored graph keeps the sum, the least and the greatest of a node's self-loops' weights. Whether these tell each.
constexpr bool TellsEachWeight(Degree degree, LoopWeights loops) {
  return degree.loops <= 3 || loops.least == loops.greatest;
}

// Thread-safe.
class Layer {
 public:
  Layer(const EdgeOptions& edges, int state_width) : edges_(edges), state_width_(state_width) {}
  virtual ~Layer() = default;

  const EdgeOptions& edges() const { return edges_; }
  int state_width() const { return state_width_; }

  // Otherwise a source's row is its message, and Prepare() is not called.
  bool prepares() const { return edges_.normalize; }

  // Whether the result depends on more of the self-loops' weights than their sum and their extremes.
  virtual bool needs_each_loop_weight() const { return false; }

  // `rows` and `messages` may be the same.
  void Prepare(const Tile& tile, Rows rows, Rows messages) const;

  // Makes the state of nodes without edges.
  virtual void Clear(Rows state) const = 0;

  // `targets` are the step's second input, and `messages` the tile's own.
  virtual void Gather(const Neighbours& neighbours, Rows targets, Rows state) const = 0;
  void GatherLoops(const Tile& tile, Rows messages, Rows targets, Rows state) const;

  // `state` and `output` may be the same, if they are as wide.
  virtual void Finish(const Tile& tile, Rows messages, Rows state, Rows output) const = 0;

 protected:
  // What turns each node's total into its result: 0 without edges, and less than 1 for a mean or a normalized sum.
  RowFactors FinalFactors(const Tile& tile) const;

 private:
  EdgeOptions edges_;
  int state_width_;
};

}  // namespace orrery::gnn
