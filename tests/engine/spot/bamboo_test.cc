// Bamboo's model: by hand, and against a plain version that takes one step at a time.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "engine/spot/trial/limits.h"
#include "tests/engine/spot/requests.h"

namespace orrery::spot {
namespace {

v1::SpotResult For200s(std::string_view events, const std::vector<std::string>& settings = {}) {
  return Outcome(Request(Events(events), "duration_ns: 200s", settings));
}

TEST(Bamboo, ASteadyClusterGivesEveryFigureInClosedForm) {
  const v1::SpotResult result = For200s("0+abcd");
  EXPECT_EQ(result.steps(), 170 / 5);
  EXPECT_DOUBLE_EQ(result.samples_per_second(), 17);
  EXPECT_DOUBLE_EQ(result.average_instances(), 4);
  EXPECT_DOUBLE_EQ(result.cost_per_hour(), 4);
  EXPECT_DOUBLE_EQ(result.value(), 4.25);
  EXPECT_EQ(result.time().idle_s(), 10);
  EXPECT_EQ(result.time().global_prepare_s(), 20);
  EXPECT_EQ(result.time().useful_s(), 170);
}

TEST(Bamboo, OnDemandDefaultsToThePeakOfTheTrace) {
  const v1::SpotOnDemand on_demand = For200s("0+ab 50+cd 60-abc").on_demand();
  EXPECT_EQ(on_demand.instances(), 4);
  EXPECT_DOUBLE_EQ(on_demand.samples_per_second(), 20);
  EXPECT_DOUBLE_EQ(on_demand.value(), 20.0 / 12);
}

TEST(Bamboo, ALossSlowsTheStepInFlightAndThenShrinksTheJob) {
  // Step 15 moves from 105 s to 108 s; one pipeline trains from 118 s.
  const v1::SpotResult result = For200s("0+abcd 102-a");
  EXPECT_EQ(result.steps(), 15 + 82 / 8);
  EXPECT_EQ(result.fatal_failures(), 0);
  EXPECT_EQ(result.time().fallback_s(), 6);
  EXPECT_EQ(result.lifetime_s(), 102);
}

TEST(Bamboo, LosingASpareCostsNothing) { EXPECT_EQ(For200s("0+abcde 102-e").steps(), 34); }

TEST(Bamboo, NeighbouringLossesAreFatalButKeepFinishedSteps) {
  const v1::SpotResult result = For200s("0+abcd 102-ab");
  EXPECT_EQ(result.fatal_failures(), 1);
  EXPECT_EQ(result.steps(), 14 + 78 / 8);
  EXPECT_EQ(result.time().redone_s(), 2);
}

TEST(Bamboo, WithCheckpointsAFatalFailureGoesBackToTheLastOne) {
  // 8 steps are saved at 74 s. The restart reads them, from 102 s to 128 s; then 5 steps, a save, and 3 more.
  const v1::SpotResult result =
      Outcome(Request(Events("0+abcd 102-ab"), "duration_ns: 200s checkpoint_interval_ns: 40s"));
  EXPECT_EQ(result.steps(), 8 + 5 + 3);
  EXPECT_EQ(result.time().redone_s(), 28);
  EXPECT_EQ(result.time().checkpoint_s(), 8);
}

TEST(Bamboo, AWarningTurnsAFatalFailureIntoAReconfiguration) {
  // Warned at 87 s, it ends step 12 at 90 s and trains on one pipeline from 100 s.
  const v1::SpotResult result = Outcome(Request(Events("0+abcd 102-ab"), "duration_ns: 200s warning_period_ns: 15s"));
  EXPECT_EQ(result.fatal_failures(), 0);
  EXPECT_EQ(result.steps(), 12 + 100 / 8);
}

TEST(Bamboo, AClusterThatNeverTrainsIsStillBilled) {
  const v1::SpotResult result = For200s("0+a");
  EXPECT_EQ(result.value(), 0);
  EXPECT_DOUBLE_EQ(result.cost_per_hour(), 1);
  EXPECT_THAT(result.warnings(), testing::Contains(testing::HasSubstr("needs 2 instances")));
}

TEST(Bamboo, ATrillionStepsAreCountedNotSimulated) {
  const v1::SpotResult result = Outcome(Request(Events("0+ab"), "duration_ns: 1000030s", {"step_ms=0.001"}));
  EXPECT_EQ(result.steps(), 1e12);
}

TEST(Bamboo, BuiltInProfilesHoldBamboosFigures) {
  struct Known {
    const char* model;
    double samples;
    double step_ms;
    double first_step_s;
    double on_demand_samples_per_second;
  };
  // On 24 instances, for an hour.
  double fork_step_ms = 8100;
  for (int pipelines = 2; pipelines <= 12; ++pipelines) fork_step_ms /= 0.6891 / pipelines + 1;
  for (const Known& known : {Known{"GPT-2", 96, fork_step_ms, 120.63, 96 / 1.77169383},
                             {"gpt-2-original", 32, 1085, 75, 32 / 3.37},
                             {"BERT", 264, 2390, 75, 264 / 2.51},
                             {"ResNet", 384, 2400, 75, 384 / 1.3},
                             {"GNMT", 288, 950, 75, 288 / 0.9},
                             {"VGG", 384, 2750, 75, 384 / 2.2},
                             {"AlexNet", 384, 1550, 75, 384 / 1.6}}) {
    SCOPED_TRACE(known.model);
    const v1::SpotResult result =
        Outcome(Request(Ticks(60, {24}), absl::StrCat("duration_ns: 1h profile { model: '", known.model, "' }")));
    const double steps = std::floor((3600 - known.first_step_s) * 1000 / known.step_ms);
    EXPECT_DOUBLE_EQ(result.samples_per_second(), steps * known.samples / 3600);
    EXPECT_DOUBLE_EQ(result.cost_per_hour(), 24 * 0.91);
    EXPECT_NEAR(result.on_demand().samples_per_second(), known.on_demand_samples_per_second, 1e-6);
  }
}

// The rules of docs/spot-model.md, with a queue of events and no skipping.
class PlainBamboo {
 public:
  explicit PlainBamboo(int stages) : stages_(stages) {}

