// The table of operations. Those on rows give what torch's functions of their names do, for NaN too.
#include "engine/gnn/layers/step.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/layers/layers.h"
#include "engine/gnn/layers/onednn.h"

namespace orrery::gnn {
namespace {

using InputWidths = std::span<const int>;
using InputRows = std::span<const Rows>;
using Settings = std::span<const double>;

using Values = Eigen::Map<Eigen::ArrayXf>;

Values RowOf(Rows rows, int node) { return {rows.row(node), rows.width}; }

bool HoldsOrLacks(const std::optional<Tensor>& tensor, int values) {
  return !tensor || std::ssize(tensor->values()) == values;
}

const float* DataOf(const std::optional<Tensor>& tensor) { return tensor ? tensor->values().data() : nullptr; }

int Unweighted(const Step& step, int width) { return step.weight || step.bias ? 0 : width; }
int SameWidth(const Step& step, InputWidths in) { return Unweighted(step, in[0]); }

// `Function` changes a row in place.
template <typename Function>
constexpr Operation InPlace(std::string_view name, int numbers, Function) {
  const auto apply = [](const Step& step, InputRows in, Rows out) {
    CopyRows(in[0], out);
    for (int node = 0; node < kTileRows; ++node) Function()(RowOf(out, node), step.numbers);
  };
  return {.name = name, .numbers = numbers, .width = SameWidth, .apply = apply, .in_place = true};
}

// `Function` takes a value and the step's number, if it has one.
template <typename Function>
constexpr Operation OfEach(std::string_view name, int numbers, Function) {
  return InPlace(name, numbers, [](Values row, Settings given) {
    const float number = given.empty() ? 0 : static_cast<float>(given[0]);
    for (float& value : std::span(row.data(), row.size())) value = Function()(value, number);
  });
}

// For the costly activations, whose kernels oneDNN makes for the processor's widest vectors.
template <dnnl::algorithm kFunction>
constexpr Operation OfEach(std::string_view name) {
  const auto apply = [](const Step&, InputRows in, Rows out) {
    const int stride = StrideOf(out.width);
    thread_local std::map<int, dnnl::eltwise_forward> kernels;
    const dnnl::memory::desc tile = TileOf(stride);
    if (!kernels.contains(stride)) {
      kernels.emplace(stride, dnnl::eltwise_forward::primitive_desc(Cpu(), dnnl::prop_kind::forward_inference,
                                                                    kFunction, tile, tile, /*alpha=*/1));
    }
    Execute(kernels[stride], {{DNNL_ARG_SRC, Wrap(tile, in[0].data)}, {DNNL_ARG_DST, Wrap(tile, out.data)}});
  };
  return {.name = name, .width = SameWidth, .apply = apply, .in_place = true};
}

// `Function` gives one value for a row.
template <typename Function>
constexpr Operation OfRow(std::string_view name, int numbers, Function) {
  const auto width = [](const Step& step, InputWidths) { return Unweighted(step, 1); };
  const auto apply = [](const Step& step, InputRows in, Rows out) {
    for (int node = 0; node < kTileRows; ++node) *out.row(node) = Function()(RowOf(in[0], node), step.numbers);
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
    for (int node = 0; node < kTileRows; ++node) {
      const float* a = in[0].row(node);
      const float* b = in[1].row(node);
      float* result = out.row(node);
      if (in[0].width < out.width) {
        std::transform(b, b + out.width, result, [first = *a](float second) { return Function()(first, second); });
      } else if (in[1].width < out.width) {
        std::transform(a, a + out.width, result, [second = *b](float first) { return Function()(first, second); });
      } else {
        std::transform(a, a + out.width, b, result, Function());
      }
    }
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
  const int heads = in[0].width / out.width;
  for (int node = 0; node < kTileRows; ++node) {
    const Values all = RowOf(in[0], node);
    Values mean = RowOf(out, node);
    mean = all.head(out.width);
    for (int64_t head = 1; head < heads; ++head) mean += all.segment(head * out.width, out.width);
    mean /= static_cast<float>(heads);
  }
}

float Greatest(const Values& x) { return x.maxCoeff<Eigen::PropagateNaN>(); }
float Least(const Values& x) { return x.minCoeff<Eigen::PropagateNaN>(); }

// exp(x) - 1 is 2t / (1 - t) with t = tanh(x / 2), which keeps its digits near 0 and is quicker than Eigen's expm1().
constexpr auto kElu = [](Values x, Settings alpha) {
  thread_local Eigen::ArrayXf negative;
  negative = (x.min(0.0F) * 0.5F).tanh();
  x = x.max<Eigen::PropagateNaN>(0.0F) + static_cast<float>(2 * alpha[0]) * negative / (1 - negative);
};

constexpr auto kSoftplus = [](Values x, Settings given) {
  const auto beta = static_cast<float>(given[0]);
  thread_local Eigen::ArrayXf smooth;
  smooth = (x * beta).exp().log1p() / beta;
  x = (x * beta > static_cast<float>(given[1])).select(x, smooth);
};

constexpr auto kSoftmax = [](Values x, Settings) {
  x = (x - Greatest(x)).exp();
  x /= x.sum();
};

constexpr auto kLogSoftmax = [](Values x, Settings) {
  x -= Greatest(x);
  x -= std::log(x.exp().sum());
};

constexpr auto kLayerNorm = [](Values x, Settings eps) {
  x -= x.mean();
  x *= 1 / std::sqrt(x.square().mean() + static_cast<float>(eps[0]));
};

constexpr auto kPower = [](Values x, Settings exponent) {
  if (exponent[0] == 2) {
    x = x.square();
  } else if (exponent[0] == -1) {
    x = x.inverse();
  } else if (exponent[0] == 0.5) {
    x = x.sqrt();
  } else {
    for (float& value : x) value = std::pow(value, static_cast<float>(exponent[0]));
  }
};

constexpr auto kNorm = [](const Values& x, Settings p) {
  if (p[0] == 0) return static_cast<float>((x != 0).count());
  if (p[0] == 1) return x.abs().sum();
  if (p[0] == 2) return std::sqrt(x.square().sum());
  double sum = 0;
  for (const float value : x) sum += std::pow(std::abs(value), p[0]);
  return static_cast<float>(std::pow(sum, 1 / p[0]));
};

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
    OfTwo("add", std::plus<float>()),
    OfTwo("sub", std::minus<float>()),
    OfTwo("mul", std::multiplies<float>()),
    OfTwo("div", std::divides<float>()),
    OfTwo("maximum", [](float a, float b) { return a < b || std::isnan(b) ? b : a; }),
    OfTwo("minimum", [](float a, float b) { return a > b || std::isnan(b) ? b : a; }),
    OfEach("relu", 0, [](float x, float) { return x < 0 ? 0 : x; }),
    OfEach("leaky_relu", 1, [](float x, float slope) { return x < 0 ? x * slope : x; }),
    OfEach("abs", 0, [](float x, float) { return std::abs(x); }),
    OfEach("clamp_min", 1, [](float x, float bound) { return x < bound ? bound : x; }),
    OfEach("clamp_max", 1, [](float x, float bound) { return x > bound ? bound : x; }),
    OfEach<dnnl::algorithm::eltwise_gelu_erf>("gelu"),
    OfEach<dnnl::algorithm::eltwise_gelu_tanh>("gelu_tanh"),
    OfEach<dnnl::algorithm::eltwise_swish>("silu"),
    InPlace("elu", 1, kElu),
    InPlace("tanh", 0, [](Values x, Settings) { x = x.tanh(); }),
    InPlace("sigmoid", 0, [](Values x, Settings) { x = x.logistic(); }),
    InPlace("exp", 0, [](Values x, Settings) { x = x.exp(); }),
    InPlace("log", 0, [](Values x, Settings) { x = x.log(); }),
    InPlace("log1p", 0, [](Values x, Settings) { x = x.log1p(); }),
    InPlace("sin", 0, [](Values x, Settings) { x = x.sin(); }),
    InPlace("cos", 0, [](Values x, Settings) { x = x.cos(); }),
    InPlace("pow", 1, kPower),
    InPlace("softplus", 2, kSoftplus),
    InPlace("softmax", 0, kSoftmax),
    InPlace("log_softmax", 0, kLogSoftmax),
    InPlace("layer_norm", 1, kLayerNorm),
    OfRow("row_sum", 0, [](const Values& x, Settings) { return x.sum(); }),
    OfRow("row_max", 0, [](const Values& x, Settings) { return Greatest(x); }),
    OfRow("row_min", 0, [](const Values& x, Settings) { return Least(x); }),
    OfRow("row_norm", 1, kNorm),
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
