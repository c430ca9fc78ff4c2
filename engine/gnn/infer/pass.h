#pragma once

#include <functional>
#include <span>

#include "engine/gnn/infer/plan.h"
#include "engine/gnn/io/crew.h"

namespace orrery::gnn {

// Finished tiles of one partition, in the precision of the pass's output. The rows are block-aligned.
struct Batch {
  int part = 0;
  int64_t first_slot = 0;
  int64_t slots = 0;
  char* rows = nullptr;
  char* kept = nullptr;
};

struct PassResources {
  const StoredGraph& graph;
  const BlockFile& input;  // A file of rows, and after those the kept row of each slot.
  RowFormat input_format;
  char* memory;  // As many bytes as the plan's total.
  Crew& crew;
  std::span<const Array<float>> scratch;  // For each member of the crew.
  double& computing_seconds;              // Grows by the time for which the crew works.
  Moments moments;                        // Of the input, if the pass standardizes it.
};

// The size of a member's scratch.
int64_t ScratchFloats(const PassShape& shape);

// Gives `store` every slot's output in order. It runs on another thread, while the next batch is computed.
absl::Status RunPass(const PassShape& shape, const Plan& plan, const PassResources& resources,
                     const std::function<absl::Status(const Batch&)>& store);

}  // namespace orrery::gnn
