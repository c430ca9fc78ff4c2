#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/core/random.h"
#include "engine/gnn/model/probe.h"
#include "tests/support/matchers.h"

namespace orrery::gnn {
namespace {

using testing::ElementsAre;

// A random program, and each of its values by plain loops.
class RandomProgram {
 public:
  static constexpr int kNodes = 12;
  using Matrix = std::vector<std::vector<float>>;

  explicit RandomProgram(int seed) : random_(seed), program_(AnyWidth()) {
    for (int i = 0; i < 30; ++i) edges_.push_back({Node(), Node(), static_cast<float>(0.5 + random_.Uniform())});
    values_.push_back(Make(program_.width(0), [&](int, int) { return Number(); }));
    for (int64_t steps = random_.Below(25); steps > 0; --steps) AddStep();
  }

  double Error() const {
    const Probe probe = {edges_, Flat(values_[0]), Flat(values_.back())};
    return ProbeError(Compile(program_), probe);
  }

 private:
  uint32_t Node() { return random_.Below(kNodes); }
  float Number() { return static_cast<float>(random_.Uniform() - 0.5); }
  int AnyWidth() { return std::array{3, 20, 20, 40}[random_.Below(4)]; }

  // Recent ones are likelier, so that few are dead.
  int AnyValue() {
    return random_.Chance(0.6) ? program_.output : static_cast<int>(random_.Below(std::ssize(values_)));
  }

  template <typename Cell>
  static Matrix Make(int width, Cell cell, int rows = kNodes) {
    Matrix matrix(rows, std::vector<float>(width));
    for (int at = 0; at < rows * width; ++at) matrix[at / width][at % width] = cell(at / width, at % width);
    return matrix;
  }

  static Tensor Flat(const Matrix& matrix) {
    std::vector<float> values;
    for (const std::vector<float>& row : matrix) values.insert(values.end(), row.begin(), row.end());
    return {{std::ssize(matrix), std::ssize(matrix[0])}, values};
  }

  template <typename Cell>
  void Add(Step step, Cell cell) {
    values_.push_back(Make(program_.width(program_.Add(std::move(step)).value()), cell));
  }

  void AddLinear(int input, int width) {
    const Matrix x = values_[input];
    const Matrix weight = Make(program_.width(input), [&](int, int) { return Number() / 2; }, width);
    const Matrix bias = Make(width, [&](int, int) { return Number(); }, 1);
    Add({.op = "linear", .inputs = {input}, .weight = Flat(weight), .bias = Flat(bias)}, [&](int node, int column) {
      return std::inner_product(x[node].begin(), x[node].end(), weight[column].begin(), bias[0][column]);
    });
  }

  void AddAggregate(int input) {
    const Matrix x = values_[input];
    const EdgeOptions options = {.reduction = random_.Chance(0.7) ? Reduction::kSum : Reduction::kMax,
                                 .weighted = random_.Chance(0.5),
                                 .normalize = random_.Chance(0.5)};
    std::array<float, kNodes> degrees = {};
    for (const Probe::Edge& edge : edges_) degrees[edge.target] += options.weighted ? edge.weight : 1;
    const auto factor = [&](uint32_t node) {
      return !options.normalize ? 1 : degrees[node] > 0 ? 1 / std::sqrt(degrees[node]) : 0;
    };
    Add({.op = "aggregate", .inputs = {input}, .numbers = {0}, .edges = options}, [&](uint32_t node, int column) {
      std::optional<float> total;
      for (const auto [source, target, weight] : edges_) {
        if (target != node) continue;
        const float sent = x[source][column] * (options.weighted ? weight : 1) * factor(source) * factor(target);
        total = !total ? sent : options.reduction == Reduction::kSum ? *total + sent : std::max(*total, sent);
      }
      return total.value_or(0);
    });
  }

  void AddStep() {
    const int a = AnyValue();
    const int b = AnyValue();
    const Matrix x = values_[a];
    const Matrix y = values_[b];
    const int width = program_.width(a);
    const int64_t kind = random_.Below(10);
    if (kind < 2) return AddAggregate(a);
    if (kind < 4) return AddLinear(a, AnyWidth());
    if (kind < 5) return Add({.op = "tanh", .inputs = {a}}, [&](int i, int j) { return std::tanh(x[i][j]); });
    if (kind < 6 && width < 100) {
      return Add({.op = "concat", .inputs = {a, b}},
                 [&](int i, int j) { return j < width ? x[i][j] : y[i][j - width]; });
    }
    if (width != program_.width(b)) return AddLinear(b, width);
    if (kind < 7)
      return Add({.op = "maximum", .inputs = {a, b}}, [&](int i, int j) { return std::max(x[i][j], y[i][j]); });
    Add({.op = "add", .inputs = {a, b}}, [&](int i, int j) { return x[i][j] + y[i][j]; });
  }

  Random random_;
  Program program_;
  std::vector<Probe::Edge> edges_;
  std::vector<Matrix> values_;
};

TEST(Compiling, RandomProgramsEqualPlainLoops) {
  for (int seed = 0; seed < 1000; ++seed) ASSERT_LT(RandomProgram(seed).Error(), 1e-4) << "seed " << seed;
}

// What each pass that runs stores: its messages' width, and the strides of what it keeps.
std::vector<std::string> StoredBy(const Program& program) {
  std::vector<std::string> stored;
  for (const Pass& pass : Compile(program).passes) {
    if (!pass.is_idle) stored.push_back(absl::StrCat(pass.output_width, "+", pass.output_kept_width));
  }
  return stored;
}

int AddProduct(Program& program, int input, int width) {
  return program.Add({.op = "linear", .inputs = {input}, .weight = Tensor::Filled({width, program.width(input)}, 1)})
      .value();
}

int AddSage(Program& program, int width, Reduction reduction = Reduction::kMean) {
  const int input = program.output;
  const Step aggregate = {.op = "aggregate", .inputs = {input}, .numbers = {0}, .edges = EdgeOptions{reduction}};
  const int neighbours = AddProduct(program, program.Add(aggregate).value(), width);
  return program.Add({.op = "add", .inputs = {neighbours, AddProduct(program, input, width)}}).value();
}

TEST(Compiling, StoresTheNarrowerSideOfEachProduct) {
  Program program(100);
  AddSage(program, 256);
  Program with_max = program;
  AddSage(program, 47);
  EXPECT_THAT(StoredBy(program), ElementsAre("47+48", "47+0"));
  AddSage(with_max, 47, Reduction::kMax);
  EXPECT_THAT(StoredBy(with_max), ElementsAre("256+0", "47+0"));
}

TEST(Compiling, CarriesASkipConnectionInItsNarrowestForm) {
  // The root's and the skip's products of 16 values each, or nothing if their input is stored as the messages.
  for (const auto& [hidden, expected] : {std::pair(64, "16+32"), std::pair(16, "16+0")}) {
    Program program(8);
    const int first = AddSage(program, hidden);
    const int second = AddSage(program, 16);
    ASSERT_THAT(program.Add({.op = "add", .inputs = {second, AddProduct(program, first, 16)}}), IsOk());
    EXPECT_EQ(StoredBy(program)[0], expected);
  }
}

}  // namespace
}  // namespace orrery::gnn
