// A program, compiled into passes over the graph. It knows nothing of files, or of how a pass gets its sources' rows.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/gnn/model/program.h"

namespace orrery::gnn {

// What a pass works on for one tile. Kept rows are several values' tiles, one after another, in the space of one.
struct Frame {
  Tile tile;
  Rows own;   // What the pass before stored as these nodes' messages, or the features.
  Rows kept;  // What it stored for these nodes alone.
  Rows output;
  Rows output_kept;
  float* scratch = nullptr;
  Moments moments;  // Of all that the pass before stored as messages, if the pass standardizes them.
};

// Where a value's tile is.
struct Place {
  enum class Area : uint8_t { kOwn, kKept, kOutput, kOutputKept, kScratch };

  Rows In(const Frame& frame) const;

  Area area = Area::kOwn;
  int offset = 0;  // The strides of the tiles before it.
  int width = 0;
};

struct Instruction {
  using Kernel = std::function<void(const Frame&, std::span<const Rows> in, Rows out)>;

  Kernel kernel;
  std::vector<Place> inputs;
  Place output;
};

// Finishes one barrier, and does all work on rows up to the next while a tile is in the cache. Thread-safe.
struct Pass {
  // With a layer, a tile's state goes through its Clear() and any number of Gather() before Finish().
  void Gather(Neighbours neighbours, Rows targets, Rows state) const;
  void Finish(const Frame& frame, Rows state) const;

  // Its output is its input, so it need not run.
  bool is_idle = false;

  std::shared_ptr<const Layer> layer;  // Null in the first pass, and in one that standardizes.
  bool standardizes = false;
  bool reads_weights = false;  // Of the edges.

  int source_width = 0;
  int kept_width = 0;
  int state_width = 0;
  int output_width = 0;
  int output_kept_width = 0;
  int scratch_width = 0;

  Place targets;  // Among the own or the kept rows. Without a width if the layer has none.
  Place state;    // For a tile that is done in one go.
  Place result;
  std::vector<Place> outputs;
  std::vector<Instruction> instructions;
};

struct Model {
  int width() const { return passes.back().output_width; }
  bool reads_weights() const;

  std::vector<Pass> passes;
  Precision precision = Precision::kFloat32;  // Of what a pass that is not idle stores for the next.
  int widest = 0;                             // Of the rows that it computes.
  Bytes memory = 0;                           // The most that its weights take.
};

Model Compile(Program program, Precision precision = Precision::kFloat32);

}  // namespace orrery::gnn
