// How a model and a batch are divided among GPUs, and the other choices of a run. As in Megatron-LM,
// rank = t + tp * (c + cp * (d + dp * stage)), and experts divide the same stage as t + etp * (e + ep * replica).
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/training/framework.h"
#include "engine/training/model.h"
#include "engine/training/precision.h"

namespace orrery::v1 {
class Layout;
}

namespace orrery::training {

enum class Recompute : uint8_t { kNone, kSelective, kFull };
inline constexpr std::array<std::string_view, 3> kRecomputeNames = {"none", "selective", "full"};

// The parts of a layer that can be computed again by themselves, as bits.
using Modules = uint8_t;
inline constexpr Modules kNormModule = 1;
inline constexpr Modules kActivationModule = 2;
inline constexpr Modules kAttentionModule = 4;
inline constexpr Modules kQkvModule = 8;
inline constexpr Modules kMlpModule = 16;
inline constexpr Modules kMoeModule = 32;
inline constexpr std::array<std::string_view, 6> kModuleNames = {"norm", "act", "attention", "qkv", "mlp", "moe"};
inline constexpr std::array<std::string_view, 6> kMegatronModuleNames = {"layernorm",   "moe_act", "core_attn",
                                                                         "mla_up_proj", "mlp",     "moe"};

enum class PipelineSchedule : uint8_t { k1F1B, kGpipe, kZeroBubble, kDualPipe };
inline constexpr std::array<std::string_view, 4> kScheduleNames = {"1f1b", "gpipe", "zero-bubble", "dualpipe"};

enum class Dispatcher : uint8_t { kAllToAll, kDeepEp };
inline constexpr std::array<std::string_view, 2> kDispatcherNames = {"alltoall", "deepep"};

enum class ContextExchange : uint8_t { kRing, kAllToAll, kAllGather };
inline constexpr std::array<std::string_view, 3> kContextExchangeNames = {"p2p", "a2a", "allgather"};

// Transformer Engine's loss works on the 16-bit logits in place. The others keep a 32-bit copy.
enum class Loss : uint8_t { kInPlace, kFused, kPlain };
inline constexpr std::array<std::string_view, 3> kLossNames = {"in-place", "fused", "plain"};

// The groups that a rank is in. Each lies within one stage.
enum class Role : uint8_t { kTensor, kContext, kExpert, kData, kExpertData, kExpertTensor };
inline constexpr std::array<std::string_view, 6> kRoleNames = {"tensor", "context",     "expert",
                                                               "data",   "expert data", "expert tensor"};

// The members of a group are `stride` ranks apart.
struct GroupShape {
  uint32_t stride = 1;
  uint32_t size = 1;

  uint32_t FirstMember(uint32_t rank) const { return rank - rank / stride % size * stride; }
};

// A switch is on only where it has an effect.
struct Layout {
  uint32_t tp = 1;
  uint32_t cp = 1;
  uint32_t dp = 1;
  uint32_t pp = 1;
  uint32_t ep = 1;
  uint32_t etp = 1;
  uint32_t micro_batch = 1;
  uint32_t micro_batches = 1;  // of one replica in a step
  uint32_t interleave = 1;
  uint32_t zero = 0;
  uint32_t predictions = 0;  // of further tokens
  uint32_t lora_rank = 0;
  double expert_imbalance = 1;
  std::vector<uint32_t> chunk_layers;  // empty for as even a split as can be
  Precision precision = Precision::kBf16;
  Recompute recompute = Recompute::kNone;
  Modules recomputed = 0;
  PipelineSchedule schedule = PipelineSchedule::k1F1B;
  Dispatcher dispatcher = Dispatcher::kAllToAll;
  ContextExchange context_exchange = ContextExchange::kRing;
  Loss loss = Loss::kInPlace;
  bool sequence_parallel = false;
  bool overlap = false;  // of the replicas' exchanges
  bool tp_overlap = false;
  bool ep_overlap = false;
  bool pp_overlap = false;
  bool offload = false;

  uint32_t stage_size() const { return tp * cp * dp; }
  uint32_t world() const { return stage_size() * pp; }
  uint32_t chunks() const { return pp * interleave; }
  uint32_t global_batch() const { return micro_batch * micro_batches * dp; }

  GroupShape ShapeOf(Role role) const;

  // Chunks go round the stages, or under DualPipe there and back.
  uint32_t StageOf(uint32_t chunk) const {
    return schedule == PipelineSchedule::kDualPipe && chunk >= pp ? chunks() - 1 - chunk : chunk % pp;
  }

  // The chunk that a micro-batch meets there after `turn` others.
  uint32_t ChunkOn(uint32_t stage, uint32_t turn) const {
    return schedule == PipelineSchedule::kDualPipe && turn == 1 ? chunks() - 1 - stage : turn * pp + stage;
  }

  // By default the first and last chunks, which also hold the embeddings, get the fewest.
  uint32_t LayersIn(uint32_t chunk, const Model& model) const;
};

// Fills in the defaults, and checks that everything divides.
absl::StatusOr<Layout> ResolveLayout(const v1::Layout& given, const Model& model, const Framework& framework);

}  // namespace orrery::training
