// Each operation on rows against its definition in double precision, also far from zero and for NaN.
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>

#include "engine/gnn/io/array.h"
#include "engine/gnn/layers/linear.h"
#include "engine/gnn/layers/step.h"
#include "gtest/gtest.h"

namespace orrery::gnn {
namespace {

using Exact = std::vector<double>;

struct Definition {
  std::string op;
  std::vector<double> numbers;
  std::function<double(double x, const Exact& row)> value;
};

double SumOver(const Exact& row, const std::function<double(double)>& term) {
  return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(), term);
}

double LogOfSoftmax(double x, const Exact& row) {
  const double most = *std::ranges::max_element(row);
  return x - most - std::log(SumOver(row, [&](double y) { return std::exp(y - most); }));
}

double Standardized(double x, const Exact& row) {
  const auto count = static_cast<double>(row.size());
  const double mean = SumOver(row, std::identity()) / count;
  return (x - mean) / std::sqrt(SumOver(row, [&](double y) { return (y - mean) * (y - mean); }) / count + 1e-5);
}

double TanhGelu(double x, const Exact&) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

std::vector<Definition> Definitions() {
  const auto norm = [](double p) {
    return [p](double, const Exact& row) {
      return std::pow(SumOver(row, [p](double y) { return std::pow(std::abs(y), p); }), 1 / p);
    };
  };
  std::vector<Definition> all = {
      {"relu", {}, [](double x, auto&) { return x < 0 ? 0 : x; }},
      {"leaky_relu", {0.2}, [](double x, auto&) { return x < 0 ? 0.2 * x : x; }},
      {"elu", {1.5}, [](double x, auto&) { return x < 0 ? 1.5 * std::expm1(x) : x; }},
      {"gelu", {}, [](double x, auto&) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }},
      {"gelu_tanh", {}, TanhGelu},
      {"silu", {}, [](double x, auto&) { return x / (1 + std::exp(-x)); }},
      {"tanh", {}, [](double x, auto&) { return std::tanh(x); }},
      {"sigmoid", {}, [](double x, auto&) { return 1 / (1 + std::exp(-x)); }},
      {"exp", {}, [](double x, auto&) { return std::exp(x); }},
      {"log", {}, [](double x, auto&) { return std::log(x); }},
      {"log1p", {}, [](double x, auto&) { return std::log1p(x); }},
      {"sin", {}, [](double x, auto&) { return std::sin(x); }},
      {"cos", {}, [](double x, auto&) { return std::cos(x); }},
      {"clamp_max", {6}, [](double x, auto&) { return x > 6 ? 6 : x; }},
      {"softplus", {2, 20}, [](double x, auto&) { return 2 * x > 20 ? x : std::log1p(std::exp(2 * x)) / 2; }},
      {"softmax", {}, [](double x, auto& row) { return std::exp(LogOfSoftmax(x, row)); }},
      {"log_softmax", {}, LogOfSoftmax},
      {"layer_norm", {1e-5}, Standardized},
      {"row_max", {}, [](double, auto& row) { return std::isnan(row[3]) ? row[3] : *std::ranges::max_element(row); }}};
  for (const double p : {1.0, 2.0, 3.0}) all.push_back({"row_norm", {p}, norm(p)});
  for (const double p : {2.0, -1.0, 0.5, -0.5, 3.0})
    all.push_back({"pow", {p}, [p](double x, auto&) { return std::pow(x, p); }});
  return all;
}

TEST(Operations, GiveWhatTheirDefinitionsDo) {
  constexpr int kWidth = 21;
  const Array<float> given(int64_t{kTileRows} * StrideOf(kWidth));
  const Array<float> result(given.size());
  const Rows in = {given.data(), kWidth};
  std::mt19937 chance(1);
  std::normal_distribution<float> normal;
  for (int node = 0; node < kTileRows; ++node) {
    std::generate_n(in.row(node), kWidth, [&] { return normal(chance) * std::pow(10.0F, node % 9 - 4); });
  }
  in.row(4)[3] = std::numeric_limits<float>::quiet_NaN();
  in.row(13)[3] = 0;

  for (const Definition& definition : Definitions()) {
    const Step step = {.op = definition.op, .numbers = definition.numbers};
    const Rows out = {result.data(), WidthOf(step, std::vector{kWidth}).value()};
    FindOperation(step.op)->apply(step, {&in, 1}, out);
    for (int node = 0; node < kTileRows; ++node) {
      const Exact row(in.row(node), in.row(node) + kWidth);
      for (int column = 0; column < out.width; ++column) {
        const auto expected = static_cast<float>(definition.value(row[column], row));
        const float found = out.row(node)[column];
        const bool agrees = std::isfinite(expected) ? std::abs(found - expected) <= 2e-6 * (1 + std::abs(expected))
                                                    : found == expected || (std::isnan(found) && std::isnan(expected));
        ASSERT_TRUE(agrees) << step.op << "(" << row[column] << ") is " << found << ", not " << expected;
      }
    }
  }
}

// Small whole numbers are exact in bfloat16 too, which a processor with such products then uses.
TEST(Operations, AProductIgnoresPaddingAndOtherRows) {
  for (const Precision precision : {Precision::kFloat32, Precision::kBFloat16}) {
    for (const int inputs : {1, 21, 48, 100}) {
      constexpr int kOutputs = 19;
      std::vector<float> weights(int64_t{kOutputs} * inputs);
      std::ranges::generate(weights, [at = 0]() mutable { return static_cast<float>(++at % 7 - 3); });
      const Array<float> given(int64_t{kTileRows} * StrideOf(inputs));
      const Array<float> result(int64_t{kTileRows} * StrideOf(kOutputs));
      std::ranges::fill(given, std::numeric_limits<float>::quiet_NaN());
      const Rows in = {given.data(), inputs};
      const Rows out = {result.data(), kOutputs};
      for (int node = 0; node < kTileRows; node += 2) {
        std::generate_n(in.row(node), inputs, [at = node]() mutable { return static_cast<float>(++at % 5); });
      }
      Linear(Tensor({kOutputs, inputs}, weights), Tensor::Filled({kOutputs}, 2), precision).Apply(in, out);
      for (int node = 0; node < kTileRows; node += 2) {
        for (int64_t output = 0; output < kOutputs; ++output) {
          const float expected =
              std::inner_product(in.row(node), in.row(node) + inputs, &weights[output * inputs], 2.0F);
          ASSERT_EQ(out.row(node)[output], expected) << inputs << " inputs";
        }
      }
    }
  }
}

TEST(Operations, AMatrixIsPaddedWithZeros) {
  const Tensor padded = Tensor({2, 2}, std::vector<float>{1, 2, 3, 4}).Padded(3, 3);
  EXPECT_TRUE(std::ranges::equal(padded.values(), std::vector<float>{1, 2, 0, 3, 4, 0, 0, 0, 0}));
}

}  // namespace
}  // namespace orrery::gnn
