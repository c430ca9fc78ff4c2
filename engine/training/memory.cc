#include "engine/training/memory.h"

#include <algorithm>
#include <ranges>

#include "engine/training/pipeline.h"
#include "engine/training/program.h"

namespace orrery::training {
namespace {

// What the driver reserves, the CUDA context and the kernels' code.
constexpr double kRuntimeBytes = 1.5 * kGiB;
constexpr double kCommunicatorBytes = 0.5 * kGiB;
constexpr double kDeepEpBytes = 2.0 * kGiB;
// Of the allocator's blocks. The tensors of experts change their sizes from one micro-batch to the next.
constexpr double kFragmentation = 0.04;
constexpr double kExpertFragmentation = 0.07;

struct ChunkFootprint {
  double kept = 0;
  double transient = 0;  // how far its backward pass rises above that
  double largest = 0;    // that one layer keeps
};

ChunkFootprint FootprintOf(const Recipe& recipe, const Blocks& blocks, uint32_t chunk) {
  const Software& software = recipe.hardware.software;
  ChunkFootprint sum;
  for (const uint16_t kind : blocks.chunks[chunk] | std::views::reverse) {
    const Block& block = blocks.kinds[kind];
    const double transient =
        block.activations.transient * software.activation_scale + block.logits.transient * software.logit_scale;
    sum.transient = std::max(sum.transient, transient - sum.kept);
    sum.kept += block.activations.kept * software.activation_scale + block.logits.kept * software.logit_scale;
    sum.largest = std::max(sum.largest, block.activations.kept * software.activation_scale);
  }
  return sum;
}

// In a pair, the forward pass fills what the backward pass frees, a layer ahead of it.
Footprint PeakInFlight(const Layout& layout, const std::vector<ChunkFootprint>& chunks, uint32_t stage) {
  Footprint peak;
  double kept = 0;
  const ChunkFootprint* paired = nullptr;
  for (const Pass& pass : PassesOf(layout, stage)) {
    const ChunkFootprint& chunk = chunks[pass.chunk];
    if (pass.forward()) {
      kept += chunk.kept;
      paired = pass.paired ? &chunk : nullptr;
      continue;
    }
    const double early = paired != nullptr ? std::max(std::min(paired->kept, chunk.kept) - paired->largest, 0.0) : 0;
    if (kept - early + chunk.transient > peak.kept + peak.transient) peak = {kept - early, chunk.transient};
    if (pass.finishes()) kept -= chunk.kept;
    paired = nullptr;
  }
  return peak;
}

// A narrow matrix is held in a form for each of its two products.
Share WeightBytes(const Recipe& recipe, const Parameters& parameters, double wide_bytes) {
  const double narrow_bytes = 2 * FormatOf(recipe.layout.precision).bytes;
  return parameters.wide * wide_bytes +
         parameters.narrow * (recipe.framework.narrow_weights ? narrow_bytes : wide_bytes);
}

StageMemory StateOf(const Recipe& recipe, const Blocks& blocks, uint32_t stage) {
  const Layout& layout = recipe.layout;
  const Framework& framework = recipe.framework;
  const Parameters held = ParametersOfStage(blocks, layout, stage);
  double largest_weights = 0;
  double largest_trained = 0;
  std::set<std::pair<double, double>> shapes;
  std::vector<bool> seen(blocks.kinds.size());
  for (uint32_t turn = 0; turn < layout.interleave; ++turn) {
    for (const uint16_t kind : blocks.chunks[layout.ChunkOn(stage, turn)]) {
      if (seen[kind]) continue;
      seen[kind] = true;
      const Block& block = blocks.kinds[kind];
      largest_weights = std::max(largest_weights, WeightBytes(recipe, block.parameters, kValueBytes).total());
      largest_trained = std::max(largest_trained, block.parameters.trained.total());
      shapes.insert(block.gradient_shapes.begin(), block.gradient_shapes.end());
    }
  }
  // A divided state also needs the blocks in use whole: for weights, the present one and the next.
  const auto divided = [&](const Share& whole, uint32_t from_zero, double in_use, double all_in_use) {
    if (layout.zero < from_zero || whole.Sharded(layout) == whole.total()) return whole.total();
    if (recipe.sharding() < from_zero) return whole.Sharded(layout) + all_in_use;
    return std::min(whole.total(), whole.Sharded(layout) + in_use);
  };
  const Share gradients = held.trained * framework.gradient_bytes;
  const double scale = recipe.hardware.software.state_scale;
  StageMemory memory{
      .weights = scale * divided(WeightBytes(recipe, held, framework.weight_bytes), 3, 2 * largest_weights,
                                 WeightBytes(recipe, held, kValueBytes).total()),
      .gradients = scale * divided(gradients, 2, largest_trained * framework.gradient_bytes, gradients.total()),
      .optimizer = layout.offload ? 0 : scale * divided(held.trained * framework.optimizer_bytes, 1, 0, 0),
      .temporaries = recipe.hardware.software.workspace_gib * kGiB};
  for (const auto& [inputs, outputs] : shapes) memory.temporaries += inputs * outputs * kValueBytes;
  return memory;
}

}  // namespace

std::vector<StageMemory> MemoryOf(const Recipe& recipe, const Blocks& blocks) {
  std::vector<ChunkFootprint> chunks(recipe.layout.chunks());
  for (uint32_t chunk = 0; chunk < chunks.size(); ++chunk) chunks[chunk] = FootprintOf(recipe, blocks, chunk);
  // By then, every schedule but GPipe has been through a whole round of its steady state.
  Layout shortened = recipe.layout;
  if (shortened.schedule != PipelineSchedule::kGpipe)
    shortened.micro_batches = std::min(shortened.micro_batches, 4 * shortened.pp);
  std::vector<StageMemory> stages;
  for (uint32_t stage = 0; stage < shortened.pp; ++stage) {
    StageMemory& memory = stages.emplace_back(StateOf(recipe, blocks, stage));
    const Footprint peak = PeakInFlight(shortened, chunks, stage);
    memory.activations = peak.kept;
    memory.temporaries += peak.transient;
  }
  return stages;
}

double PeakOf(const std::vector<StageMemory>& stages) {
  return std::ranges::max(stages, {}, &StageMemory::total).total();
}

double UsableMemory(const Recipe& recipe) {
  const Layout& layout = recipe.layout;
  const bool has_experts = recipe.model.experts() != nullptr;
  // Each group has a communicator, and so has each direction of a pipeline.
  double communicators = layout.pp > 1 ? 2 : 0;
  for (const Role role : {Role::kTensor, Role::kContext, Role::kExpert, Role::kData, Role::kExpertTensor})
    communicators += layout.ShapeOf(role).size > 1 ? 1 : 0;
  if (has_experts && layout.ShapeOf(Role::kExpertData).size > 1) ++communicators;
  const double buffers =
      communicators * kCommunicatorBytes + (layout.dispatcher == Dispatcher::kDeepEp ? kDeepEpBytes : 0);
  return std::max(recipe.hardware.memory_bytes - kRuntimeBytes - buffers, 0.0) /
         (1 + (has_experts ? kExpertFragmentation : kFragmentation));
}

double CheckpointBytes(const Recipe& recipe, const Blocks& blocks) {
  const Layout& layout = recipe.layout;
  double trained = 0;
  for (uint32_t stage = 0; stage < layout.pp; ++stage)
    trained += ParametersOfStage(blocks, layout, stage).trained.Sharded(layout) * layout.stage_size();
  return trained * (recipe.framework.weight_bytes + recipe.framework.optimizer_bytes);
}

}  // namespace orrery::training