  std::vector<std::string> Settings() const {
    return {absl::StrCat("stages=", stages_),
            "capacity=1000",
            "step_ms=1000.3 + 7000 / pipelines",
            "slowdown=1 + 1.7 / pipelines",
            "global_prepare_ms=20000 + 500 * pipelines",
            "local_prepare_ms=5000 + 250 * pipelines"};
  }

  void Add(Nanos time, int id) {
    queue_.emplace(std::pair(time, kRow), [=, this] { live_.insert(id); });
    queue_.emplace(std::pair(time + 10 * kSecond, kBoot), [=, this] { Boot(id); });
  }

  void Remove(Nanos time, int id) {
    queue_.emplace(std::pair(time, kRow), [=, this] { Lose(id); });
  }

  void RunUntil(Nanos end) {
    while (true) {
      const Nanos next = queue_.empty() ? kNever : queue_.begin()->first.first;
      now_ = std::min(next, due_);
      if (now_ > end) return;
      if (next <= due_) {
        queue_.extract(queue_.begin()).mapped()();
      } else if (training_) {
        EndStep();
      } else {
        EndPreparation();
      }
    }
  }

  int steps = 0;
  int fatal_failures = 0;

 private:
  enum Order { kRow, kBoot };

  static Nanos Truncated(double millis) { return std::llround(std::floor(millis + 1e-6)) * kMillisecond; }
  double step_ms() const { return 1000.3 + 7000.0 / pipelines_; }
  double slowdown() const { return 1 + 1.7 / pipelines_; }
  int ready() const { return static_cast<int>(ready_.size()); }

