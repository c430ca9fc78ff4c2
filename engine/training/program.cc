#include "engine/training/program.h"

#include <algorithm>

#include "base/status.h"
#include "engine/training/tape.h"

namespace orrery::training {
namespace {

// For each parameter: unscaling, clipping, Adam and the 16-bit copy.
constexpr double kOptimizerBytes = 40;
// The same on a CPU, where one fused loop does it.
constexpr double kCpuOptimizerBytes = 30;

// Megatron-LM's parameters in a bucket: enough that a ring's steps are not bound by latency.
constexpr double kSmallestBucket = 40e6;
constexpr double kBucketPerReplica = 1e6;

class ProgramBuilder {
 public:
  ProgramBuilder(const Recipe& recipe, const Blocks& blocks, double comm_scale)
      : recipe_(recipe),
        layout_(recipe.layout),
        blocks_(blocks),
        maker_(recipe, comm_scale),
        gpu_(recipe.hardware),
        sharding_(recipe.sharding()),
        bucket_contents_(layout_.pp) {}

  absl::StatusOr<Program> Build() && {
    program_.stages.resize(layout_.pp);
    for (uint32_t chunk = 0; chunk < layout_.chunks(); ++chunk) AddChunk(chunk);
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) {
      StageProgram& own = program_.stages[stage];
      if (layout_.ep_overlap) AddPairs(own);
      if (layout_.pp > 1) AddSends(stage, own);
      AddUpdate(ParametersOfStage(blocks_, layout_, stage), own);
    }
    RETURN_IF_ERROR(maker_.status());
    return std::move(program_);
  }

 private:
  bool buckets_gather() const { return sharding_ == 3 || (sharding_ > 0 && layout_.overlap); }
  bool buckets_reduce() const { return sharding_ >= 2 || layout_.overlap; }

  void AddChunk(uint32_t chunk) {
    const uint32_t stage = layout_.StageOf(chunk);
    StageProgram& own = program_.stages[stage];
    own.blocks.resize(blocks_.kinds.size());
    const double least =
        sharding_ >= 2 ? 0 : std::max(kSmallestBucket, kBucketPerReplica * layout_.ShapeOf(Role::kData).size);
    const std::vector<uint16_t>& kinds = blocks_.chunks[chunk];
    std::vector<Slot>& slots = program_.chunks.emplace_back();
    Parameters held;
    for (size_t i = 0, first = 0; i < kinds.size(); ++i) {
      const Block& block = blocks_.kinds[kinds[i]];
      if (own.blocks[kinds[i]].forward.pieces.empty()) own.blocks[kinds[i]] = block.work;
      slots.push_back({kinds[i]});
      held = held + block.parameters;
      if (held.trained.total() < least && i + 1 < kinds.size()) continue;
      slots[std::exchange(first, i + 1)].bucket = BucketFor(std::exchange(held, {}), stage);
    }
  }

  uint16_t BucketFor(const Parameters& held, uint32_t stage) {
    std::vector<Parameters>& known = bucket_contents_[stage];
    const auto index = static_cast<uint16_t>(std::ranges::find(known, held) - known.begin());
    if (index == known.size()) {
      known.push_back(held);
      program_.stages[stage].buckets.push_back(BucketOf(held, buckets_gather(), buckets_reduce(), layout_.overlap));
    }
    return index;
  }

  // Below ZeRO 3, only what the optimizer has changed is gathered.
  Bucket BucketOf(const Parameters& held, bool gathers, bool reduces, bool overlaps) {
    const double narrow_bytes =
        recipe_.framework.narrow_weights ? FormatOf(layout_.precision).gathered_bytes : kValueBytes;
    const Share weights = layout_.lora_rank > 0 && sharding_ < 3 ? held.trained * kValueBytes
                                                                 : held.wide * kValueBytes + held.narrow * narrow_bytes;
    const auto add = [&](CollectiveKind kind, const Share& bytes, Sequence& exchanges, Sequence& toll) {
      for (const Piece& piece :
           {maker_.Exchange(Role::kData, kind, bytes.dense), maker_.Exchange(Role::kExpertData, kind, bytes.experts)}) {
        if (piece.size == 0) continue;
        exchanges.Add(piece);
        if (overlaps) toll.Add({.name = "shared processors", .duration = piece.toll, .toll = piece.toll});
      }
    };
    Bucket bucket;
    if (gathers) add(CollectiveKind::kAllGather, weights, bucket.gather, bucket.gather_toll);
    if (reduces) {
      add(sharding_ > 0 ? CollectiveKind::kReduceScatter : CollectiveKind::kAllReduce,
          held.trained * recipe_.framework.gradient_bytes, bucket.reduce, bucket.reduce_toll);
    }
    return bucket;
  }

