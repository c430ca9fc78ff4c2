#include "engine/training/tape.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/status.h"
#include "engine/cluster/workload/graph.h"

namespace orrery::training {
namespace {

// About 5 hours.
constexpr double kLongestPieceNs = 0x1p44;

// In multiples of an operator's launch: a backward operator's, a cast's, an adapter's plain products', and that of one
// expert's product, which a loop in C++ starts.
constexpr double kBackwardLaunches = 2;
constexpr double kCastLaunches = 0.5;
constexpr double kAdapterLaunches = 0.5;
constexpr double kExpertLaunches = 0.1;

CollectiveKind Opposite(CollectiveKind kind) {
  if (kind == CollectiveKind::kAllGather) return CollectiveKind::kReduceScatter;
  return kind == CollectiveKind::kReduceScatter ? CollectiveKind::kAllGather : kind;
}

Piece Part(Piece piece, double share) {
  piece.duration = std::llround(static_cast<double>(piece.duration) * share);
  return piece;
}

double KernelNs(const Sequence& sequence) {
  double sum = 0;
  for (const Piece& piece : sequence.pieces) sum += static_cast<double>(piece.duration);
  return sum;
}

// An exchange among one rank and a kernel of no time are left out.
void AddAll(const std::vector<Piece>& pieces, Sequence& out, auto change) {
  for (Piece piece : pieces) {
    if (!piece.joins && !piece.is_collective()) change(piece);
    if (piece.joins || piece.size > 0 || piece.duration > 0) out.Add(piece);
  }
}

}  // namespace

Nanos PieceMaker::Whole(double ns) {
  too_large_ |= !(ns < kLongestPieceNs);
  return too_large_ ? 1 : std::llround(ns);
}

Bytes PieceMaker::Size(double bytes, uint32_t members) {
  const double each = std::ceil(bytes * comm_scale_ / members);
  too_large_ |= !(each * members < cluster::kLargestOpBytes);
  return too_large_ ? members : static_cast<Bytes>(each) * members;
}

Piece PieceMaker::Work(std::string_view name, double ns, Activity activity) {
  return {.name = name, .activity = activity, .duration = Whole(ns)};
}

// NCCL takes processors in proportion to the rate that it needs, so the toll depends on the bytes and not on the path.
Piece PieceMaker::Exchange(Role role, CollectiveKind kind, double bytes, Stream stream) {
  const uint32_t members = recipe_.layout.ShapeOf(role).size;
  const Bytes size = members > 1 ? Size(bytes, members) : 0;
  const Hardware& hardware = recipe_.hardware;
  const double full_speed_ns = BusFactor(kind, members) * static_cast<double>(size) / hardware.link_rate;
  return {.name = NameOf(kind),
          .activity = static_cast<Activity>(role),
          .stream = stream,
          .kind = kind,
          .toll = Whole(full_speed_ns * hardware.software.overlap_cost),
          .size = size};
}

Piece PieceMaker::Send(double bytes) {
  return {.name = "send", .activity = Activity::kPipeline, .size = Size(bytes, 1)};
}

absl::Status PieceMaker::status() const {
  if (!too_large_) return absl::OkStatus();
  return OverLimit("a message would pass ", FormatBytes(cluster::kLargestOpBytes), " or one operation ",
                   FormatNanos(kLongestPieceNs), "; check the sizes and rates");
}

Tape::Tape(const Recipe& recipe, PieceMaker& maker)
    : recipe_(recipe),
      layout_(recipe.layout),
      maker_(maker),
      gpu_(recipe.hardware),
      tokens_(static_cast<double>(recipe.model.sequence) / layout_.cp * layout_.micro_batch) {}

Tape::Operation& Tape::Begin(Modules modules, double kept, double launches) {
  return operations_.emplace_back(Operation{.modules = modules, .branch = branch_, .kept = kept, .launches = launches});
}

Piece Tape::Backward(double ns, bool of_weights) {
  Piece piece = maker_.Work(branch_[1], ns);
  piece.of_weights = of_weights;
  return piece;
}

void Tape::Kernel(Modules modules, Times times, double kept, double launches) {
  Operation& operation = Begin(modules, kept, launches);
  operation.forward = {Forward(times.forward)};
  operation.backward = {Backward(times.backward)};
}

Times Tape::Traffic(double forward_bytes, double backward_bytes) const {
  return Times{gpu_.Memory(forward_bytes), gpu_.Memory(backward_bytes, 2)} * recipe_.framework.memory_passes;
}

void Tape::Exchange(Modules modules, Role role, CollectiveKind kind, double bytes, double backward_bytes) {
  if (layout_.ShapeOf(role).size == 1) return;
  Operation& operation = Begin(modules, 0, 1);
  operation.forward = {maker_.Exchange(role, kind, bytes)};
  operation.backward = {maker_.Exchange(role, Opposite(kind), backward_bytes)};
  block_.dispatches |= role == Role::kExpert;
}

// The ring loads each link as an all-gather does. On the way back, the gradients travel round it too.
void Tape::RingAttention(Times times, double kv_bytes, double kept) {
  const double last = 1.0 / layout_.cp;
  const auto beside = [&](CollectiveKind kind) {
    return maker_.Exchange(Role::kContext, kind, kv_bytes, Stream::kTensor);
  };
  Operation& operation = Begin(kAttentionModule, kept, 2.0 * layout_.cp);
  operation.forward = {beside(CollectiveKind::kAllGather), Forward(times.forward * (1 - last)), Join(Stream::kTensor),
                       Forward(times.forward * last)};
  operation.backward = {beside(CollectiveKind::kAllGather), Backward(times.backward * last),
                        beside(CollectiveKind::kReduceScatter), Backward(times.backward * (1 - last)),
                        Join(Stream::kTensor)};
}

Tape::Product Tape::ProductOf(const Matrix& matrix, uint32_t ranks, double rows) const {
  return {.rows = rows,
          .inputs = static_cast<double>(matrix.inputs) / (matrix.split == Split::kRows ? ranks : 1),
          .outputs = static_cast<double>(matrix.outputs) / (matrix.split == Split::kColumns ? ranks : 1)};
}

Tape::ProductTimes Tape::TimesOf(const Product& product) const {
  const auto& [rows, inputs, outputs, count, precision, adapted] = product;
  const Framework& framework = recipe_.framework;
  ProductTimes times{.forward = gpu_.Matmul(rows, outputs, inputs, count, precision),
                     .inputs = gpu_.Matmul(rows, inputs, outputs, count, precision)};
  if (layout_.lora_rank == 0) {
    const double sum_bytes = 2 * framework.gradient_bytes + (framework.fused_accumulation ? 0 : kValueBytes);
    times.weights = gpu_.Matmul(outputs, inputs, rows, count, precision) +
                    gpu_.Memory(count * outputs * inputs * sum_bytes, framework.fused_accumulation ? 0 : 1);
  } else if (adapted) {
    // Two thin products, and the sum of their result and the frozen one.
    const double rank = layout_.lora_rank;
    const double thin = gpu_.Matmul(rows, rank, inputs) + gpu_.Matmul(rows, outputs, rank);
    times.forward += thin + gpu_.Memory(3 * rows * outputs * kValueBytes);
    times.inputs += thin + gpu_.Memory(3 * rows * inputs * kValueBytes);
    times.weights = gpu_.Matmul(rank, inputs, rows) + gpu_.Matmul(outputs, rank, rows);
  }
  if (const double bytes = FormatOf(precision).cast_bytes * count * rows; bytes > 0) {
    times.cast_input = gpu_.Memory(bytes * inputs) * framework.cast_passes;
    times.cast_gradient = gpu_.Memory(bytes * outputs) * framework.cast_passes;
  }
  return times;
}

void Tape::Own(const Product& product, bool bias, double Share::* share) {
  Parameters& parameters = block_.parameters;
  const double weights = product.count * product.inputs * product.outputs;
  const double biases = bias ? product.count * product.outputs : 0;
  const double adapter = product.adapted ? layout_.lora_rank * (product.inputs + product.outputs) : 0;
  (product.precision == Precision::kBf16 ? parameters.wide : parameters.narrow).*share += weights;
  parameters.wide.*share += biases + adapter;
  parameters.trained.*share += layout_.lora_rank > 0 ? adapter : weights + biases;
}

void Tape::AddParameters(double count) {
  block_.parameters.wide.dense += count;
  if (layout_.lora_rank == 0) block_.parameters.trained.dense += count;
}

void Tape::GatherInto(std::vector<Piece>& out, double bytes, Piece product) {
  const Stream stream = layout_.tp_overlap ? Stream::kTensor : Stream::kMain;
  if (layout_.sequence_parallel)
    out.push_back(maker_.Exchange(Role::kTensor, CollectiveKind::kAllGather, bytes, stream));
  if (!layout_.tp_overlap) return out.push_back(product);
  out.insert(out.end(), {Part(product, 1 - 1.0 / layout_.tp), Join(stream), Part(product, 1.0 / layout_.tp)});
}

// Only a rank's slice of the input is kept, so the backward pass gathers it again. That hides behind one of its two
// products and the sum of the input's gradient behind the other, in any framework.
void Tape::Gathering(Operation& operation, const Product& product, const ProductTimes& times) {
  const double values = product.rows * product.inputs;
  const double operand = values * FormatOf(product.precision).bytes;
  operation.forward = {Forward(times.cast_input * own_tokens() / tokens_)};
  GatherInto(operation.forward, operand, Forward(times.forward));

  const bool slices = layout_.sequence_parallel;
  const auto beside = [&](CollectiveKind kind, double bytes) {
    return maker_.Exchange(Role::kTensor, kind, bytes, Stream::kTensor);
  };
  operation.backward = {
      beside(CollectiveKind::kAllGather, slices && layout_.lora_rank == 0 ? operand : 0),
      Backward(times.cast_gradient + times.inputs),
      Join(Stream::kTensor),
      beside(slices ? CollectiveKind::kReduceScatter : CollectiveKind::kAllReduce, values * kValueBytes),
      Backward(times.weights, /*of_weights=*/true),
      Join(Stream::kTensor)};
}

void Tape::Scattering(Operation& operation, const Product& product, const ProductTimes& times) {
  const double values = product.rows * product.outputs;
  const double first = layout_.tp_overlap ? 1.0 / layout_.tp : 1;
  operation.forward = {
      Forward(times.cast_input + times.forward * first),
      maker_.Exchange(Role::kTensor,
                      layout_.sequence_parallel ? CollectiveKind::kReduceScatter : CollectiveKind::kAllReduce,
                      values * kValueBytes, layout_.tp_overlap ? Stream::kTensor : Stream::kMain),
      Forward(times.forward * (1 - first)), Join(Stream::kTensor)};
  operation.backward = {Backward(times.cast_gradient * own_tokens() / tokens_)};
  GatherInto(operation.backward, values * FormatOf(product.precision).bytes, Backward(times.inputs));
  operation.backward.push_back(Backward(times.weights, /*of_weights=*/true));
}

void Tape::Multiply(Operation& operation, const Product& product, Split split) {
  const ProductTimes times = TimesOf(product);
  operation.launches +=
      (product.precision == Precision::kBf16 ? 0 : kCastLaunches) + (product.adapted ? kAdapterLaunches : 0);
  if (layout_.tp == 1 || split == Split::kNone) {
    operation.forward = {Forward(times.cast_input + times.forward)};
    operation.backward = {Backward(times.cast_gradient + times.inputs), Backward(times.weights, /*of_weights=*/true)};
    return;
  }
  split == Split::kColumns ? Gathering(operation, product, times) : Scattering(operation, product, times);
}

void Tape::Linear(Modules modules, const Matrix& matrix, double kept) {
  Product product = ProductOf(matrix, layout_.tp, matrix.split == Split::kNone ? own_tokens() : tokens_);
  product.precision = layout_.precision;
  product.adapted = layout_.lora_rank > 0;
  Own(product, matrix.bias, &Share::dense);
  Multiply(Begin(modules, kept, 1), product, matrix.split);
  block_.gradient_shapes.emplace(product.inputs, product.outputs);
  Footprint& activations = block_.activations;
  activations.transient =
      std::max(activations.transient, product.rows * (product.inputs + product.outputs) * kValueBytes);
}

void Tape::WideLinear(Modules modules, const Matrix& matrix, bool borrowed) {
  const Product product = ProductOf(matrix, layout_.tp, matrix.split == Split::kNone ? own_tokens() : tokens_);
  if (!borrowed) Own(product, matrix.bias, &Share::dense);
  Multiply(Begin(modules, 0, 1), product, matrix.split);
}

void Tape::ExpertLinear(Modules modules, const Matrix& matrix, double rows, double count, double kept) {
  Product product = ProductOf(matrix, layout_.etp, rows / count);
  product.count = count;
  product.precision = layout_.precision;
  // Experts that are divided like the other weights have the same replicas.
  Own(product, matrix.bias, layout_.ep == 1 && layout_.etp == layout_.tp ? &Share::dense : &Share::experts);
  Multiply(Begin(modules, kept, 1 + count * kExpertLaunches), product, Split::kNone);
  block_.gradient_shapes.emplace(product.inputs, product.outputs);
  Footprint& activations = block_.activations;
  activations.transient = std::max(activations.transient, rows * (product.inputs + product.outputs) * kValueBytes);
}

Block Tape::Finish(bool is_layer) && {
  const bool whole = is_layer && layout_.recompute == Recompute::kFull;
  const bool scores = layout_.recompute == Recompute::kSelective && !recipe_.model.flash_attention;
  const Modules modules = layout_.recomputed | (scores ? kAttentionModule : 0);
  const bool in_parts =
      layout_.schedule == PipelineSchedule::kZeroBubble || layout_.schedule == PipelineSchedule::kDualPipe;
  BlockWork& work = block_.work;
  double launches = 0;
  double launches_again = 0;
  for (const Operation& operation : operations_) {
    AddAll(operation.forward, work.forward, [](Piece&) {});
    launches += operation.launches;
    const bool again = whole || (operation.modules & modules) != 0;
    // The first operation keeps the block's input.
    (again && &operation != operations_.data() ? block_.activations.transient : block_.activations.kept) +=
        operation.kept;
    if (!again) continue;
    launches_again += operation.launches;
    AddAll(operation.forward, work.backward, [&](Piece& piece) {
      piece.name = operation.branch[2];
      piece.activity = Activity::kRecompute;
    });
  }
  if (in_parts) work.inputs = work.backward;
  for (const Operation& operation : operations_ | std::views::reverse) {
    AddAll(operation.backward, work.backward, [](Piece&) {});
    if (!in_parts) continue;
    AddAll(operation.backward, work.inputs, [&](Piece& piece) {
      if (!piece.of_weights || piece.duration == 0) return;
      work.weights.Add({.name = "weight gradients", .duration = std::exchange(piece.duration, 0)});
    });
  }
  const double launch_ns = recipe_.hardware.software.launch_us * 1e3 * recipe_.framework.launch_share;
  work.forward.launch = maker_.Whole(launches * launch_ns);
  work.backward.launch = maker_.Whole((launches_again + kBackwardLaunches * launches) * launch_ns);
  if (in_parts) {
    // The CPU runs ahead from one part into the other, so they share the launches as they share the kernels.
    const double of_weights = KernelNs(work.weights) / std::max(KernelNs(work.backward), 1.0);
    work.weights.launch = std::llround(static_cast<double>(work.backward.launch) * of_weights);
    work.inputs.launch = work.backward.launch - work.weights.launch;
  }
  if (!recipe_.framework.fused_accumulation || layout_.lora_rank > 0) block_.gradient_shapes.clear();
  return std::move(block_);
}

}  // namespace orrery::training
