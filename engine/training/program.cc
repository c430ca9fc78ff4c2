// Values are 16-bit. Memory-bound kernels are counted as bytes read and written, in multiples of the tensor that
// they work on.
#include "engine/training/program.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/cluster/workload/graph.h"
#include "engine/training/roofline.h"

namespace orrery::training {
namespace {

constexpr double kValueBytes = 2;

// What the CPU launches for one layer, views and collectives included.
constexpr double kForwardLaunches = 15;
constexpr double kBackwardLaunches = 30;

// For each parameter: adding a micro-batch's gradient to the sum; and unscaling, clipping, Adam and the 16-bit copy.
constexpr double kAccumulationBytes = 6;
constexpr double kOptimizerBytes = 40;

// For each logit, in 32-bit cross-entropy.
constexpr double kLossForwardBytes = 18;
constexpr double kLossBackwardBytes = 12;

// About 5 hours.
constexpr double kLongestPieceNs = 0x1p44;

struct Times {
  double forward = 0;
  double backward = 0;

  Times operator+(const Times& other) const { return {forward + other.forward, backward + other.backward}; }
};

class Builder {
 public:
  Builder(const Model& model, const Layout& layout, const Hardware& hardware, double comm_scale)
      : model_(model),
        layout_(layout),
        hardware_(hardware),
        gpu_(hardware),
        comm_scale_(comm_scale),
        shares_(model, layout),
        hidden_(static_cast<double>(model.hidden)),
        tokens_(static_cast<double>(model.sequence) / layout.cp * layout.micro_batch),
        activation_(tokens_ * hidden_ * kValueBytes),
        residual_(layout.sequence_parallel ? activation_ / layout.tp : activation_) {}

  absl::StatusOr<Program> Build() {
    Program program{.layout = layout_, .dense_layers = static_cast<uint32_t>(model_.dense_layers)};
    for (uint32_t chunk = 0; chunk < layout_.chunks(); ++chunk)
      program.layers.push_back(layout_.LayersIn(chunk, model_));
    StageProgram common{.layer = WithReplicas(Layer(), shares_.layer)};
    if (model_.dense_layers > 0) common.dense_layer = WithReplicas(DenseLayer(), shares_.dense_layer);
    if (layout_.pp > 1) AddPipeline(common);
    for (const Share& share : shares_.stages) AddUpdate(share, program.stages.emplace_back(common));
    program.stages.front().embedding = WithReplicas(Embedding(), shares_.embedding);
    program.stages.back().output = WithReplicas(Output(), shares_.output);
    if (layout_.pp > 1 && model_.tied) program.stages.front().tied = program.stages.back().tied = TiedGradients();
    if (too_large_) {
      return OverLimit("a message would pass ", FormatBytes(cluster::kLargestOpBytes), " or one operation ",
                       FormatNanos(kLongestPieceNs), "; check the sizes and rates");
    }
    return program;
  }

 private:
  double Split(int64_t width) const { return static_cast<double>(width) / layout_.tp; }

  Nanos Whole(double ns) {
    too_large_ |= !(ns < kLongestPieceNs);
    return too_large_ ? 1 : std::max<Nanos>(std::llround(ns), 1);
  }

  // Whole bytes for each of `members`.
  Bytes Size(double bytes, uint32_t members) {
    const double each = std::ceil(bytes * comm_scale_ / members);
    too_large_ |= !(each * members < cluster::kLargestOpBytes);
    return too_large_ ? members : static_cast<Bytes>(each) * members;
  }

  void Work(Sequence& out, std::string_view name, double ns, Activity activity = Activity::kCompute) {
    out.Add({name, activity, Whole(ns)});
  }

  void Exchange(Sequence& out, Role role, CollectiveKind kind, double bytes) {
    const uint32_t members = layout_.ShapeOf(role).size;
    if (members == 1 || bytes == 0) return;
    out.Add(
        {.name = NameOf(kind), .activity = static_cast<Activity>(role), .kind = kind, .size = Size(bytes, members)});
  }

