#include "engine/calibration/range.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/doubt.h"
#include "engine/calibration/quick_replay.h"
#include "engine/core/statistics.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::calibration {
namespace {

using trace::RoughPercent;

constexpr double kReplayError = 0.03;
constexpr double kUnknownStepError = 0.1;

// Four in five errors with a Laplace distribution, which the fit assumes, lie within ln 5 times their mean.
constexpr double kFourFifthsInMeans = 1.61;
// Kernels lose efficiency as their batch shrinks. At the high end, compute falls only with this power of the growth.
constexpr double kPoorStrongScaling = 0.75;

// Something that widens the range, and by about how many ms.
struct Caveat {
  double weight = 0;
  std::string text;
  std::string remedy;
};

// The time that a rank spends on each kind of message in a step, in ms.
using Load = std::map<Message, double>;

// The standard deviation of a rank's own time in a step. What slows all ranks alike makes no straggler.
std::optional<double> Spread(const trace::Replay& replay) {
  const std::vector<double>& times = replay.measured.own_times;  // by rank, then step
  const size_t samples = replay.ranks.size() > 1 ? times.size() / replay.ranks.size() : 1;
  if (times.size() == samples) return std::nullopt;
  double squares = 0;
  for (size_t sample = 0; sample < samples; ++sample) {
    std::vector<double> peers;
    for (size_t i = sample; i < times.size(); i += samples) peers.push_back(times[i]);
    const double mean = Mean(peers);
    for (const double time : peers) squares += (time - mean) * (time - mean);
  }
  return std::sqrt(squares / static_cast<double>(times.size() - samples));
}

Load LoadOf(const Evidence& evidence) {
  const cluster::Scenario& scenario = evidence.scenario;
  const cluster::Workload& workload = scenario.workload;
  std::map<std::tuple<cluster::GroupId, uint32_t, cluster::ExchangeKey>, double> ns_by_group;
  for (const cluster::CollectiveOutcome& one : evidence.outcome.collectives) {
    ns_by_group[{one.group, one.members, cluster::ExchangeKey(*one.op)}] +=
        static_cast<double>(one.end - one.last_start) * one.copies;
  }
  const uint32_t domain = scenario.fabric ? scenario.fabric->domain.gpus : 0;
  const uint32_t host_ranks = evidence.curves.empty() && domain > 0 ? domain : evidence.curves.host_ranks();
  Load load;
  for (const auto& [key, ns] : ns_by_group) {
    const auto& [group, ranks, exchange] = key;
    if (ranks < 2) continue;
    const double bytes = static_cast<double>(exchange.bytes) * (Gathers(exchange.collective) ? ranks : 1);
    const Message message =
        MessageAmong(exchange.collective, std::span(workload.groups[group].members).first(ranks), bytes, host_ranks);
    load[message] += ns / 1e6 / scenario.steps * ranks / workload.world();
  }
  return load;
}

// What the simulation gave to each kind of message on average, in ns; empty if each took its recorded time.
std::map<Message, double> MeanTimes(const Evidence& evidence) {
  const cluster::Scenario& scenario = evidence.scenario;
  if (evidence.own_network) return {};
  std::map<std::pair<cluster::GroupId, cluster::ExchangeKey>, Message> messages;
  std::map<Message, std::vector<double>> times;
  for (const cluster::CollectiveOutcome& one : evidence.outcome.collectives) {
    const auto [entry, added] = messages.try_emplace({one.group, cluster::ExchangeKey(*one.op)});
    if (added) entry->second = MessageOf(TrafficOf(*one.op, scenario.workload.groups[one.group]));
    times[entry->second].push_back(static_cast<double>(one.end - one.last_start));
  }
  std::map<Message, double> means;
  for (const auto& [message, list] : times) means[message] = Mean(list);
  return means;
}

class Assessor {
 public:
  Assessor(const v1::SimulateResult& result, const Evidence& evidence, const JobContext& context)
      : result_(result), evidence_(evidence), context_(context), step_ms_(result.step_ms()) {}

