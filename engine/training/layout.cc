#include "engine/training/layout.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/workload/workload.h"
#include "engine/document/scalars.h"
#include "engine/training/layout_text.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

// Of layers, embeddings included, by the micro-batches of one replica.
constexpr uint64_t kMostLayerPasses = 1 << 22;
constexpr uint64_t kLargestBatch = 1 << 26;
constexpr uint32_t kMostPredictions = 8;
constexpr uint32_t kLargestLoraRank = 1 << 16;

absl::Status Divides(std::string_view flag, int64_t parts, int64_t whole, std::string_view what) {
  if (whole % parts == 0) return absl::OkStatus();
  return BadInput(flag, " ", parts, " does not divide the ", whole, " ", what);
}

template <typename Enum>
absl::Status ReadChoice(std::string_view flag, std::string_view text, std::span<const std::string_view> names,
                        Enum& target) {
  if (text.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(target, At(flag, ParseName<Enum>(text, names)));
  return absl::OkStatus();
}

absl::Status ResolveGroups(const v1::Layout& given, Layout& layout) {
  layout.tp = std::max(given.tp(), 1U);
  layout.cp = std::max(given.cp(), 1U);
  layout.dp = std::max(given.dp(), 1U);
  layout.pp = std::max(given.pp(), 1U);
  if (std::max<double>(given.world(), 1.0 * layout.tp * layout.cp * layout.dp * layout.pp) > cluster::kLargestWorld) {
    return OverLimit("the layout has more GPUs than the limit of ", cluster::kLargestWorld);
  }
  if (given.world() == 0) return absl::OkStatus();
  if (given.dp() == 0) {
    RETURN_IF_ERROR(Divides("tp x cp x pp =", layout.world(), given.world(), "GPUs"));
    layout.dp = given.world() / layout.world();
  }
  if (layout.world() == given.world()) return absl::OkStatus();
  return BadInput("tp x cp x dp x pp makes ", Counted(layout.world(), "GPU"), ", not ", given.world());
}

absl::Status ResolveChoices(const v1::Layout& given, Layout& layout) {
  RETURN_IF_ERROR(ReadChoice("`recompute`", given.recompute(), kRecomputeNames, layout.recompute));
  RETURN_IF_ERROR(ReadChoice("`schedule`", given.schedule(), kScheduleNames, layout.schedule));
  RETURN_IF_ERROR(ReadChoice("`precision`", given.precision(), kPrecisionNames, layout.precision));
  RETURN_IF_ERROR(ReadChoice("`dispatcher`", given.dispatcher(), kDispatcherNames, layout.dispatcher));
  RETURN_IF_ERROR(ReadChoice("`cp_comm`", given.cp_comm(), kContextExchangeNames, layout.context_exchange));
  RETURN_IF_ERROR(ReadChoice("`loss`", given.loss(), kLossNames, layout.loss));
  for (const std::string_view name :
       absl::StrSplit(given.recompute_modules(), absl::ByAnyChar(", "), absl::SkipEmpty())) {
    absl::StatusOr<int> bit = ParseName<int>(name, kMegatronModuleNames);
    if (!bit.ok()) bit = ParseName<int>(name, kModuleNames);
    RETURN_IF_ERROR(At("`recompute_modules`", bit.status()));
    if (layout.recompute != Recompute::kFull) layout.recomputed |= 1 << *bit;
  }
  if (given.zero() > 3) return BadInput("`zero`: ", given.zero(), " is not 0, 1, 2 or 3");
  if (given.mtp() > kMostPredictions) return OverLimit("`mtp` may be at most ", kMostPredictions);
  if (given.lora_rank() > kLargestLoraRank) return OverLimit("`lora_rank` may be at most ", kLargestLoraRank);
  layout.zero = given.zero();
  layout.lora_rank = given.lora_rank();
  layout.offload = given.offload_optimizer();
  return absl::OkStatus();
}

// Keys and values are repeated where there are more ranks than heads of them.
absl::Status CheckHeads(const Model& model, const Layout& layout) {
  RETURN_IF_ERROR(Divides("`cp`", layout.cp, model.sequence, "tokens of a sequence"));
  const int64_t ranks = int64_t{layout.tp} * layout.cp;
  for (const Layer& layer : model.kinds) {
    if (layer.recurrence) RETURN_IF_ERROR(Divides("tp x cp =", ranks, layer.recurrence->heads, "recurrent heads"));
    if (!layer.attention) continue;
    const Attention& attention = *layer.attention;
    RETURN_IF_ERROR(Divides("`tp`", layout.tp, attention.heads, "attention heads"));
    if (layout.tp % attention.kv_heads != 0)
      RETURN_IF_ERROR(Divides("`tp`", layout.tp, attention.kv_heads, "key/value heads"));
    if (layout.context_exchange == ContextExchange::kAllToAll)
      RETURN_IF_ERROR(At("`cp_comm` a2a", Divides("tp x cp =", ranks, attention.heads, "attention heads")));
  }
  return absl::OkStatus();
}

absl::Status ResolveExperts(const v1::Layout& given, const Model& model, Layout& layout) {
  layout.ep = std::max(given.ep(), 1U);
  const Experts* experts = model.experts();
  if (experts == nullptr)
    return layout.ep > 1 ? BadInput("`ep` needs experts, and ", model.name, " has none") : absl::OkStatus();
  RETURN_IF_ERROR(Divides("`ep`", layout.ep, experts->count, "experts"));
  RETURN_IF_ERROR(Divides("`ep`", layout.ep, layout.stage_size(), "GPUs of a stage"));
  layout.etp = given.etp() > 0 ? given.etp() : std::gcd(layout.tp, layout.stage_size() / layout.ep);
  RETURN_IF_ERROR(Divides("ep x etp =", int64_t{layout.ep} * layout.etp, layout.stage_size(), "GPUs of a stage"));
  if (given.expert_imbalance() == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const double imbalance, At("`expert_imbalance`", CheckRange(given.expert_imbalance(), 1, 1e3)));
  layout.expert_imbalance = std::min<double>(imbalance, layout.ep);
  return absl::OkStatus();
}

absl::Status ResolveBatch(const v1::Layout& given, const Model& model, Layout& layout) {
  layout.micro_batch = std::max(given.micro_batch(), 1U);
  const uint64_t round = uint64_t{layout.micro_batch} * layout.dp;
  const uint32_t fewest = (layout.schedule == PipelineSchedule::kDualPipe ? 2 : 1) * layout.pp;
  if (round > kLargestBatch / fewest || given.global_batch() > kLargestBatch) {
    return OverLimit("a batch may have at most ", kLargestBatch, " sequences");
  }
  if (given.global_batch() % round != 0) {
    return BadInput("`global_batch` ", given.global_batch(), " is not a multiple of `micro_batch` ", layout.micro_batch,
                    " x `dp` ", layout.dp);
  }
  layout.micro_batches = given.global_batch() > 0 ? given.global_batch() / round : fewest;
  if (layout.micro_batches <= kMostLayerPasses / (model.layers() + 2)) return absl::OkStatus();
  return OverLimit(layout.micro_batches, " micro-batches on a replica are past the limit of ",
                   kMostLayerPasses / (model.layers() + 2), " for ", Counted(model.layers(), "layer"));
}

absl::Status ResolveChunks(const v1::Layout& given, const Model& model, Layout& layout) {
  const bool dual = layout.schedule == PipelineSchedule::kDualPipe;
  layout.interleave = given.interleave() > 0 ? given.interleave() : dual ? 2 : 1;
  // The embeddings fill a chunk each, and a few chunks may stay empty.
  const auto fillers = static_cast<uint64_t>(model.layers()) + 2;
  if (layout.pp > fillers || uint64_t{layout.pp} * (layout.interleave - 1) >= fillers) {
    return BadInput("`pp` ", layout.pp, " x `interleave` ", layout.interleave, " makes more chunks than the ",
                    Counted(model.layers(), "layer"), " and the two embeddings can fill");
  }
  if (dual && (layout.pp == 1 || layout.interleave != 2 || layout.micro_batches < 2 * layout.pp)) {
    return BadInput("`schedule` dualpipe needs `pp` above 1, two chunks on each stage, and at least 2 x pp ",
                    "micro-batches on a replica");
  }
  if (layout.interleave > 1 && layout.pp == 1) return BadInput("`interleave` needs `pp` above 1");
  if (layout.interleave > 1 && !dual)
    RETURN_IF_ERROR(At("`interleave`", Divides("`pp`", layout.pp, layout.micro_batches, "micro-batches of a replica")));
  if (given.stage_layers().empty()) return absl::OkStatus();
  for (const std::string_view item : absl::StrSplit(given.stage_layers(), absl::ByAnyChar(", "), absl::SkipEmpty())) {
    ASSIGN_OR_RETURN(const int64_t layers, At("`stage_layers`", ParseWhole(item, 0, model.layers())));
    layout.chunk_layers.push_back(static_cast<uint32_t>(layers));
  }
  const int64_t sum = std::accumulate(layout.chunk_layers.begin(), layout.chunk_layers.end(), int64_t{0});
  if (layout.chunk_layers.size() == layout.chunks() && sum == model.layers()) return absl::OkStatus();
  return BadInput("`stage_layers` gives ", Counted(sum, "layer"), " in ", Counted(layout.chunk_layers.size(), "chunk"),
                  ", and there are ", model.layers(), " in ", layout.chunks());
}

// `merged` is `given` over the framework's defaults.
void ResolveSwitches(const v1::Layout& given, const v1::Layout& merged, const Model& model, Layout& layout) {
  const bool plain = layout.schedule == PipelineSchedule::k1F1B;
  const bool dual = layout.schedule == PipelineSchedule::kDualPipe;
  // Experts that are not divided as attention is work on a slice of the tokens.
  const bool folded = model.experts() != nullptr && layout.etp != layout.tp;
  layout.sequence_parallel =
      layout.tp > 1 && (merged.has_sequence_parallel() ? merged.sequence_parallel() : folded || given.tp_overlap());
  layout.overlap = merged.has_overlap() ? merged.overlap() : layout.zero > 0;
  layout.tp_overlap = merged.tp_overlap() && layout.sequence_parallel;
  layout.pp_overlap = layout.pp > 1 && (merged.has_pp_overlap() ? merged.pp_overlap() : layout.interleave > 1);
  // A framework pairs passes by itself only where that holds no more activations than one pass has.
  const bool usual = (layout.pp == 1 || layout.interleave > 1) && layout.recompute != Recompute::kFull &&
                     (layout.recomputed & kMoeModule) == 0 && (dual || merged.ep_overlap());
  layout.ep_overlap = layout.ep > 1 && layout.micro_batches > 1 && (plain || dual) &&
                      (given.has_ep_overlap() ? given.ep_overlap() : usual);
  if (layout.ep == 1) layout.dispatcher = Dispatcher::kAllToAll;
  if (layout.cp == 1) layout.context_exchange = ContextExchange::kRing;
}

}  // namespace