  void AddPairs(StageProgram& own) const {
    std::vector<uint16_t> kinds;
    for (size_t kind = 0; kind < own.blocks.size(); ++kind) {
      if (blocks_.kinds[kind].dispatches && !own.blocks[kind].forward.pieces.empty())
        kinds.push_back(static_cast<uint16_t>(kind));
    }
    for (const uint16_t forward : kinds) {
      for (const uint16_t backward : kinds)
        own.pairs[{forward, backward}] = Paired(own.blocks[forward].forward, own.blocks[backward].backward);
    }
  }

  // Each tensor-parallel rank sends its slice, and the receivers put the slices together if they need the whole.
  void AddSends(uint32_t stage, StageProgram& own) {
    const Model& model = recipe_.model;
    const double bytes =
        static_cast<double>(model.sequence * model.hidden) / layout_.cp * layout_.micro_batch * kValueBytes;
    own.to_next = own.to_previous = maker_.Send(bytes / layout_.tp);
    own.before_send.Add(maker_.Work("preparing to send", recipe_.hardware.software.send_us * 1e3, Activity::kHost));
    if (!layout_.sequence_parallel && layout_.tp > 1)
      own.after_receive.Add(maker_.Exchange(Role::kTensor, CollectiveKind::kAllGather, bytes));
    if (blocks_.shared_embedding == 0 || (stage != 0 && stage + 1 != layout_.pp)) return;
    own.tied = maker_.Send(blocks_.shared_embedding * recipe_.framework.gradient_bytes /
                           (sharding_ > 0 ? layout_.ShapeOf(Role::kData).size : 1));
    own.tied.of_shard = true;
  }

  void AddUpdate(const Parameters& held, StageProgram& own) {
    const Hardware& hardware = recipe_.hardware;
    const Framework& framework = recipe_.framework;
    own.whole = BucketOf(held, sharding_ > 0 && !buckets_gather(), !buckets_reduce(), /*overlaps=*/false);
    const double updated = layout_.zero > 0 ? held.trained.Sharded(layout_) : held.trained.total();
    const double zeroed = sharding_ >= 2 ? updated * framework.gradient_bytes : 0;
    const double cast = layout_.lora_rank == 0 ? held.narrow.total() * FormatOf(layout_.precision).cast_bytes : 0;
    const double whole = cast + (sharding_ >= 2 ? 0 : held.trained.total() * framework.gradient_bytes);
    double ns = gpu_.Memory(zeroed + (layout_.offload ? 0 : updated * kOptimizerBytes), /*kernels=*/0);
    if (layout_.offload) {
      // Gradients go out, the CPU updates and weights come back, all three at once, bucket by bucket.
      ns += updated * std::max(framework.gradient_bytes / hardware.cpu_link_rate,
                               kCpuOptimizerBytes * hardware.host_gpus / hardware.cpu_memory_rate);
    }
    Piece update = maker_.Work("optimizer", ns, Activity::kOptimizer);
    update.of_shard = true;
    own.optimizer.Add(update);
    own.optimizer.Add(maker_.Work("zeroing and casting", gpu_.Memory(whole), Activity::kOptimizer));
    own.optimizer.Add(maker_.Work("step overhead", hardware.software.step_us * 1e3, Activity::kHost));
  }

  const Recipe& recipe_;
  const Layout& layout_;
  const Blocks& blocks_;
  PieceMaker maker_;
  const Roofline gpu_;
  const uint32_t sharding_;
  std::vector<std::vector<Parameters>> bucket_contents_;  // by stage
  Program program_{.layout = layout_, .regathers = sharding_ == 3, .rereduces = sharding_ >= 2};
};

}  // namespace

Parameters ParametersOfStage(const Blocks& blocks, const Layout& layout, uint32_t stage) {
  Parameters sum;
  for (uint32_t turn = 0; turn < layout.interleave; ++turn) {
    for (const uint16_t kind : blocks.chunks[layout.ChunkOn(stage, turn)]) sum = sum + blocks.kinds[kind].parameters;
  }
  return sum;
}

absl::StatusOr<Program> MakeProgram(const Recipe& recipe, const Blocks& blocks, double comm_scale) {
  return ProgramBuilder(recipe, blocks, comm_scale).Build();
}

}  // namespace orrery::training