  void Prepare(bool globally) {
    globally_ = globally;
    training_ = spoiled_ = false;
    slots_.clear();
    due_ = now_ + FromMillis(globally ? 20000 + 500 * pipelines_ : 5000 + 250 * pipelines_);
  }

  void Boot(int id) {
    if (!live_.contains(id)) return;
    ready_.insert(id);
    if (due_ == kNever) Prepare(true);
  }

  void Lose(int id) {
    live_.erase(id);
    if (ready_.erase(id) > 0 && !training_) spoiled_ = true;
    const auto slot = static_cast<int>(std::ranges::find(slots_, id) - slots_.begin());
    if (slot == std::ssize(slots_)) return;
    const int first = slot / stages_ * stages_;
    if (stages_ == 1 || slots_[first + (slot + 1) % stages_] < 0 ||
        slots_[first + (slot + stages_ - 1) % stages_] < 0) {
      ++fatal_failures;
      return Prepare(true);
    }
    slots_[slot] = -1;
    if (std::ranges::count(slots_, -1) == 1)
      due_ += Truncated(static_cast<double>(due_ - now_) / 1e6 * (slowdown() - 1));
  }

  void EndPreparation() {
    if (spoiled_) return Prepare(globally_);
    pipelines_ = ready() / stages_;
    training_ = pipelines_ > 0;
    slots_.assign(ready_.begin(), std::next(ready_.begin(), pipelines_ * stages_));
    due_ = training_ ? now_ + FromMillis(step_ms()) : kNever;
  }

  void EndStep() {
    ++steps;
    const auto vacant = std::ranges::count(slots_, -1);
    const int all = pipelines_ * stages_;
    if (ready() / stages_ > pipelines_ || (vacant > 0 && (ready() >= all || 40 * vacant > all - vacant))) {
      return Prepare(false);
    }
    due_ = now_ + (vacant > 0 ? Truncated(step_ms() * slowdown()) : FromMillis(step_ms()));
  }

  const int stages_;
  std::multimap<std::pair<Nanos, Order>, std::function<void()>> queue_;
  std::set<int> live_;
  std::set<int> ready_;
  std::vector<int> slots_;
  int pipelines_ = 0;
  Nanos now_ = 0;
  Nanos due_ = kNever;
  bool training_ = false;
  bool globally_ = true;
  bool spoiled_ = false;
};

TEST(Bamboo, EqualsThePlainModelOnRandomTraces) {
  int all_fatal_failures = 0;
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    PlainBamboo plain(1 + static_cast<int>(random.Below(5)));
    // Over 41 workers, one vacancy is not worth a reconfiguration.
    const int first = static_cast<int>(random.Below(seed % 2 == 0 ? 12 : 100));
    std::vector<int> live;
    std::string csv;
    int64_t seconds = 0;
    for (int id = 0; id < first + 150; ++id) {
      if (id > first && random.Chance(0.7)) seconds += 5 * random.Below(12);
      if (id <= first || live.empty() || random.Chance(0.5)) {
        plain.Add(seconds * kSecond, live.emplace_back(id));
        absl::StrAppend(&csv, seconds * 1000, ",add,node", id, "\n");
      } else {
        const auto victim = live.begin() + random.Below(std::ssize(live));
        plain.Remove(seconds * kSecond, *victim);
        absl::StrAppend(&csv, seconds * 1000, ",remove,node", *victim, "\n");
        live.erase(victim);
      }
    }
    plain.RunUntil(kHour);
    const v1::SpotResult result = Outcome(Request(csv, "duration_ns: 1h", plain.Settings()));
    ASSERT_EQ(result.steps(), plain.steps);
    ASSERT_EQ(result.fatal_failures(), plain.fatal_failures);
    all_fatal_failures += plain.fatal_failures;
  }
  EXPECT_GT(all_fatal_failures, 200);
}

}  // namespace
}  // namespace orrery::spot