  // Before and after a pair of tensor-parallel products, in either direction.
  void Enter(Sequence& out) {
    if (layout_.sequence_parallel) Exchange(out, Role::kTensor, CollectiveKind::kAllGather, activation_);
  }
  void Leave(Sequence& out) {
    Exchange(out, Role::kTensor,
             layout_.sequence_parallel ? CollectiveKind::kReduceScatter : CollectiveKind::kAllReduce, activation_);
  }

  Times Linear(double rows, double outputs, double inputs, double batch = 1) const {
    return {gpu_.Matmul(rows, outputs, inputs, batch), gpu_.MatmulBackward(rows, outputs, inputs, batch) +
                                                           gpu_.Memory(batch * outputs * inputs * kAccumulationBytes)};
  }

  // A norm before a branch, and bias, dropout and the residual sum after it.
  Times NormAndResidual() const {
    const double mask = model_.dropout ? 0.5 : 0;
    return {gpu_.Memory(residual_ * (5 + mask), 2), gpu_.Memory(residual_ * (model_.dropout ? 10.5 : 8), 4)};
  }

  Times AttentionCore() const {
    const auto keys = static_cast<double>(model_.sequence);
    const double queries = keys / layout_.cp;
    const double heads = Split(model_.heads) * layout_.micro_batch;
    const double width = static_cast<double>(model_.head_size + model_.value_size) / 2;
    const double scores = heads * queries * (model_.flash_attention ? model_.AttendedKeys() : keys);
    if (model_.flash_attention) {
      // The causal mask skips half of two products. The backward pass has five, one of them a recomputation.
      return {gpu_.FusedAttention(2 * scores * width), gpu_.FusedAttention(5 * scores * width)};
    }
    const double to_scores = gpu_.Matmul(queries, keys, width, heads);
    const double from_scores = gpu_.Matmul(queries, width, keys, heads);
    const double dropout = model_.dropout ? gpu_.Memory(5 * scores) : 0;
    return {to_scores + from_scores + gpu_.Memory(4 * scores) + dropout,
            to_scores + 3 * from_scores + gpu_.Memory(6 * scores) + dropout};
  }

  Times AttentionProjections() const {
    const double queries = tokens_ * Split(model_.query_width()) * kValueBytes;
    const double rotation =
        model_.learnt_positions > 0 ? 0 : gpu_.Memory(queries + tokens_ * Split(model_.qkv_width()) * kValueBytes, 2);
    const Times reshaping = {gpu_.Memory(2 * queries) + rotation, gpu_.Memory(6 * queries) + rotation};
    Times times = Linear(tokens_, hidden_, Split(model_.attended_width())) + reshaping + NormAndResidual();
    for (const Matrix& matrix : model_.InputProjections())
      times = times + Linear(tokens_, Split(matrix.outputs), static_cast<double>(matrix.inputs));
    return times;
  }

  // `count` feed-forward networks of that width, which divide `rows` among them.
  Times Networks(double rows, int64_t width, double count) const {
    const double values = rows * Split((model_.ffn_inputs() + 1) * width) * kValueBytes;
    return Linear(rows / count, Split(model_.ffn_inputs() * width), hidden_, count) +
           Linear(rows / count, hidden_, Split(width), count) + Times{gpu_.Memory(values), gpu_.Memory(2 * values, 2)};
  }

  // Tokens are spread evenly over the experts.
  Times FeedForward() const {
    const double routed = tokens_ * static_cast<double>(model_.active_experts);
    const double experts = static_cast<double>(model_.experts) / layout_.ep;
    Times times = Networks(routed, model_.ffn, experts) + NormAndResidual();
    if (model_.shared_ffn > 0) times = times + Networks(tokens_, model_.shared_ffn, 1);
    if (model_.experts == 1) return times;
    const double sorting = gpu_.Memory(4 * Routed(), 6);
    return times + Linear(tokens_, static_cast<double>(model_.experts), hidden_) + Times{sorting, sorting};
  }