GroupShape Layout::ShapeOf(Role role) const {
  switch (role) {
    case Role::kTensor:
      return {1, tp};
    case Role::kContext:
      return {tp, cp};
    case Role::kExpert:
      return {etp, ep};
    case Role::kData:
      return {tp, cp * dp};
    case Role::kExpertTensor:
      return {1, etp};
    case Role::kExpertData:
      break;
  }
  return {etp * ep, stage_size() / (etp * ep)};
}

uint32_t Layout::LayersIn(uint32_t chunk, const Model& model) const {
  if (!chunk_layers.empty()) return chunk_layers[chunk];
  const auto layers = static_cast<uint32_t>(model.layers());
  if (predictions > 0 && chunks() > 1) {
    // A further prediction is a layer and an output layer, on the last chunk.
    const uint32_t weight = 2 * predictions;
    const uint32_t last = std::max((layers + weight) / chunks(), weight) - weight;
    const uint32_t others = chunks() - 1;
    if (chunk == others) return last;
    return (layers - last) / others + ((chunk + others - 1) % others < (layers - last) % others ? 1 : 0);
  }
  const uint32_t turn = chunk + 1 == chunks() ? chunk : chunk == 0 ? chunks() - 2 : chunk - 1;
  return layers / chunks() + (turn < layers % chunks() ? 1 : 0);
}

absl::StatusOr<Layout> ResolveLayout(const v1::Layout& given, const Model& model, const Framework& framework) {
  v1::Layout merged;
  for (const auto& [field, text] : framework.defaults) RETURN_IF_ERROR(SetField(field, text, merged));
  merged.MergeFrom(given);
  Layout layout;
  RETURN_IF_ERROR(ResolveGroups(merged, layout));
  RETURN_IF_ERROR(ResolveChoices(merged, layout));
  layout.predictions = given.has_mtp() ? given.mtp() : static_cast<uint32_t>(model.prediction_layers);
  RETURN_IF_ERROR(CheckHeads(model, layout));
  RETURN_IF_ERROR(ResolveExperts(merged, model, layout));
  RETURN_IF_ERROR(ResolveBatch(merged, model, layout));
  RETURN_IF_ERROR(ResolveChunks(merged, model, layout));
  ResolveSwitches(given, merged, model, layout);
  return layout;
}

}  // namespace orrery::training