  absl::StatusOr<v1::Prediction> Assess() && {
    DescribeEvidence();
    DescribeExpansion();
    RETURN_IF_ERROR(evidence_.replays ? BoundByReplay() : BoundBySums());
    evidence_.scenario.workload.symmetric ? AddModelError() : AddStepError();
    AddStragglers();
    std::ranges::stable_sort(caveats_, std::greater(), &Caveat::weight);
    for (const Caveat& caveat : caveats_) {
      if (caveat.weight < 0.01 * (out_.high_ms() - out_.low_ms())) break;
      out_.add_caveats(caveat.text);
      if (out_.next_benchmark().empty()) out_.set_next_benchmark(caveat.remedy);
    }
    return std::move(out_);
  }

 private:
  bool strong() const { return out_.expansion().scaling() == "strong"; }
  double growth() const { return static_cast<double>(result_.world()) / out_.expansion().measured_world(); }

  void DescribeEvidence() {
    if (evidence_.network != nullptr && evidence_.network->has_held_out_error())
      out_.set_calibration_error(evidence_.network->held_out_error());
    if (const v1::StepCalibration* score = evidence_.score) {
      if (score->has_held_out_error()) out_.set_calibration_error(score->held_out_error());
      out_.set_verdict(score->verdict());
      out_.set_reason(score->reason());
      out_.set_unexplained_share(score->unexplained_share());
      if (!evidence_.is_one_collective) out_.set_measured_step_ms(score->real_step_ms());
    }
    if (const trace::Replay* replay = evidence_.replay) {
      out_.set_unexplained_share(replay->unexplained_share);
      out_.set_measured_step_ms(Median(replay->measured.steps) / 1e6);
      CopyFindings(replay->findings, *out_.mutable_findings());
    }
  }

  void DescribeExpansion() {
    if (out_.measured_step_ms() <= 0 || step_ms_ <= 0) return;
    const uint32_t measured_world = evidence_.replay != nullptr ? evidence_.replay->world : evidence_.score->world();
    if (measured_world == 0 || measured_world >= result_.world()) return;
    v1::Expansion& expansion = *out_.mutable_expansion();
    expansion.set_scaling(evidence_.strong_scaling ? "strong" : "weak");
    expansion.set_measured_world(measured_world);
    const double compute_ns = evidence_.replay != nullptr
                                  ? evidence_.replay->measured.compute / growth()
                                  : static_cast<double>(result_.ranks(0).compute_ns()) / evidence_.scenario.steps;
    expansion.set_ideal_step_ms(strong() ? compute_ns / 1e6 : out_.measured_step_ms());
    expansion.set_speed_up(out_.measured_step_ms() / step_ms_ * (strong() ? 1 : growth()));
    expansion.set_efficiency(expansion.ideal_step_ms() / step_ms_);
  }

