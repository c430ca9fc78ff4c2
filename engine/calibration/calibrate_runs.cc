// Fits the logarithms of a cluster's software values to the logarithms of measured times.
//
// The loss is absolute beyond a few per cent, so that a run which was disturbed or short of memory cannot drag the
// fit. A Gaussian prior holds each value at the cluster file's own where the runs say nothing about it. The minimum is
// found by reweighted Gauss-Newton steps.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>

#include "Eigen/Cholesky"
#include "Eigen/Core"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/calibration.h"
#include "engine/core/parallel.h"
#include "engine/training/pricing.h"
#include "engine/training/runs_table.h"
#include "engine/training/schedule.h"

namespace orrery::calibration {
namespace {

using training::Hardware;
using training::kSmallestSoftwareValue;
using training::kSoftwareKeys;
using training::MeasuredRun;
using training::Software;
using training::SoftwareKey;

constexpr int kUnknowns = std::size(kSoftwareKeys);
constexpr double kNoise = 0.03;           // the loss is quadratic below this
constexpr double kUsualError = 0.05;      // weighs the runs against the prior
constexpr double kDifferenceStep = 0.02;  // wide enough to see past the corner of a max()
constexpr double kLongestMove = 0.5;
constexpr int kMostRounds = 25;

// The logarithm of each value over the cluster file's.
using Point = Eigen::Vector<double, kUnknowns>;
using Errors = Eigen::ArrayXd;  // by run: the logarithm of predicted over measured

double MeanError(const Errors& errors) { return errors.expm1().abs().mean(); }

Eigen::Index IndexOf(double Software::* field) {
  return std::ranges::find(kSoftwareKeys, field, &SoftwareKey::field) - kSoftwareKeys;
}

class RunsFitter {
 public:
  RunsFitter(const Hardware& hardware, std::span<const MeasuredRun> runs, const JobContext& context)
      : hardware_(hardware),
        runs_(runs),
        context_(context),
        quiet_{
            .files = context.files, .artifacts = context.artifacts, .stop = context.stop, .threads = context.threads} {}

  Software SoftwareAt(const Point& point) const {
    Software software = hardware_.software;
    for (int i = 0; i < kUnknowns; ++i) software.*kSoftwareKeys[i].field *= std::exp(point[i]);
    return software;
  }

  // As a simulation with these values would give them.
  absl::StatusOr<Errors> SimulatedErrorsAt(const Point& point) { return ErrorsAt(point, /*simulates=*/true); }

  // The quick clock leaves out what overlapped exchanges do to each other. That changes little with the values, so it
  // is simulated once, near the minimum.
  absl::StatusOr<Point> Fit(std::string_view stage) {
    ASSIGN_OR_RETURN(const Trial start, Start());
    ASSIGN_OR_RETURN(Trial near, Descend(stage, start));
    // The network has no slope while the links inside hosts are slower, so a second descent starts from a slow one.
    if (std::ranges::any_of(runs_,
                            [&](const MeasuredRun& run) { return run.layout.world() > hardware_.domain_gpus; })) {
      ASSIGN_OR_RETURN(const Trial slow, Try(start.point - Point::Unit(IndexOf(&Software::network_efficiency))));
      ASSIGN_OR_RETURN(Trial other, Descend(stage, slow));
      if (other.loss < near.loss) near = std::move(other);
    }
    ASSIGN_OR_RETURN(const Errors simulated, SimulatedErrorsAt(near.point));
    if ((simulated - near.errors).abs().maxCoeff() < kNoise / 10) return near.point;
    interference_ = simulated - near.errors;
    ASSIGN_OR_RETURN(const Trial again, Try(near.point));
    ASSIGN_OR_RETURN(const Trial best, Descend(stage, again));
    return best.point;
  }

 private:
  struct Trial {
    Point point;
    Errors errors;
    double loss = 0;
  };

