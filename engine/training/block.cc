// What each kind of layer computes and keeps. Kernels that are bound by memory are counted as bytes read and written,
// in multiples of the tensor that they work on.
#include "engine/training/block.h"

#include <algorithm>
#include <array>

#include "base/status.h"
#include "engine/document/scalars.h"
#include "engine/training/dispatch.h"
#include "engine/training/tape.h"

namespace orrery::training {
namespace {

constexpr Branch kAttentionBranch = {"attention", "attention backward", "attention again"};
constexpr Branch kRecurrenceBranch = {"recurrence", "recurrence backward", "recurrence again"};
constexpr Branch kFeedForwardBranch = {"feed-forward", "feed-forward backward", "feed-forward again"};
constexpr Branch kEmbeddingBranch = {"embedding", "embedding backward", "embedding again"};
constexpr Branch kOutputBranch = {"output", "output backward", "output again"};

// The backward pass of fused attention has five products to the forward pass's two, one of them a recomputation.
constexpr double kAttentionBackward = 2.5;
// Recurrences run as attention within chunks of this many tokens, and pass a 32-bit state from each to the next.
constexpr double kScanChunk = 128;
// Operators that score the experts, choose among them, count their tokens and sort those.
constexpr double kRoutingLaunches = 20;

class BlockBuilder {
 public:
  BlockBuilder(const Recipe& recipe, PieceMaker& maker)
      : recipe_(recipe),
        model_(recipe.model),
        layout_(recipe.layout),
        tape_(recipe, maker),
        hidden_(static_cast<double>(model_.hidden)),
        residual_(tape_.own_tokens() * hidden_ * kValueBytes) {}

  Block Of(const Layer& layer) && {
    const bool mixes = layer.attention || layer.recurrence;
    const bool transforms = layer.feed_forward || layer.experts;
    const double norms = static_cast<double>(layer.norms) / (mixes && transforms ? 2 : 1);
    tape_.AddParameters(static_cast<double>(layer.norms * model_.Norm()));
    if (mixes) {
      Open(layer.attention ? kAttentionBranch : kRecurrenceBranch, tape_.operand_bytes());
      if (layer.attention) Attend(*layer.attention);
      if (layer.recurrence) Recur(*layer.recurrence);
      Close(norms);
    }
    if (transforms) {
      // The router reads 16 bits.
      Open(kFeedForwardBranch, layer.experts ? kValueBytes : tape_.operand_bytes());
      if (layer.feed_forward) Transform(*layer.feed_forward, layer.experts ? kMoeModule : kMlpModule);
      if (layer.experts) Route(*layer.experts);
      Close(norms);
    }
    return std::move(tape_).Finish(/*is_layer=*/true);
  }

  // Its gradient is made as a whole table, and then added to the sum.
  Block Embedding() && {
    const double table = Slice((model_.vocab + model_.learnt_positions) * model_.hidden);
    const double looked_up = tape_.tokens() * hidden_ * kValueBytes;
    const double trained = layout_.lora_rank == 0 ? table : 0;
    const double sum_bytes = 2 * (kValueBytes + recipe_.framework.gradient_bytes);
    tape_.Enter(kEmbeddingBranch);
    tape_.AddParameters(table);
    tape_.Kernel(0, {tape_.gpu().Memory(4 * looked_up, 3), tape_.gpu().Memory(4 * looked_up + trained * sum_bytes, 3)},
                 0, 3);
    if (layout_.sequence_parallel) {
      tape_.Exchange(0, Role::kTensor, CollectiveKind::kReduceScatter, looked_up, looked_up);
    } else {
      tape_.Exchange(0, Role::kTensor, CollectiveKind::kAllReduce, looked_up, 0);
    }
    Block block = std::move(tape_).Finish(/*is_layer=*/false);
    block.activations.transient = trained * kValueBytes;
    return block;
  }

