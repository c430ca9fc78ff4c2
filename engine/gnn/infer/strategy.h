// Chooses how each pass of a model gets its sources, by the bytes that this makes it read and the pass before write.
#pragma once

#include <string>
#include <vector>

#include "engine/gnn/infer/plan.h"

namespace orrery::gnn {

// What the taker of a model's output needs.
struct SinkNeeds {
  Bytes memory = 0;
  Bytes last_pass_memory = 0;  // Beyond that, from its first row on.
  Bytes disk = 0;
};

// What it takes to publish a set.
SinkNeeds NeedsToPublish(int64_t nodes, int width);

// The index of a set's blocks is held in memory until the end, so a large set gets larger blocks.
Bytes PublishedBlockBytes(int64_t nodes, int width);

// A pass's file holds its rows, then the kept row of each slot, and then their Moments if the next pass wants them.
struct PlannedPass {
  int number = 0;
  PassShape shape;
  Plan plan;
  RowFormat input;
  RowFormat output;
  Bytes writer_memory = 0;
  Bytes kept_offset = 0;
  Bytes kept_end = 0;
  Bytes written_bytes = 0;
};

struct Strategy {
  std::vector<PlannedPass> passes;  // Those that run.
  int threads = 1;                  // Nothing else depends on how many there may be.
  int64_t scratch_floats = 0;       // For each of them.
};

// Refuses a budget that is too small. The model must outlive the result.
absl::StatusOr<Strategy> ChooseStrategy(const GraphShape& graph, const Model& model, const Workspace& workspace,
                                        SinkNeeds needs);

// Such as "layer 1 by 3 scans, layers 2-3 in memory; 6 GiB to read, 1 GiB to write", in at most 300 characters.
std::string DescribePasses(std::span<const PlannedPass> passes);

}  // namespace orrery::gnn
