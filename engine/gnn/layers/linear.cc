#include "engine/gnn/layers/linear.h"

#include <algorithm>

#include "engine/gnn/layers/onednn.h"

namespace orrery::gnn {
namespace {

using dnnl::memory;
constexpr memory::data_type kFloat = memory::data_type::f32;

// AMX multiplies this many inputs at a time. Where a row has fewer, oneDNN may read into the next one.
constexpr int kBFloat16Depth = 32;

}  // namespace

bool MultipliesIn16Bits(Precision precision) {
  // Each set of instructions has the bits of those that it extends.
  constexpr int kNeeded = static_cast<int>(dnnl::cpu_isa::avx512_core_bf16);
  return precision == Precision::kBFloat16 && (static_cast<int>(dnnl::get_effective_cpu_isa()) & kNeeded) == kNeeded;
}

struct Linear::Kernel {
  memory::data_type type;  // Of the inputs and the weights.
  std::optional<Tensor> bias;
  memory::desc bias_shape;
  memory::desc scratch_shape;
  memory weights;
  dnnl::matmul product;
};

Linear::Linear(const Tensor& weight, const std::optional<Tensor>& bias, Precision precision, Mode mode)
    : outputs_(weight.size(0)) {
  const memory::data_type type = MultipliesIn16Bits(precision) ? memory::data_type::bf16 : kFloat;
  const int inputs = type == kFloat ? weight.size(1) : static_cast<int>(RoundUp(weight.size(1), kBFloat16Depth));
  // Filling a row's padding too is faster than masking the last vector.
  const int columns = StrideOf(outputs_);
  const Tensor padded = weight.Padded(columns, inputs);
  dnnl::primitive_attr options;
  options.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Or two threads could not share the kernel.
  if (mode == Mode::kAddToOutput) {
    dnnl::post_ops add;
    add.append_sum();
    options.set_post_ops(add);
  }
  const memory::desc bias_shape = bias ? memory::desc({1, columns}, kFloat, memory::format_tag::ab) : memory::desc();
  const dnnl::matmul::primitive_desc plan(Cpu(), TileOf(inputs, type),
                                          {{inputs, columns}, type, memory::format_tag::any}, bias_shape,
                                          TileOf(columns), options);
  const memory given = Wrap({{inputs, columns}, kFloat, memory::format_tag::ba}, padded.values().data());
  const memory arranged(plan.weights_desc(), Cpu());
  Execute(dnnl::reorder(given, arranged), {{DNNL_ARG_FROM, given}, {DNNL_ARG_TO, arranged}});
  kernel_ = std::make_shared<Kernel>(type, bias ? std::optional(bias->Padded(1, columns)) : std::nullopt, bias_shape,
                                     plan.scratchpad_desc(), arranged, dnnl::matmul(plan));
}

void Linear::Apply(Rows in, Rows out) const {
  thread_local Array<char> scratch;
  const auto needed = static_cast<Bytes>(kernel_->scratch_shape.get_size());
  if (scratch.size() < needed) scratch = Array<char>(needed);
  const void* inputs = in.data;
  int depth = in.width;
  if (kernel_->type != kFloat) {
    depth = static_cast<int>(RoundUp(in.width, kBFloat16Depth));
    thread_local Array<BFloat16> narrow;
    if (const int64_t size = int64_t{kTileRows} * depth; narrow.size() < size) narrow = Array<BFloat16>(size);
    for (int64_t node = 0; node < kTileRows; ++node) {
      BFloat16* const row = narrow.data() + node * depth;
      Narrow(Precision::kBFloat16, std::span(in.row(node), StrideOf(in.width)), row);
      std::fill(row + in.width, row + depth, BFloat16{0});
    }
    inputs = narrow.data();
  }
  std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, Wrap(TileOf(depth, kernel_->type), inputs)},
                                               {DNNL_ARG_WEIGHTS, kernel_->weights},
                                               {DNNL_ARG_DST, Wrap(TileOf(StrideOf(out.width)), out.data)},
                                               {DNNL_ARG_SCRATCHPAD, Wrap(kernel_->scratch_shape, scratch.data())}};
  if (kernel_->bias) arguments.emplace(DNNL_ARG_BIAS, Wrap(kernel_->bias_shape, kernel_->bias->values().data()));
  Execute(kernel_->product, arguments);
}

}  // namespace orrery::gnn