  Block Output(bool owns_matrix) && {
    // Bytes for each logit, in the order of Loss: read and written in each direction, kept, and needed for a moment.
    constexpr std::array<double, 4> kLosses[] = {{10, 6, 2, 0}, {18, 8, 4, 2}, {18, 12, 4, 6}};
    const auto [forward, backward, kept, transient] = kLosses[static_cast<size_t>(layout_.loss)];
    const double logits = tape_.tokens() * Slice(model_.vocab);
    Open(kOutputBranch, kValueBytes, /*modules=*/0);
    tape_.AddParameters(static_cast<double>(model_.Norm()));
    tape_.WideLinear(0, {model_.hidden, model_.vocab, Split::kColumns}, /*borrowed=*/!owns_matrix);
    tape_.Kernel(0, {tape_.gpu().Memory(logits * forward, 5), tape_.gpu().Memory(logits * backward, 3)}, 0, 5);
    const double gathered = tape_.tokens() * hidden_ * kValueBytes;
    Block block = std::move(tape_).Finish(/*is_layer=*/false);
    block.logits = {.kept = logits * kept, .transient = logits * transient};
    block.activations.transient = (layout_.sequence_parallel ? 2 : 1) * gathered +
                                  (layout_.lora_rank == 0 ? Slice(model_.vocab) * hidden_ * kValueBytes : 0);
    return block;
  }

  // Joins the last layer's output and the embedding of the next token.
  Block Prediction(bool owns_embedding) && {
    Open(kEmbeddingBranch, 2 * tape_.operand_bytes());
    tape_.AddParameters(static_cast<double>(2 * model_.Norm()) + (owns_embedding ? Slice(model_.vocab) * hidden_ : 0));
    tape_.Kernel(0, tape_.Traffic(6 * residual_, 6 * residual_), residual_);
    tape_.Linear(0, {2 * model_.hidden, model_.hidden, Split::kColumns}, 0);
    return std::move(tape_).Finish(/*is_layer=*/false);
  }

 private:
  double Slice(int64_t width) const { return static_cast<double>(width) / layout_.tp; }
  // In a tensor of that width for each token, on this rank.
  double Values(int64_t width) const { return tape_.tokens() * Slice(width); }

  // The norm before a branch keeps its input, and the branch's first product keeps the norm's output.
  void Open(const Branch& branch, double output_bytes, Modules modules = kNormModule) {
    tape_.Enter(branch);
    tape_.Kernel(0, {}, residual_, 0);
    tape_.Kernel(modules, tape_.Traffic(2 * residual_, 5 * residual_), residual_ / kValueBytes * output_bytes);
  }

  // Bias, dropout and the residual sum, after a second norm in some families.
  void Close(double norms) {
    if (norms > 1) tape_.Kernel(0, tape_.Traffic(2 * residual_, 3 * residual_), residual_);
    const double mask = model_.dropout ? residual_ / kValueBytes : 0;
    tape_.Kernel(0, tape_.Traffic(3 * residual_ + mask, 3 * residual_ + 5 * mask), mask);
  }

  void Attend(Attention attention) {
    attention.kv_heads = std::max<int64_t>(attention.kv_heads, layout_.tp);
    tape_.AddParameters(static_cast<double>(attention.OtherParameters()));
    const std::vector<Matrix> matrices = attention.Matrices(model_.hidden);
    for (const Matrix& matrix : std::span(matrices).first(matrices.size() - 1)) {
      // A latent vector is kept before its norm and after it.
      const bool latent = matrix.split == Split::kNone;
      const double bytes = tape_.own_tokens() * static_cast<double>(matrix.outputs) * kValueBytes;
      tape_.Linear(latent ? 0 : kQkvModule, matrix, latent ? 2 * bytes : 0);
      if (latent) tape_.Kernel(0, tape_.Traffic(2 * bytes, 3 * bytes), 0, 2);
    }
    const double qkv = Values(attention.query_width() + attention.kv_width()) * kValueBytes;
    const double rotated = Values(attention.query_width() + attention.kv_heads * attention.head_size) * kValueBytes;
    const double attended = Values(attention.attended_width()) * kValueBytes;
    if (attention.qk_norm != QkNorm::kNone)
      tape_.Kernel(kQkvModule, tape_.Traffic(2 * rotated, 3 * rotated), rotated, 2);
    // Rotation, and putting the three apart and their gradients together.
    const double rotation = model_.learnt_positions > 0 ? 0 : 2 * rotated;
    tape_.Kernel(kQkvModule, tape_.Traffic(rotation + 2 * (qkv - rotated), rotation + 2 * qkv), qkv, 2);
    AttendToKeys(attention, qkv, attended);
    if (attention.output_gate) tape_.Kernel(0, tape_.Traffic(3 * attended, 5 * attended), 2 * attended);
    const double cast_copy = layout_.precision == Precision::kBf16 ? 0 : attended / kValueBytes * tape_.operand_bytes();
    tape_.Linear(0, matrices.back(), cast_copy);
  }

