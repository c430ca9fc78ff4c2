// Fits a cluster's software values to measured runs: some to their times, and the rest to their memory.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numbers>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/calibration.h"
#include "engine/calibration/software_fit.h"
#include "engine/core/parallel.h"
#include "engine/core/statistics.h"
#include "engine/training/memory.h"
#include "engine/training/pricing.h"
#include "engine/training/runs_table.h"
#include "engine/training/schedule.h"

namespace orrery::calibration {
namespace {

using training::Framework;
using training::Hardware;
using training::MeasuredRun;
using training::Recipe;
using training::Software;
using Runs = std::vector<const MeasuredRun*>;

double MeanSize(std::vector<double> values) {
  for (double& value : values) value = std::fabs(value);
  return Mean(values);
}

// Relative, from logarithms.
double MeanError(Errors errors) {
  for (double& error : errors) error = std::expm1(error);
  return MeanSize(std::move(errors));
}

Runs Those(const Runs& runs, auto wanted) {
  Runs some;
  std::ranges::copy_if(runs, std::back_inserter(some), [&](const MeasuredRun* run) { return wanted(*run); });
  return some;
}

// What the runs ran on.
struct Installation {
  const Hardware& hardware;
  const Framework& framework;
  const JobContext& context;

  // Calls `figure` for each run on all threads.
  absl::StatusOr<std::vector<double>> ForEach(
      const Runs& runs, const Software& software,
      absl::FunctionRef<absl::StatusOr<double>(const MeasuredRun&, const Recipe&, const training::Blocks&)> figure)
      const {
    constexpr int64_t kRunsInTask = 8;
    Hardware changed = hardware;
    changed.software = software;
    const JobContext quiet{
        .files = context.files, .artifacts = context.artifacts, .stop = context.stop, .threads = context.threads};
    const int64_t count = std::ssize(runs);
    std::vector<double> figures(count);
    RETURN_IF_ERROR(ParallelFor(quiet, "", (count + kRunsInTask - 1) / kRunsInTask, [&](int64_t task) -> absl::Status {
      for (int64_t i = task * kRunsInTask; i < std::min(count, (task + 1) * kRunsInTask); ++i) {
        const Recipe recipe{runs[i]->model, framework, changed, runs[i]->layout};
        ASSIGN_OR_RETURN(const training::Blocks blocks, MakeBlocks(recipe));
        ASSIGN_OR_RETURN(figures[i], figure(*runs[i], recipe, blocks));
      }
      return absl::OkStatus();
    }));
    return figures;
  }
};

class TimeFitter {
 public:
  TimeFitter(const Installation& installation, Runs runs) : installation_(installation), runs_(std::move(runs)) {}

  // As a simulation with these values would give them.
  absl::StatusOr<Errors> SimulatedErrors(const Software& software) { return ErrorsOf(software, /*simulates=*/true); }

  // The quick clock leaves out what overlapped exchanges do to each other. That changes little with the values, so it
  // is simulated once, near the minimum.
  absl::StatusOr<Software> Fit() {
    constexpr double kNegligible = 0.003;
    const Hardware& hardware = installation_.hardware;
    const SoftwareFitter fitter(hardware.software, training::kTimeKeys,
                                [this](const Software& software) { return ErrorsOf(software, /*simulates=*/false); });
    ASSIGN_OR_RETURN(const SoftwareFit start, Start(fitter));
    ASSIGN_OR_RETURN(SoftwareFit near, fitter.Descend(start));
    // The network has no slope while the links inside hosts are slower, so a second descent starts from a slow one.
    if (std::ranges::any_of(runs_,
                            [&](const MeasuredRun* run) { return run->layout.world() > hardware.domain_gpus; })) {
      Software slow = start.software;
      slow.network_efficiency /= std::numbers::e;
      ASSIGN_OR_RETURN(SoftwareFit other, fitter.Try(slow));
      ASSIGN_OR_RETURN(other, fitter.Descend(std::move(other)));
      if (other.loss < near.loss) near = std::move(other);
    }
    ASSIGN_OR_RETURN(const Errors simulated, SimulatedErrors(near.software));
    std::ranges::transform(simulated, near.errors, interference_.begin(), std::minus());
    if (std::ranges::max(interference_) < kNegligible) return near.software;
    ASSIGN_OR_RETURN(near, fitter.Try(near.software));
    ASSIGN_OR_RETURN(near, fitter.Descend(std::move(near)));
    return near.software;
  }