  double Routed() const { return residual_ * static_cast<double>(model_.active_experts); }
  double KeysAndValues() const { return tokens_ * layout_.cp * Split(model_.kv_width()) * kValueBytes; }

  void LayerForward(Sequence& out, double attention_ns, double feed_forward_ns, Activity activity) {
    Enter(out);
    Exchange(out, Role::kContext, CollectiveKind::kAllGather, KeysAndValues());
    Work(out, activity == Activity::kCompute ? "attention" : "attention again", attention_ns, activity);
    Leave(out);
    Exchange(out, Role::kExpert, CollectiveKind::kAllToAll, Routed());
    Enter(out);
    Work(out, activity == Activity::kCompute ? "feed-forward" : "feed-forward again", feed_forward_ns, activity);
    Leave(out);
    Exchange(out, Role::kExpert, CollectiveKind::kAllToAll, Routed());
  }

  Block Layer() {
    const Times core = AttentionCore();
    const Times attention = core + AttentionProjections();
    const Times feed_forward = FeedForward();
    const bool full = layout_.recompute == Recompute::kFull;
    Block block;
    LayerForward(block.forward, attention.forward, feed_forward.forward, Activity::kCompute);

    // Sequence parallelism keeps only its slice of a branch's input, so it enters twice on the way back.
    Sequence& back = block.backward;
    if (full) LayerForward(back, attention.forward, feed_forward.forward, Activity::kRecompute);
    Exchange(back, Role::kExpert, CollectiveKind::kAllToAll, Routed());
    Enter(back);
    Enter(back);
    Work(back, "feed-forward backward", feed_forward.backward);
    Leave(back);
    Exchange(back, Role::kExpert, CollectiveKind::kAllToAll, Routed());
    Enter(back);
    Enter(back);
    if (!full) Exchange(back, Role::kContext, CollectiveKind::kAllGather, KeysAndValues());
    if (layout_.recompute == Recompute::kSelective && !model_.flash_attention) {
      Work(back, "attention again", core.forward, Activity::kRecompute);
    }
    Work(back, "attention backward", attention.backward);
    Exchange(back, Role::kContext, CollectiveKind::kReduceScatter, KeysAndValues());
    Leave(back);

    const double launch_ns = hardware_.software.launch_us * 1e3;
    block.forward.launch = Whole(kForwardLaunches * launch_ns);
    back.launch = Whole(((full ? kForwardLaunches : 0) + kBackwardLaunches) * launch_ns);
    return block;
  }

  Block DenseLayer() {
    const Model model = model_.WithoutExperts();
    Layout layout = layout_;
    layout.ep = 1;
    Builder dense(model, layout, hardware_, comm_scale_);
    Block block = dense.Layer();
    too_large_ |= dense.too_large_;
    return block;
  }

  Block Embedding() {
    Block block;
    Work(block.forward, "embedding", gpu_.Memory(4 * activation_, 3));
    Leave(block.forward);
    Enter(block.backward);
    const double table = shares_.embedding.dense * (kValueBytes + kAccumulationBytes);
    Work(block.backward, "embedding backward", gpu_.Memory(4 * activation_ + table, 3));
    return block;
  }

  Block Output() {
    const Times product = Linear(tokens_, Split(model_.vocab), hidden_);
    const double logits = tokens_ * Split(model_.vocab);
    Block block;
    Enter(block.forward);
    Work(block.forward, "output", product.forward + gpu_.Memory(logits * kLossForwardBytes, 5));
    Work(block.backward, "output backward", product.backward + gpu_.Memory(logits * kLossBackwardBytes, 3));
    Leave(block.backward);
    return block;
  }

  Sequence AmongReplicas(CollectiveKind kind, const Share& share) {
    Sequence out;
    Exchange(out, Role::kData, kind, share.dense * kValueBytes);
    Exchange(out, Role::kExpertData, kind, share.experts * kValueBytes);
    return out;
  }