  // Runs the graphs again with every collective at the low end of its doubt, and again at the high end.
  absl::Status BoundByReplay() {
    const trace::Replay& replay = *evidence_.replay;
    const std::map<Message, double> simulated = MeanTimes(evidence_);
    const auto run = [&](double compute_scale,
                         const std::function<double(const Message&, double ns)>& factor) -> absl::StatusOr<double> {
      const Timing time = [&](const cluster::Op& op, const cluster::Traffic& traffic) {
        const auto found = simulated.find(MessageOf(traffic));
        const double ns = found != simulated.end() ? found->second : static_cast<double>(op.duration);
        const bool sized = op.bytes > 0 || op.collective == CollectiveKind::kBarrier;
        return ToDuration(sized ? ns * factor(MessageOf(traffic), ns) : ns);
      };
      ASSIGN_OR_RETURN(const SimulatedSteps steps,
                       QuickReplay(evidence_.scenario.workload, time, compute_scale, context_));
      return std::max(steps.step, 1.0);
    };
    Load load;
    const double scale = evidence_.scenario.compute_scale;
    ASSIGN_OR_RETURN(const double middle, run(scale, [&](const Message& message, double ns) {
                       load[message] += ns / 1e6 / evidence_.scenario.steps / static_cast<double>(replay.ranks.size());
                       return 1;
                     }));
    ASSIGN_OR_RETURN(const double low,
                     run(scale, [&](const Message& message, double) { return DoubtOf(message).low(); }));
    const auto slower = [&](const Message& message, double) { return DoubtOf(message).high(); };
    ASSIGN_OR_RETURN(double high, run(scale, slower));
    AddNetworkCaveats(load, step_ms_ * (high - low) / middle);
    if (strong()) {
      ASSIGN_OR_RETURN(const double poor, run(scale * std::pow(growth(), 1 - kPoorStrongScaling), slower));
      AddStrongScalingCaveat(step_ms_ * (poor - high) / middle);
      high = poor;
    }
    out_.set_low_ms(step_ms_ * std::min(low / middle, 1.0));
    out_.set_high_ms(step_ms_ * std::max(high / middle, 1.0));
    return absl::OkStatus();
  }

  // Slower communication is all exposed, and faster communication saves only what was.
  absl::Status BoundBySums() {
    const Load load = LoadOf(evidence_);
    double saved = 0;
    double added = 0;
    for (const auto& [message, ms] : load) {
      saved += ms * (1 - DoubtOf(message).low());
      added += ms * (DoubtOf(message).high() - 1);
    }
    saved =
        std::min({saved, static_cast<double>(result_.exposed_comm_ns()) / 1e6 / evidence_.scenario.steps, step_ms_});
    AddNetworkCaveats(load, saved + added);
    if (strong()) {
      const double poor = out_.expansion().ideal_step_ms() * (std::pow(growth(), 1 - kPoorStrongScaling) - 1);
      AddStrongScalingCaveat(poor);
      added += poor;
    }
    out_.set_low_ms(step_ms_ - saved);
    out_.set_high_ms(step_ms_ + added);
    return absl::OkStatus();
  }

  const Doubt& DoubtOf(const Message& message) {
    const cluster::Scenario& scenario = evidence_.scenario;
    const DescribedLinks links{scenario.nccl.has_value(),
                               scenario.fabric && !scenario.measured ? scenario.fabric->domain : cluster::Domain()};
    return doubts_.try_emplace(message, evidence_.curves, message, links).first->second;
  }

  // Shares out `width_ms` among the causes. Each is told of by the message that it affects most.
  void AddNetworkCaveats(const Load& load, double width_ms) {
    std::vector<Caveat> found;
    double total = 0;
    for (int index = 0; index < Doubt::kCauseCount; ++index) {
      const auto cause = static_cast<Doubt::Cause>(index);
      const auto weight = [&](const Load::value_type& entry) {
        return entry.second * std::expm1(DoubtOf(entry.first).weight(cause));
      };
      double sum = 0;
      for (const Load::value_type& entry : load) sum += weight(entry);
      if (sum <= 0) continue;
      const Doubt& worst = DoubtOf(std::ranges::max_element(load, {}, weight)->first);
      found.push_back({sum, worst.Caveat(cause), worst.Remedy(cause)});
      total += sum;
    }
    for (Caveat& caveat : found) {
      caveat.weight *= width_ms / total;
      caveats_.push_back(std::move(caveat));
    }
  }

  void AddStrongScalingCaveat(double ms) {
    caveats_.push_back(
        {ms, "kernels are taken to shrink in proportion to the batch, which small ones do not",
         absl::StrCat("a trace of the same job with a batch ", growth(), " times smaller on each rank")});
  }

