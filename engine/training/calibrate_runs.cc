// Fits the logarithms of a cluster's software values to the logarithms of measured times.
//
// The loss is absolute beyond a few per cent, so that a run which was disturbed or short of memory cannot drag the
// fit. A Gaussian prior holds each value at the cluster file's own where the runs say nothing about it. The minimum is
// found by reweighted Gauss-Newton steps.
#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/core/parallel.h"
#include "engine/training/runs_table.h"
#include "engine/training/schedule.h"
#include "engine/training/training.h"
#include "orrery/v1/planning.pb.h"

namespace orrery::training {
namespace {

constexpr size_t kUnknowns = std::size(kSoftwareKeys);
constexpr double kNoise = 0.03;           // the loss is quadratic below this
constexpr double kUsualError = 0.05;      // weighs the runs against the prior
constexpr double kDifferenceStep = 0.02;  // wide enough to see past the corner of a max()
constexpr double kLongestMove = 0.5;
constexpr int kMostRounds = 25;

// The logarithm of each value over the cluster file's.
using Point = std::array<double, kUnknowns>;
using Errors = std::vector<double>;  // by run: the logarithm of predicted over measured

// Gaussian elimination; the matrix is positive definite.
Point Solve(std::array<Point, kUnknowns> matrix, Point right) {
  for (size_t i = 0; i < kUnknowns; ++i) {
    for (size_t row = 0; row < kUnknowns; ++row) {
      if (row == i) continue;
      const double factor = matrix[row][i] / matrix[i][i];
      for (size_t column = 0; column < kUnknowns; ++column) matrix[row][column] -= factor * matrix[i][column];
      right[row] -= factor * right[i];
    }
  }
  for (size_t i = 0; i < kUnknowns; ++i) right[i] /= matrix[i][i];
  return right;
}

double MeanError(const Errors& errors) {
  double sum = 0;
  for (const double error : errors) sum += std::fabs(std::expm1(error));
  return sum / static_cast<double>(errors.size());
}

class Fitter {
 public:
  Fitter(const Hardware& hardware, std::span<const MeasuredRun> runs, const JobContext& context)
      : hardware_(hardware),
        runs_(runs),
        context_(context),
        quiet_{
            .files = context.files, .artifacts = context.artifacts, .stop = context.stop, .threads = context.threads} {}

  Software SoftwareAt(const Point& point) const {
    Software software = hardware_.software;
    for (size_t i = 0; i < kUnknowns; ++i) software.*kSoftwareKeys[i].field *= std::exp(point[i]);
    return software;
  }

  absl::StatusOr<Errors> ErrorsAt(const Point& point) const {
    constexpr int64_t kRunsInTask = 32;
    Hardware hardware = hardware_;
    hardware.software = SoftwareAt(point);
    Errors errors(runs_.size());
    const int64_t count = std::ssize(runs_);
    RETURN_IF_ERROR(ParallelFor(quiet_, "", (count + kRunsInTask - 1) / kRunsInTask, [&](int64_t task) -> absl::Status {
      for (int64_t i = task * kRunsInTask; i < std::min(count, (task + 1) * kRunsInTask); ++i) {
        HostPrices prices(LinksOf(hardware), runs_[i].layout);
        ASSIGN_OR_RETURN(const Program program, MakeProgram(runs_[i].model, runs_[i].layout, hardware, prices));
        errors[i] = std::log(static_cast<double>(StepTime(program)) / runs_[i].step_ns);
      }
      return absl::OkStatus();
    }));
    return errors;
  }

  absl::StatusOr<Point> Fit(std::string_view stage) const {
    ASSIGN_OR_RETURN(Trial best, Start());
    for (int round = 0; round < kMostRounds; ++round) {
      context_.progress(stage, static_cast<double>(round) / kMostRounds);
      ASSIGN_OR_RETURN(const Point move, Direction(best));
      const double before = best.loss;
      for (const double length : {1.0, 0.5, 0.2}) {
        Point point;
        for (size_t i = 0; i < kUnknowns; ++i) point[i] = best.point[i] + length * move[i];
        ASSIGN_OR_RETURN(Trial trial, Try(point));
        if (trial.loss >= best.loss) continue;
        best = std::move(trial);
        break;
      }
      if (best.loss >= before * (1 - 2e-4)) break;
    }
    return best.point;
  }