  bool blocks_gather() const { return layout_.zero == 3 || (layout_.zero > 0 && layout_.overlap); }
  bool blocks_reduce() const { return layout_.zero >= 2 || layout_.overlap; }
  CollectiveKind reduction() const {
    return layout_.zero > 0 ? CollectiveKind::kReduceScatter : CollectiveKind::kAllReduce;
  }

  Block WithReplicas(Block block, const Share& share) {
    if (blocks_gather()) block.gather = AmongReplicas(CollectiveKind::kAllGather, share);
    if (blocks_reduce()) block.reduce = AmongReplicas(reduction(), share);
    return block;
  }

  void AddUpdate(const Share& share, StageProgram& stage) {
    if (layout_.zero > 0 && !blocks_gather()) stage.gather = AmongReplicas(CollectiveKind::kAllGather, share);
    if (!blocks_reduce()) stage.reduce = AmongReplicas(reduction(), share);
    const double updated = layout_.zero > 0 ? share.Sharded(layout_) : share.total();
    Work(stage.optimizer, "optimizer", gpu_.Memory(updated * kOptimizerBytes), Activity::kOptimizer);
    Work(stage.optimizer, "step overhead", hardware_.software.step_us * 1e3, Activity::kHost);
  }

  Piece Send(double bytes) { return {.name = "send", .activity = Activity::kPipeline, .size = Size(bytes, 1)}; }

  // Each tensor-parallel rank sends its slice, and the receivers put the slices together if they need the whole.
  void AddPipeline(StageProgram& stage) {
    stage.activations = stage.gradients = Send(activation_ / layout_.tp);
    Work(stage.before_send, "preparing to send", hardware_.software.send_us * 1e3, Activity::kHost);
    if (!layout_.sequence_parallel)
      Exchange(stage.after_receive, Role::kTensor, CollectiveKind::kAllGather, activation_);
  }

  Piece TiedGradients() {
    const double replicas = layout_.zero > 0 ? layout_.ShapeOf(Role::kData).size : 1;
    return Send(Split(model_.vocab) * hidden_ * kValueBytes / replicas);
  }

  const Model& model_;
  const Layout& layout_;
  const Hardware& hardware_;
  const Roofline gpu_;
  const double comm_scale_;
  const Shares shares_;
  const double hidden_;
  const double tokens_;      // of a micro-batch on one GPU
  const double activation_;  // their bytes between two layers
  const double residual_;    // the part of those that one tensor-parallel rank works on
  bool too_large_ = false;
};

}  // namespace

Shares::Shares(const Model& model, const Layout& layout) : stages(layout.pp) {
  const auto split = [&](int64_t parameters) { return static_cast<double>(parameters) / layout.tp; };
  embedding.dense = split(model.Embedding());
  output.dense = split(model.Norm() + (model.tied && layout.pp == 1 ? 0 : model.vocab * model.hidden));
  layer.dense = split(model.LayerWithoutExperts());
  (layout.ep > 1 ? layer.experts : layer.dense) += split(model.experts / layout.ep * model.Expert());
  auto dense_left = static_cast<uint32_t>(model.dense_layers);
  if (dense_left > 0) {
    const Model dense = model.WithoutExperts();
    dense_layer.dense = split(dense.LayerWithoutExperts() + dense.Expert());
  }
  for (uint32_t chunk = 0; chunk < layout.chunks(); ++chunk) {
    const uint32_t dense = std::min(dense_left, layout.LayersIn(chunk, model));
    const uint32_t others = layout.LayersIn(chunk, model) - dense;
    dense_left -= dense;
    Share& stage = stages[chunk % layout.pp];
    stage.dense += dense * dense_layer.dense + others * layer.dense;
    stage.experts += others * layer.experts;
  }
  stages.front().dense += embedding.dense;
  stages.back().dense += output.dense;
}

absl::StatusOr<Program> MakeProgram(const Model& model, const Layout& layout, const Hardware& hardware,
                                    double comm_scale) {
  return Builder(model, layout, hardware, comm_scale).Build();
}

}  // namespace orrery::training