  void AttendToKeys(const Attention& attention, double qkv, double attended) {
    const double kv_bytes = Values(attention.kv_width()) * kValueBytes * layout_.cp;
    const double score_bytes = model_.flash_attention ? 0 : model_.dropout ? 5 : 2;
    const double scores = Values(attention.heads) * static_cast<double>(model_.sequence) * score_bytes;
    const bool ring = layout_.cp > 1 && layout_.context_exchange == ContextExchange::kRing;
    if (ring) {
      // Each further step's result is merged into the sum, and so are its gradients.
      const Times merging = tape_.Traffic(3 * attended, 3 * qkv) * (layout_.cp - 1);
      tape_.RingAttention(Scoring(attention, layout_.cp) + merging, kv_bytes, scores);
    } else if (layout_.context_exchange == ContextExchange::kAllToAll) {
      // A rank gets whole sequences of fewer heads, and at least one head of keys.
      const double repeats = std::max(1.0, layout_.cp / Slice(attention.kv_heads));
      const double sent = qkv + (repeats - 1) * kv_bytes / layout_.cp;
      Transposed(sent, attended, [&] { tape_.Kernel(kAttentionModule, Scoring(attention, 1), scores + sent - qkv); });
    } else {
      tape_.Exchange(kAttentionModule, Role::kContext, CollectiveKind::kAllGather, kv_bytes, kv_bytes);
      tape_.Kernel(kAttentionModule, Scoring(attention, 1), scores + kv_bytes - kv_bytes / layout_.cp);
    }
    tape_.Kernel(0, {}, attended, 0);
  }

  // Between two all-to-alls, from slices of the sequence to slices of the heads and back.
  void Transposed(double in_bytes, double out_bytes, auto work) {
    if (layout_.cp == 1) return work();
    tape_.Kernel(0, tape_.Traffic(4 * in_bytes, 4 * in_bytes), 0, 3);
    tape_.Exchange(0, Role::kContext, CollectiveKind::kAllToAll, in_bytes, in_bytes);
    work();
    tape_.Exchange(0, Role::kContext, CollectiveKind::kAllToAll, out_bytes, out_bytes);
    tape_.Kernel(0, tape_.Traffic(4 * out_bytes, 4 * out_bytes), out_bytes);
  }

  // In `steps` kernels, which each see a part of the keys.
  Times Scoring(const Attention& attention, double steps) const {
    const Roofline& gpu = tape_.gpu();
    const double width = static_cast<double>(attention.head_size + attention.value_size) / 2;
    if (model_.flash_attention) {
      const double ns = gpu.FusedAttention(Values(attention.heads), attention.MeanKeys(model_.sequence) / steps, width);
      return Times{ns, kAttentionBackward * ns} * steps;
    }
    const auto keys = static_cast<double>(model_.sequence);
    const double queries = keys / layout_.cp;
    const double heads = Slice(attention.heads) * layout_.micro_batch;
    const double scores = heads * queries * keys;
    const double to_scores = gpu.Matmul(queries, keys, width, heads);
    const double from_scores = gpu.Matmul(queries, width, keys, heads);
    const double dropout = model_.dropout ? gpu.Memory(5 * scores) : 0;
    return {to_scores + from_scores + gpu.Memory(4 * scores) + dropout,
            to_scores + 3 * from_scores + gpu.Memory(6 * scores) + dropout};
  }