 private:
  absl::Status BuildClusters(const Software& software) {
    const std::array values = {software.host_link_efficiency, software.network_efficiency, software.collective_step_us};
    if (std::exchange(cluster_values_, values) == values) return absl::OkStatus();
    Hardware hardware = installation_.hardware;
    hardware.software = software;
    clusters_.clear();
    for (const MeasuredRun* run : runs_) {
      std::unique_ptr<training::SizedCluster>& cluster = clusters_[run->layout.world()];
      if (cluster != nullptr) continue;
      ASSIGN_OR_RETURN(cluster, training::SizedCluster::Create(hardware, run->layout.world()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Errors> ErrorsOf(const Software& software, bool simulates) {
    RETURN_IF_ERROR(BuildClusters(software));
    const auto error = [&](const MeasuredRun& run, const Recipe& recipe,
                           const training::Blocks& blocks) -> absl::StatusOr<double> {
      const training::Layout& layout = run.layout;
      training::SizedCluster& cluster = *clusters_.at(layout.world());
      ASSIGN_OR_RETURN(training::Program program, MakeProgram(recipe, blocks));
      ASSIGN_OR_RETURN(program, cluster.Price(program));
      const bool can_meet =
          (layout.overlap && layout.stage_size() > layout.tp) || layout.ep_overlap || layout.pp_overlap;
      ASSIGN_OR_RETURN(const Nanos step, simulates&& can_meet ? cluster.Simulate(program, installation_.context.stop)
                                                              : StepTime(program));
      return std::log(static_cast<double>(step) / run.step_ns);
    };
    ASSIGN_OR_RETURN(Errors errors, installation_.ForEach(runs_, software, error));
    if (!simulates) std::ranges::transform(errors, interference_, errors.begin(), std::plus());
    return errors;
  }

  // The launch time has no slope until it starves some run's GPU, so it is scanned first.
  absl::StatusOr<SoftwareFit> Start(const SoftwareFitter& fitter) const {
    ASSIGN_OR_RETURN(SoftwareFit best, fitter.Try(installation_.hardware.software));
    for (int step = -4; step <= 8; ++step) {
      Software software = installation_.hardware.software;
      software.launch_us *= std::exp(0.4 * step);
      ASSIGN_OR_RETURN(SoftwareFit trial, fitter.Try(software));
      if (trial.loss < best.loss) best = std::move(trial);
    }
    return best;
  }

  const Installation& installation_;
  const Runs runs_;
  Errors interference_ = Errors(runs_.size());
  // By size. They are kept while the values that they depend on stay the same.
  std::map<uint32_t, std::unique_ptr<training::SizedCluster>> clusters_;
  std::array<double, 3> cluster_values_{};
};

// Those that a fit misses by far more than it misses the others, if they are few.
std::vector<bool> Outliers(const Errors& errors) {
  constexpr double kLeastMiss = 0.4;
  constexpr double kInMedians = 6;
  constexpr int64_t kFewestForEach = 5;
  std::vector<double> sizes;
  for (const double error : errors) sizes.push_back(std::fabs(error));
  const double limit = std::max(kLeastMiss, kInMedians * Median(sizes));
  std::vector<bool> outliers(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) outliers[i] = sizes[i] > limit;
  return kFewestForEach * std::ranges::count(outliers, true) <= std::ssize(errors) ? outliers
                                                                                   : std::vector<bool>(errors.size());
}

class RunsCalibrator {
 public:
  RunsCalibrator(const Installation& installation, const std::vector<MeasuredRun>& runs, Warnings& warnings)
      : installation_(installation), warnings_(warnings), software_(installation.hardware.software) {
    for (const MeasuredRun& run : runs) {
      v1::FittedRun& fitted = *result_.add_runs();
      fitted.set_line(run.line);
      fitted.set_world(run.layout.world());
      fitted.set_measured_ms(run.step_ns / 1e6);
      fitted.set_measured_memory_bytes(run.memory_bytes);
      record().set_largest_world(std::max(record().largest_world(), fitted.world()));
      all_.push_back(&run);
    }
  }

  absl::StatusOr<v1::CalibrateRunsResult> Run() && {
    RETURN_IF_ERROR(FitTimes());
    RETURN_IF_ERROR(FitMemory());
    const Hardware& hardware = installation_.hardware;
    record().set_cluster(ToValidUtf8(hardware.name));
    record().set_cluster_text(ToValidUtf8(hardware.text));
    record().set_framework(ToValidUtf8(installation_.framework.name));
    record().set_framework_text(ToValidUtf8(installation_.framework.text));
    record().set_host_bits_per_second(hardware.host_network_rate * 8e9);
    record().set_runs(static_cast<uint32_t>(all_.size()));
    for (const training::SoftwareKey& key : training::kSoftwareKeys) {
      v1::FittedValue& value = *record().add_values();
      value.set_name(key.name);
      value.set_value(software_.*key.field);
      value.set_preset(hardware.software.*key.field);
    }
    return std::move(result_);
  }

 private:
  v1::RunsCalibration& record() { return *result_.mutable_calibration()->mutable_runs(); }
  v1::FittedRun& Fitted(const MeasuredRun* run) { return *result_.mutable_runs(static_cast<int>(run - all_[0])); }

  absl::Status FitTimes() {
    constexpr double kPoorFit = 0.15;
    const Runs timed = Those(all_, [](const MeasuredRun& run) { return run.step_ns > 0; });
    installation_.context.progress("fitting", 0);
    TimeFitter fitter(installation_, timed);
    ASSIGN_OR_RETURN(software_, fitter.Fit());
    ASSIGN_OR_RETURN(Errors errors, fitter.SimulatedErrors(software_));
    const std::vector<bool> outliers = Outliers(errors);
    Runs sound;
    std::vector<int> lines;
    for (size_t i = 0; i < timed.size(); ++i) {
      Fitted(timed[i]).set_outlier(outliers[i]);
      outliers[i] ? lines.push_back(timed[i]->line) : sound.push_back(timed[i]);
    }
    if (!lines.empty()) {
      warnings_.Add("the times in these lines are far from what the other runs suggest, and are left out: ",
                    absl::StrJoin(lines, ", "));
      installation_.context.progress("fitting", 0.4);
      ASSIGN_OR_RETURN(software_, TimeFitter(installation_, sound).Fit());
      ASSIGN_OR_RETURN(errors, fitter.SimulatedErrors(software_));
    }
    Errors sound_errors;
    for (size_t i = 0; i < timed.size(); ++i) {
      Fitted(timed[i]).set_predicted_ms(timed[i]->step_ns / 1e6 * std::exp(errors[i]));
      if (!outliers[i]) sound_errors.push_back(errors[i]);
    }
    ASSIGN_OR_RETURN(const Errors before,
                     TimeFitter(installation_, sound).SimulatedErrors(installation_.hardware.software));
    record().set_preset_error(MeanError(before));
    record().set_fit_error(MeanError(sound_errors));
    if (record().fit_error() > kPoorFit) {
      warnings_.Add(
          absl::StrFormat("the fit is still %.0f%% off; check the cluster, the framework, the unit of time, "
                          "and the columns recompute and attention",
                          100 * record().fit_error()));
    }
    installation_.context.progress("checking", 0.7);
    return ScoreOnLargest(sound);
  }

  absl::Status ScoreOnLargest(const Runs& runs) {
    constexpr size_t kFewestToFit = 3;
    const auto world_of = [](const MeasuredRun* run) { return run->layout.world(); };
    const uint32_t most = world_of(std::ranges::max(runs, {}, world_of));
    record().set_largest_world(most);
    const Runs smaller = Those(runs, [&](const MeasuredRun& run) { return run.layout.world() < most; });
    if (smaller.size() < kFewestToFit) {
      warnings_.Add("fewer than ", kFewestToFit, " runs have fewer GPUs than the largest, so nothing shows how well ",
                    "the fit carries over to more GPUs");
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Software software, TimeFitter(installation_, smaller).Fit());
    const Runs largest = Those(runs, [&](const MeasuredRun& run) { return run.layout.world() == most; });
    ASSIGN_OR_RETURN(const Errors errors, TimeFitter(installation_, largest).SimulatedErrors(software));
    record().set_held_out_error(MeanError(errors));
    return absl::OkStatus();
  }

  // A run without a figure only says on which side of the limit it lay.
  static absl::StatusOr<double> MemoryError(const MeasuredRun& run, const Recipe& recipe,
                                            const training::Blocks& blocks) {
    // A run that failed should be called too large, and not only just.
    constexpr double kClearance = 0.05;
    const double peak = PeakOf(MemoryOf(recipe, blocks));
    if (run.memory_bytes > 0) return peak / run.memory_bytes - 1;
    const double excess = std::log(peak / std::max(UsableMemory(recipe), 1.0));
    return run.out_of_memory ? std::min(excess - kClearance, 0.0) : std::max(excess, 0.0);
  }

  absl::Status FitMemory() {
    const Runs measured = Those(all_, [](const MeasuredRun& run) { return run.memory_bytes > 0; });
    const Runs failed = Those(all_, [](const MeasuredRun& run) { return run.out_of_memory; });
    if (!measured.empty() || !failed.empty()) {
      const SoftwareFitter fitter(
          installation_.hardware.software, training::kMemoryKeys,
          [&](const Software& software) { return installation_.ForEach(all_, software, MemoryError); });
      ASSIGN_OR_RETURN(SoftwareFit fit, fitter.Try(software_));
      ASSIGN_OR_RETURN(fit, fitter.Descend(std::move(fit)));
      software_ = fit.software;
    }
    if (!measured.empty()) {
      ASSIGN_OR_RETURN(const Errors before,
                       installation_.ForEach(measured, installation_.hardware.software, MemoryError));
      ASSIGN_OR_RETURN(const Errors after, installation_.ForEach(measured, software_, MemoryError));
      record().set_preset_memory_error(MeanSize(before));
      record().set_memory_error(MeanSize(after));
    }
    const auto fullness = [&](const MeasuredRun& run, const Recipe& recipe, const training::Blocks& blocks) {
      Fitted(&run).set_predicted_memory_bytes(PeakOf(MemoryOf(recipe, blocks)));
      return Fitted(&run).predicted_memory_bytes() / std::max(UsableMemory(recipe), 1.0);
    };
    ASSIGN_OR_RETURN(const std::vector<double> shares, installation_.ForEach(all_, software_, fullness));
    std::vector<int> lines;
    for (const MeasuredRun* run : failed) {
      if (shares[run - all_[0]] <= 1) lines.push_back(run->line);
    }
    if (!lines.empty())
      warnings_.Add("the runs in these lines ran out of memory, but still seem to fit: ", absl::StrJoin(lines, ", "));
    return absl::OkStatus();
  }

  const Installation& installation_;
  Warnings& warnings_;
  Software software_;
  Runs all_;
  v1::CalibrateRunsResult result_;
};

}  // namespace

absl::StatusOr<v1::CalibrateRunsResult> CalibrateRuns(const v1::CalibrateRunsRequest& request,
                                                      const JobContext& context) {
  if (request.cluster().source_case() == v1::ClusterSource::SOURCE_NOT_SET) {
    return BadInput("say what the runs ran on, such as `cluster` dgx-a100");
  }
  Warnings warnings;
  ASSIGN_OR_RETURN(const Hardware hardware,
                   training::ReadHardware(request.cluster(), nullptr, context.files, warnings));
  ASSIGN_OR_RETURN(const Framework framework, training::ReadFramework(request.framework(), nullptr, context.files));
  ASSIGN_OR_RETURN(const std::vector<MeasuredRun> runs,
                   training::ReadRuns(request, framework, context.files, warnings));
  for (const MeasuredRun& run : runs) {
    if (run.memory_bytes <= hardware.memory_bytes) continue;
    return BadInput(request.runs().name(), ":", run.line, ": memory_gib is ", FormatBytes(run.memory_bytes),
                    ", but a GPU of ", hardware.name, " has ", FormatBytes(hardware.memory_bytes));
  }
  const Installation installation{hardware, framework, context};
  ASSIGN_OR_RETURN(v1::CalibrateRunsResult result,
                   At(request.runs().name(), RunsCalibrator(installation, runs, warnings).Run()));
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::calibration
