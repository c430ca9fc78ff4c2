// The table of operations. Those on rows go through libtorch.
#include "engine/gnn/layers/step.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/add.h>
#include <ATen/ops/div.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/sub.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/layers/layers.h"

namespace orrery::gnn {
namespace {

using InputWidths = std::span<const int>;
using InputRows = std::span<const Rows>;
using Settings = std::span<const double>;

// Shares a tile's memory with libtorch, and skips its bookkeeping for gradients.
class View {
 public:
  explicit View(Rows rows) : tensor_(at::from_blob(rows.data, {kTileRows, rows.width}, {StrideOf(rows.width), 1})) {
    StayOnThisThread();
  }

  at::Tensor& operator*() { return tensor_; }
  at::Tensor* operator->() { return &tensor_; }

 private:
  c10::InferenceMode mode_;
  at::Tensor tensor_;
};

bool HoldsOrLacks(const std::optional<Tensor>& tensor, int values) {
  return !tensor || std::ssize(tensor->values()) == values;
}

const float* DataOf(const std::optional<Tensor>& tensor) { return tensor ? tensor->values().data() : nullptr; }

int Unweighted(const Step& step, int width) { return step.weight || step.bias ? 0 : width; }
int SameWidth(const Step& step, InputWidths in) { return Unweighted(step, in[0]); }

// `Function` changes a tensor in place.
template <typename Function>
constexpr Operation InPlace(std::string_view name, int numbers, Function) {
  const auto apply = [](const Step& step, InputRows in, Rows out) {
    CopyRows(in[0], out);
    Function()(*View(out), step.numbers);
  };
  return {.name = name, .numbers = numbers, .width = SameWidth, .apply = apply, .in_place = true};
}

// `Function` returns a new tensor, as wide as its argument or else of one column.
enum class Gives : uint8_t { kRow, kOneValue };
template <Gives kGives, typename Function>
constexpr Operation OfRow(std::string_view name, int numbers, Function) {
  const auto width = [](const Step& step, InputWidths in) {
    return Unweighted(step, kGives == Gives::kRow ? in[0] : 1);
  };
  const auto apply = [](const Step& step, InputRows in, Rows out) {
    View from(in[0]);
    View(out)->copy_(Function()(*from, step.numbers));
  };
  return {.name = name, .numbers = numbers, .width = width, .apply = apply, .in_place = true};
}

// An input of one column counts for every column.
template <typename Function>
constexpr Operation OfTwo(std::string_view name, Function) {
  const auto width = [](const Step& step, InputWidths in) {
    return in[0] == in[1] || in[0] == 1 || in[1] == 1 ? Unweighted(step, std::max(in[0], in[1])) : 0;
  };
  const auto apply = [](const Step&, InputRows in, Rows out) {
    View a(in[0]);
    View b(in[1]);
    Function()(*View(out), *a, *b);
  };
  return {.name = name, .inputs = 2, .width = width, .apply = apply, .in_place = true};
}

int LinearWidth(const Step& step, InputWidths in) {
  if (!step.weight || step.weight->dimensions() != 2 || step.weight->size(1) != in[0]) return 0;
  return HoldsOrLacks(step.bias, step.weight->size(0)) ? step.weight->size(0) : 0;
}

int AffineWidth(const Step& step, InputWidths in) {
  return HoldsOrLacks(step.weight, in[0]) && HoldsOrLacks(step.bias, in[0]) ? in[0] : 0;
}

void Affine(const Step& step, InputRows in, Rows out) {
  ScaleColumns(in[0], DataOf(step.weight), DataOf(step.bias), out);
}

int ConcatWidth(const Step& step, InputWidths in) {
  return Unweighted(step,
                    static_cast<int>(std::min(kWidestRow + 1, std::accumulate(in.begin(), in.end(), int64_t{0}))));
}

void Concat(const Step&, InputRows in, Rows out) {
  for (int node = 0; node < kTileRows; ++node) {
    float* end = out.row(node);
    for (const Rows& part : in) end = std::copy_n(part.row(node), part.width, end);
  }
}

int ColumnsWidth(const Step& step, InputWidths in) {
  const double start = step.numbers[0];
  const double stop = step.numbers[1];
  return 0 <= start && start < stop && stop <= in[0] ? Unweighted(step, static_cast<int>(stop - start)) : 0;
}

void Columns(const Step& step, InputRows in, Rows out) {
  const auto start = static_cast<int>(step.numbers[0]);
  for (int node = 0; node < kTileRows; ++node) std::copy_n(in[0].row(node) + start, out.width, out.row(node));
}

int MeanHeadsWidth(const Step& step, InputWidths in) {
  const double heads = step.numbers[0];
  const bool divides = heads >= 1 && heads <= in[0] && in[0] % static_cast<int>(heads) == 0;
  return divides ? Unweighted(step, in[0] / static_cast<int>(heads)) : 0;
}

void MeanHeads(const Step&, InputRows in, Rows out) {
  View mean(out);
  View all(in[0]);
  const int heads = in[0].width / out.width;
  mean->copy_(all->narrow(1, 0, out.width));
  for (int head = 1; head < heads; ++head) mean->add_(all->narrow(1, head * out.width, out.width));
  mean->div_(heads);
}

using T = at::Tensor&;
constexpr Gives kRow = Gives::kRow;
constexpr Gives kOneValue = Gives::kOneValue;

// The layers are constants, so they have their values before this does.
const std::array kOperations = {
    kAggregate,
    kGatAttention,
    kGatV2Attention,
    kTransformerAttention,
    Operation{.name = "standardize", .numbers = 1, .width = SameWidth},
    Operation{.name = "linear", .width = LinearWidth},
    Operation{.name = "affine", .width = AffineWidth, .apply = Affine, .in_place = true},
    Operation{.name = "concat", .inputs = Operation::kAnyNumber, .width = ConcatWidth, .apply = Concat},
    Operation{.name = "columns", .numbers = 2, .width = ColumnsWidth, .apply = Columns},
    Operation{.name = "mean_heads", .numbers = 1, .width = MeanHeadsWidth, .apply = MeanHeads},
    OfTwo("add", [](T out, T a, T b) { at::add_out(out, a, b); }),
    OfTwo("sub", [](T out, T a, T b) { at::sub_out(out, a, b); }),
    OfTwo("mul", [](T out, T a, T b) { at::mul_out(out, a, b); }),
    OfTwo("div", [](T out, T a, T b) { at::div_out(out, a, b); }),
    OfTwo("maximum", [](T out, T a, T b) { at::maximum_out(out, a, b); }),
    OfTwo("minimum", [](T out, T a, T b) { at::minimum_out(out, a, b); }),
    InPlace("relu", 0, [](T x, Settings) { x.relu_(); }),
    InPlace("leaky_relu", 1, [](T x, Settings slope) { at::leaky_relu_(x, slope[0]); }),
    InPlace("elu", 1, [](T x, Settings alpha) { at::elu_(x, alpha[0]); }),
    InPlace("gelu", 0, [](T x, Settings) { at::gelu_(x); }),
    InPlace("gelu_tanh", 0, [](T x, Settings) { at::gelu_(x, "tanh"); }),
    InPlace("silu", 0, [](T x, Settings) { at::silu_(x); }),
    InPlace("tanh", 0, [](T x, Settings) { x.tanh_(); }),
    InPlace("sigmoid", 0, [](T x, Settings) { x.sigmoid_(); }),
    InPlace("abs", 0, [](T x, Settings) { x.abs_(); }),
    InPlace("exp", 0, [](T x, Settings) { x.exp_(); }),
    InPlace("log", 0, [](T x, Settings) { x.log_(); }),
    InPlace("log1p", 0, [](T x, Settings) { x.log1p_(); }),
    InPlace("sin", 0, [](T x, Settings) { x.sin_(); }),
    InPlace("cos", 0, [](T x, Settings) { x.cos_(); }),
    InPlace("pow", 1, [](T x, Settings exponent) { x.pow_(exponent[0]); }),
    InPlace("clamp_min", 1, [](T x, Settings bound) { x.clamp_min_(bound[0]); }),
    InPlace("clamp_max", 1, [](T x, Settings bound) { x.clamp_max_(bound[0]); }),
    OfRow<kRow>("softplus", 2, [](T x, Settings given) { return at::softplus(x, given[0], given[1]); }),
    OfRow<kRow>("softmax", 0, [](T x, Settings) { return at::_softmax(x, 1, false); }),
    OfRow<kRow>("log_softmax", 0, [](T x, Settings) { return at::_log_softmax(x, 1, false); }),
    OfRow<kRow>("layer_norm", 1, [](T x, Settings eps) { return at::layer_norm(x, {x.size(1)}, {}, {}, eps[0]); }),
    OfRow<kOneValue>("row_sum", 0, [](T x, Settings) { return x.sum(1, true); }),
    OfRow<kOneValue>("row_max", 0, [](T x, Settings) { return x.amax(1, true); }),
    OfRow<kOneValue>("row_min", 0, [](T x, Settings) { return x.amin(1, true); }),
    OfRow<kOneValue>("row_norm", 1, [](T x, Settings p) { return x.norm(p[0], 1, true); }),
};

}  // namespace

const Operation* FindOperation(std::string_view name) {
  const auto* const found = std::ranges::find(kOperations, name, &Operation::name);
  return found != kOperations.end() ? found : nullptr;
}

absl::StatusOr<int> WidthOf(const Step& step, std::span<const int> input_widths) {
  const Operation* operation = FindOperation(step.op);
  if (operation == nullptr) return BadInput("there is no operation ", Quoted(step.op), " in this release of Orrery");
  const auto is_float = [](double number) { return std::abs(number) <= std::numeric_limits<float>::max(); };
  const bool passes_messages = operation->layer != nullptr;
  const bool is_whole = !input_widths.empty() &&
                        (operation->inputs == Operation::kAnyNumber || operation->inputs == std::ssize(input_widths)) &&
                        operation->numbers == std::ssize(step.numbers) && std::ranges::all_of(step.numbers, is_float) &&
                        step.edges.has_value() == passes_messages && (passes_messages || !step.edge_term);
  const int width = is_whole ? operation->width(step, input_widths) : 0;
  if (width <= 0) {
    return BadInput("the settings or weights of ", Quoted(step.op), " do not fit inputs of [",
                    absl::StrJoin(input_widths, ", "), "] values");
  }
  if (width > kWidestRow) return OverLimit("a layer may be at most ", kWidestRow, " wide");
  return width;
}

}  // namespace orrery::gnn