  void Recur(const Recurrence& recurrence) {
    const std::vector<Matrix> matrices = recurrence.Matrices(model_.hidden);
    const double projected = Values(matrices[0].outputs) * kValueBytes;
    const double qkv = Values(recurrence.qkv_width()) * kValueBytes;
    const double values = Values(recurrence.value_width()) * kValueBytes;
    const double states = Values(recurrence.value_width() * recurrence.key_size) * 4 / kScanChunk;
    tape_.AddParameters(Slice(recurrence.OtherParameters()));
    tape_.Linear(kQkvModule, matrices[0], projected);
    Transposed(projected, values, [&] {
      if (recurrence.convolution > 0) tape_.Kernel(kAttentionModule, tape_.Traffic(2 * qkv, 5 * qkv));
      const double width = static_cast<double>(recurrence.key_size + recurrence.value_size) / 2;
      const double keys = kScanChunk / 2 + static_cast<double>(recurrence.key_size);
      const double ns = tape_.gpu().FusedAttention(Values(recurrence.heads), keys, width) +
                        tape_.gpu().Memory(2 * qkv + values + 4 * states, 4);
      tape_.Kernel(kAttentionModule, {ns, 3 * ns}, values, 5);
    });
    tape_.Kernel(kNormModule, tape_.Traffic(3 * values, 5 * values), values / kValueBytes * tape_.operand_bytes());
    tape_.Linear(0, matrices[1], 0);
  }

  void Activate(Modules modules, double inputs, double outputs) {
    tape_.Kernel(modules, tape_.Traffic((inputs + outputs) * kValueBytes, (2 * inputs + outputs) * kValueBytes),
                 outputs * tape_.operand_bytes());
  }

  // In a model with experts, only their activation is computed again, as in Megatron-LM.
  void Transform(const FeedForward& network, Modules modules) {
    const Matrix up = network.Up(model_.hidden);
    tape_.Linear(modules, up, Values(up.outputs) * kValueBytes);
    Activate(modules | (model_.experts() == nullptr ? kActivationModule : 0), Values(up.outputs),
             Values(network.width));
    tape_.Linear(modules, network.Down(model_.hidden), 0);
  }

  // A tensor-parallel rank routes its slice of the tokens. The busiest GPU of a group holds the others up.
  void Route(const Experts& experts) {
    const Roofline& gpu = tape_.gpu();
    const int64_t width = experts.Width(model_.hidden);
    const double slice = Values(width);
    const double routed = slice * static_cast<double>(experts.active) * layout_.expert_imbalance;
    const double sent = slice * CopiesSent(experts, recipe_) * layout_.expert_imbalance;
    const bool deep = layout_.dispatcher == Dispatcher::kDeepEp;
    const double out_bytes = deep && recipe_.framework.narrow_dispatch ? tape_.operand_bytes() : kValueBytes;
    // Without other GPUs to send to, tokens are gathered before they are copied for their experts.
    const double gathered = (layout_.ep > 1 ? routed : slice) * layout_.etp * kValueBytes;
    const double rows = routed * layout_.etp / static_cast<double>(width);
    // Plain all-to-alls need the tokens sorted by GPU before, and by expert after.
    const double sorts = layout_.ep > 1 && !deep ? 2 : 1;
    const double sorting =
        gpu.Memory((slice + (2 * sorts - 1) * routed) * kValueBytes, sorts) * recipe_.framework.expert_passes;
    const double scores = tape_.tokens() / layout_.tp * static_cast<double>(experts.count) * 4;
    const double routing = gpu.Memory(kRoutingLaunches * scores, kRoutingLaunches) * recipe_.framework.expert_passes;
    const std::vector<Matrix> projections = experts.Projections(model_.hidden);

    tape_.WideLinear(kMoeModule, experts.Router(model_.hidden));
    tape_.Kernel(kMoeModule, {routing, routing}, 3 * scores, kRoutingLaunches);
    if (!projections.empty()) tape_.Linear(kMoeModule, projections[0], 0);
    tape_.Exchange(kMoeModule, Role::kExpert, CollectiveKind::kAllToAll, sent * out_bytes, sent * kValueBytes);
    tape_.Exchange(kMoeModule, Role::kExpertTensor, CollectiveKind::kAllGather, gathered, gathered);
    tape_.Kernel(kMoeModule, {sorting, sorting}, routed * layout_.etp * tape_.operand_bytes(), sorts);

    const double count = static_cast<double>(experts.count) / layout_.ep;
    const Matrix up = experts.each.Up(width);
    const double raised = rows * static_cast<double>(up.outputs) / layout_.etp;
    tape_.ExpertLinear(kMoeModule, up, rows, count, raised * kValueBytes);
    Activate(kMoeModule | kActivationModule, raised, rows * static_cast<double>(experts.each.width) / layout_.etp);
    tape_.ExpertLinear(kMoeModule, experts.each.Down(width), rows, count, 0);

    tape_.Kernel(kMoeModule, {sorting, sorting}, 0, sorts);
    tape_.Exchange(kMoeModule, Role::kExpertTensor, CollectiveKind::kReduceScatter, gathered, gathered);
    tape_.Exchange(kMoeModule, Role::kExpert, CollectiveKind::kAllToAll, sent * kValueBytes, sent * out_bytes);
    if (!projections.empty()) tape_.Linear(kMoeModule, projections[1], slice * tape_.operand_bytes());
    if (!layout_.sequence_parallel) tape_.Exchange(0, Role::kTensor, CollectiveKind::kAllGather, residual_, residual_);
  }