 private:
  struct Trial {
    Point point;
    Errors errors;
    double loss = 0;
  };

  double Bound(size_t i, double value) const { return std::log(value / hardware_.software.*kSoftwareKeys[i].field); }

  absl::StatusOr<Trial> Try(Point point) const {
    Trial trial;
    for (size_t i = 0; i < kUnknowns; ++i) {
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
  absl::StatusOr<Trial> Start() const {
    const auto launch = std::ranges::find(kSoftwareKeys, &Software::launch_us, &SoftwareKey::field) - kSoftwareKeys;
    ASSIGN_OR_RETURN(Trial best, Try({}));
    for (int step = 1; step <= 8; ++step) {
      Point point{};
      point[launch] = 0.4 * step;
      ASSIGN_OR_RETURN(Trial trial, Try(point));
      if (trial.loss < best.loss) best = std::move(trial);
    }
    return best;
  }

  absl::StatusOr<Point> Direction(const Trial& from) const {
    std::array<Errors, kUnknowns> slopes;
    for (size_t i = 0; i < kUnknowns; ++i) {
      Point point = from.point;
      point[i] += kDifferenceStep;
      ASSIGN_OR_RETURN(slopes[i], ErrorsAt(point));
      for (size_t run = 0; run < runs_.size(); ++run)
        slopes[i][run] = (slopes[i][run] - from.errors[run]) / kDifferenceStep;
    }
    std::array<Point, kUnknowns> curvature{};
    Point descent{};
    for (size_t i = 0; i < kUnknowns; ++i) {
      curvature[i][i] = std::pow(kSoftwareKeys[i].spread, -2);
      descent[i] = -from.point[i] * curvature[i][i];
      for (size_t run = 0; run < runs_.size(); ++run) {
        const double weighted = slopes[i][run] / std::max(std::fabs(from.errors[run]), kNoise) / kUsualError;
        descent[i] -= weighted * from.errors[run];
        for (size_t j = 0; j < kUnknowns; ++j) curvature[i][j] += weighted * slopes[j][run];
      }
      // A value that presses against its limit stays there.
      if (descent[i] > 0 && from.point[i] >= Bound(i, kSoftwareKeys[i].limit)) curvature[i][i] = 1e12;
    }
    Point move = Solve(curvature, descent);
    double longest = kLongestMove;
    for (const double part : move) longest = std::max(longest, std::fabs(part));
    for (double& part : move) part *= kLongestMove / longest;
    return move;
  }

  const Hardware& hardware_;
  std::span<const MeasuredRun> runs_;
  const JobContext& context_;
  JobContext quiet_;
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
  ASSIGN_OR_RETURN(const Point point, Fitter(hardware, {runs.begin(), largest.begin()}, context).Fit("checking"));
  ASSIGN_OR_RETURN(const Errors errors, Fitter(hardware, {largest.begin(), largest.end()}, context).ErrorsAt(point));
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
  ASSIGN_OR_RETURN(const Hardware hardware, ReadHardware(request.cluster(), nullptr, context.files, warnings));
  ASSIGN_OR_RETURN(const std::vector<MeasuredRun> runs, ReadRuns(request.runs(), context.files, warnings));
  const Fitter fitter(hardware, runs, context);
  ASSIGN_OR_RETURN(const Errors before, At(request.runs().name(), fitter.ErrorsAt({})));
  ASSIGN_OR_RETURN(const Point point, fitter.Fit("fitting"));
  ASSIGN_OR_RETURN(const Errors after, fitter.ErrorsAt(point));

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
  for (size_t i = 0; i < runs.size(); ++i) {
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

}  // namespace orrery::training