  absl::Status BuildClusters(const Hardware& hardware) {
    const Software& software = hardware.software;
    const std::array values = {software.host_link_efficiency, software.network_efficiency, software.collective_step_us};
    if (std::exchange(cluster_values_, values) == values) return absl::OkStatus();
    clusters_.clear();
    for (const MeasuredRun& run : runs_) {
      std::unique_ptr<training::SizedCluster>& cluster = clusters_[run.layout.world()];
      if (cluster != nullptr) continue;
      ASSIGN_OR_RETURN(cluster, training::SizedCluster::Create(hardware, run.layout.world()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Errors> ErrorsAt(const Point& point, bool simulates = false) {
    constexpr int64_t kRunsInTask = 32;
    Hardware hardware = hardware_;
    hardware.software = SoftwareAt(point);
    RETURN_IF_ERROR(BuildClusters(hardware));
    const int64_t count = std::ssize(runs_);
    Errors errors(count);
    RETURN_IF_ERROR(ParallelFor(quiet_, "", (count + kRunsInTask - 1) / kRunsInTask, [&](int64_t task) -> absl::Status {
      for (int64_t i = task * kRunsInTask; i < std::min(count, (task + 1) * kRunsInTask); ++i) {
        const MeasuredRun& run = runs_[i];
        training::SizedCluster& cluster = *clusters_.at(run.layout.world());
        ASSIGN_OR_RETURN(training::Program program, MakeProgram(run.model, run.layout, hardware));
        ASSIGN_OR_RETURN(program, cluster.Price(program));
        ASSIGN_OR_RETURN(const Nanos step,
                         simulates&& run.layout.overlap ? cluster.Simulate(program, context_.stop) : StepTime(program));
        errors[i] = std::log(static_cast<double>(step) / run.step_ns);
      }
      return absl::OkStatus();
    }));
    if (!simulates) errors += interference_;
    return errors;
  }

  absl::StatusOr<Trial> Descend(std::string_view stage, Trial best) {
    for (int round = 0; round < kMostRounds; ++round) {
      context_.progress(stage, static_cast<double>(round) / kMostRounds);
      ASSIGN_OR_RETURN(const Point move, Direction(best));
      const double before = best.loss;
      for (const double length : {1.0, 0.5, 0.2}) {
        ASSIGN_OR_RETURN(Trial trial, Try(best.point + length * move));
        if (trial.loss >= best.loss) continue;
        best = std::move(trial);
        break;
      }
      if (best.loss >= before * (1 - 2e-4)) break;
    }
    return best;
  }

  double Bound(int i, double value) const { return std::log(value / hardware_.software.*kSoftwareKeys[i].field); }

  absl::StatusOr<Trial> Try(const Point& point) {
    Trial trial;
    for (int i = 0; i < kUnknowns; ++i) {
      trial.point[i] = std::clamp(point[i], Bound(i, kSmallestSoftwareValue), Bound(i, kSoftwareKeys[i].limit));
      trial.loss += std::pow(trial.point[i] / kSoftwareKeys[i].spread, 2) / 2;
    }
    ASSIGN_OR_RETURN(trial.errors, ErrorsAt(trial.point));
    for (const double error : trial.errors) {
      const double size = std::fabs(error);
      trial.loss += (size < kNoise ? size * size / kNoise / 2 : size - kNoise / 2) / kUsualError;
    }
    return trial;
  }

  // The launch time has no slope until it starves some run's GPU, so it is scanned first.
  absl::StatusOr<Trial> Start() {
    ASSIGN_OR_RETURN(Trial best, Try(Point::Zero()));
    for (int step = 1; step <= 8; ++step) {
      Point point = Point::Zero();
      point[IndexOf(&Software::launch_us)] = 0.4 * step;
      ASSIGN_OR_RETURN(Trial trial, Try(point));
      if (trial.loss < best.loss) best = std::move(trial);
    }
    return best;
  }

  absl::StatusOr<Point> Direction(const Trial& from) {
    Eigen::MatrixXd slopes(runs_.size(), kUnknowns);
    Eigen::VectorXd prior(kUnknowns);
    for (int i = 0; i < kUnknowns; ++i) {
      ASSIGN_OR_RETURN(const Errors moved, ErrorsAt(from.point + kDifferenceStep * Point::Unit(i)));
      slopes.col(i) = (moved - from.errors) / kDifferenceStep;
      prior[i] = std::pow(kSoftwareKeys[i].spread, -2);
    }
    const Eigen::VectorXd weights = (from.errors.abs().max(kNoise) * kUsualError).inverse();
    const Eigen::MatrixXd weighted = slopes.transpose() * weights.asDiagonal();
    const Eigen::VectorXd descent = -(weighted * from.errors.matrix()) - prior.cwiseProduct(from.point);
    Eigen::MatrixXd curvature = weighted * slopes;
    curvature.diagonal() += prior;
    for (int i = 0; i < kUnknowns; ++i) {
      // A value that presses against its limit stays there.
      if (descent[i] > 0 && from.point[i] >= Bound(i, kSoftwareKeys[i].limit)) curvature(i, i) = 1e12;
    }
    const Point move = curvature.llt().solve(descent);
    return Point(move * std::min(1.0, kLongestMove / move.lpNorm<Eigen::Infinity>()));
  }

  const Hardware& hardware_;
  std::span<const MeasuredRun> runs_;
  const JobContext& context_;
  JobContext quiet_;
  Errors interference_ = Errors::Zero(std::ssize(runs_));
  // By size. They are kept while the values that they depend on stay the same.
  std::map<uint32_t, std::unique_ptr<training::SizedCluster>> clusters_;
  std::array<double, 3> cluster_values_{};
};

absl::Status ScoreOnLargestRuns(const Hardware& hardware, std::vector<MeasuredRun> runs, const JobContext& context,
                                v1::RunsCalibration& record, Warnings& warnings) {
  constexpr std::ptrdiff_t kFewestToFit = 3;
  const auto largest = std::ranges::stable_partition(
      runs, [&](const MeasuredRun& run) { return run.layout.world() < record.largest_world(); });
  if (largest.begin() - runs.begin() < kFewestToFit) {
    warnings.Add("fewer than ", kFewestToFit, " runs have fewer GPUs than the largest, so nothing shows how well ",
                 "the fit carries over to more GPUs");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Point point, RunsFitter(hardware, {runs.begin(), largest.begin()}, context).Fit("checking"));
  ASSIGN_OR_RETURN(const Errors errors,
                   RunsFitter(hardware, {largest.begin(), largest.end()}, context).SimulatedErrorsAt(point));
  record.set_held_out_error(MeanError(errors));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::CalibrateRunsResult> CalibrateRuns(const v1::CalibrateRunsRequest& request,
                                                      const JobContext& context) {
  constexpr double kPoorFit = 0.15;
  if (request.cluster().source_case() == v1::ClusterSource::SOURCE_NOT_SET) {
    return BadInput("say what the runs ran on, such as --cluster dgx-a100");
  }
  Warnings warnings;
  ASSIGN_OR_RETURN(const Hardware hardware,
                   training::ReadHardware(request.cluster(), nullptr, context.files, warnings));
  ASSIGN_OR_RETURN(const std::vector<MeasuredRun> runs, training::ReadRuns(request.runs(), context.files, warnings));
  RunsFitter fitter(hardware, runs, context);
  ASSIGN_OR_RETURN(const Errors before, At(request.runs().name(), fitter.SimulatedErrorsAt(Point::Zero())));
  ASSIGN_OR_RETURN(const Point point, fitter.Fit("fitting"));
  ASSIGN_OR_RETURN(const Errors after, fitter.SimulatedErrorsAt(point));

  v1::CalibrateRunsResult result;
  v1::RunsCalibration& record = *result.mutable_calibration()->mutable_runs();
  record.set_cluster(ToValidUtf8(hardware.name));
  record.set_cluster_text(ToValidUtf8(hardware.text));
  record.set_host_bits_per_second(hardware.host_network_rate * 8e9);
  record.set_runs(static_cast<uint32_t>(runs.size()));
  record.set_preset_error(MeanError(before));
  record.set_fit_error(MeanError(after));
  for (const SoftwareKey& key : kSoftwareKeys) {
    v1::FittedValue& value = *record.add_values();
    value.set_name(key.name);
    value.set_value(std::clamp(fitter.SoftwareAt(point).*key.field, kSmallestSoftwareValue, key.limit));
    value.set_preset(hardware.software.*key.field);
  }
  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    v1::FittedRun& run = *result.add_runs();
    run.set_line(runs[i].line);
    run.set_world(runs[i].layout.world());
    run.set_measured_ms(runs[i].step_ns / 1e6);
    run.set_predicted_ms(run.measured_ms() * std::exp(after[i]));
    record.set_largest_world(std::max(record.largest_world(), run.world()));
  }
  RETURN_IF_ERROR(ScoreOnLargestRuns(hardware, runs, context, record, warnings));
  if (record.fit_error() > kPoorFit) {
    warnings.Add(
        absl::StrFormat("the fit is still %.0f%% off; check the cluster, the unit of time, and the columns "
                        "recompute and attention",
                        100 * record.fit_error()));
  }
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::calibration