  void AddStepError() {
    const v1::StepCalibration* score = evidence_.score;
    if (score == nullptr || evidence_.is_one_collective) return;
    const double error =
        std::max(score->has_held_out_error() ? score->held_out_error() : kUnknownStepError, kReplayError);
    out_.set_low_ms(out_.low_ms() / (1 + error));
    out_.set_high_ms(out_.high_ms() * (1 + error));
    caveats_.push_back(
        {2 * error * step_ms_,
         score->has_held_out_error()
             ? absl::StrCat("even at the traced scale, a step is predicted only within ", RoughPercent(error))
             : "only one step was measured, so nothing shows how much steps vary",
         absl::StrCat("a trace of ", std::max(2 * score->steps(), 10U),
                      " steps on all ranks of an otherwise idle machine")});
  }

  // The errors on whole runs include those of their collectives, so the range is the wider of the two, not the sum.
  void AddModelError() {
    const v1::RunsCalibration* fit = evidence_.runs;
    double faster = 1 / evidence_.model_range.low;
    double slower = evidence_.model_range.high;
    if (fit != nullptr) {
      const double error =
          std::max(fit->has_held_out_error() ? fit->held_out_error() : kUnknownStepError, fit->fit_error());
      faster = slower = 1 + kFourFifthsInMeans * std::max(error, kReplayError);
      // The fit has seen this network.
      caveats_.clear();
      out_.set_low_ms(step_ms_);
      out_.set_high_ms(step_ms_);
      out_.set_calibration_error(error);
    }
    out_.set_low_ms(std::min(out_.low_ms(), step_ms_ / faster));
    out_.set_high_ms(std::max(out_.high_ms(), step_ms_ * slower));
    caveats_.push_back({step_ms_ * (slower - 1 / faster),
                        fit != nullptr ? absl::StrCat("the calibration misses measured runs by ",
                                                      RoughPercent(out_.calibration_error()))
                                       : "no measured run shows how well your software uses these GPUs",
                        "iteration times of a few layouts of this model; pass them to `orrery calibrate runs`"});
  }

  void AddStragglers() {
    if (!out_.has_expansion() || evidence_.replay == nullptr) return;
    const std::optional<double> spread = Spread(*evidence_.replay);
    if (!spread) return;
    const double shrink = strong() ? std::min(step_ms_ / out_.measured_step_ms(), 1.0) : 1;
    const double ms =
        *spread / 1e6 * shrink * (ExpectedMaximum(result_.world()) - ExpectedMaximum(evidence_.replay->world));
    out_.mutable_expansion()->set_straggler_ms(ms);
    out_.set_high_ms(out_.high_ms() + ms);
    caveats_.push_back(
        {ms,
         absl::StrCat("a rank's own time varies by ", FormatNanos(*spread), ", and each step waits for the slowest of ",
                      result_.world()),
         absl::StrCat("a trace of all ranks of a run on ", std::min(4 * evidence_.replay->world, result_.world()))});
  }

  const v1::SimulateResult& result_;
  const Evidence& evidence_;
  const JobContext& context_;
  double step_ms_;
  std::map<Message, Doubt> doubts_;
  std::vector<Caveat> caveats_;
  v1::Prediction out_;
};

}  // namespace

double ExpectedMaximum(uint32_t count) {
  // The integral of 1 - F(x) - F(-x) over x > 0, where F is the distribution of the largest.
  constexpr double kStep = 0.01;
  const auto all_below = [&](double x) { return std::pow(std::erfc(-x / std::numbers::sqrt2) / 2, count); };
  double sum = 0;
  for (int i = 0; i < 1000; ++i) sum += 1 - all_below((i + 0.5) * kStep) - all_below(-(i + 0.5) * kStep);
  return sum * kStep;
}

absl::StatusOr<v1::Prediction> Assess(const v1::SimulateResult& result, const Evidence& evidence,
                                      const JobContext& context) {
  return Assessor(result, evidence, context).Assess();
}

}  // namespace orrery::calibration