  const Recipe& recipe_;
  const Model& model_;
  const Layout& layout_;
  Tape tape_;
  const double hidden_;
  const double residual_;  // the bytes that a rank has between two branches
};

}  // namespace

absl::StatusOr<Blocks> MakeBlocks(const Recipe& recipe, double comm_scale) {
  const Model& model = recipe.model;
  const Layout& layout = recipe.layout;
  if (recipe.hardware.Peak(layout.precision) == 0) {
    const std::string_view name = NameIn(kPrecisionNames, layout.precision);
    return BadInput("`precision` ", name, ": the GPUs of ", recipe.hardware.name,
                    " do not have it; a cluster file says that they do with ", name, "_tflops");
  }
  PieceMaker maker(recipe, comm_scale);
  Blocks blocks;
  const auto add = [&](Block block) {
    blocks.kinds.push_back(std::move(block));
    return static_cast<uint16_t>(blocks.kinds.size() - 1);
  };
  for (const Layer& layer : model.kinds) add(BlockBuilder(recipe, maker).Of(layer));
  auto next = model.order.begin();
  for (uint32_t chunk = 0; chunk < layout.chunks(); ++chunk) {
    const auto end = next + layout.LayersIn(chunk, model);
    blocks.chunks.emplace_back(std::exchange(next, end), end);
  }
  std::vector<uint16_t>& first = blocks.chunks.front();
  std::vector<uint16_t>& last = blocks.chunks.back();
  const bool apart = layout.StageOf(layout.chunks() - 1) != 0;
  first.insert(first.begin(), add(BlockBuilder(recipe, maker).Embedding()));
  last.push_back(add(BlockBuilder(recipe, maker).Output(/*owns_matrix=*/!model.tied || apart)));
  for (uint32_t i = 0; i < layout.predictions; ++i) {
    last.push_back(add(BlockBuilder(recipe, maker).Prediction(/*owns_embedding=*/i == 0 && apart && !model.tied)));
    last.push_back(model.order.back());
    last.push_back(add(BlockBuilder(recipe, maker).Output(/*owns_matrix=*/false)));
  }
  if (apart && (model.tied || layout.predictions > 0) && layout.lora_rank == 0)
    blocks.shared_embedding = static_cast<double>(model.vocab * model.hidden) / layout.tp;
  RETURN_IF_ERROR(maker.status());
  return blocks;
}

}  // namespace orrery::training
