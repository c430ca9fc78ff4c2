#include "engine/calibration/software_fit.h"

#include <algorithm>
#include <cmath>

#include "Eigen/Cholesky"
#include "Eigen/Core"
#include "base/status.h"

namespace orrery::calibration {
namespace {

using training::Software;
using training::SoftwareKey;

constexpr double kNoise = 0.03;           // the loss is quadratic below this
constexpr double kUsualError = 0.05;      // weighs the runs against the prior
constexpr double kDifferenceStep = 0.02;  // wide enough to see past the corner of a max()
constexpr double kLongestMove = 0.5;
constexpr int kMostRounds = 25;

Eigen::Map<const Eigen::ArrayXd> ArrayOf(const Errors& errors) { return {errors.data(), std::ssize(errors)}; }

}  // namespace

absl::StatusOr<SoftwareFit> SoftwareFitter::Try(Software software) const {
  double loss = 0;
  for (const SoftwareKey& key : keys_) {
    double& value = software.*key.field;
    value = std::clamp(value, training::kSmallestSoftwareValue, key.limit);
    loss += std::pow(std::log(value / prior_.*key.field) / key.spread, 2) / 2;
  }
  ASSIGN_OR_RETURN(Errors errors, errors_of_(software));
  for (const double error : errors) {
    const double size = std::fabs(error);
    loss += (size < kNoise ? size * size / kNoise / 2 : size - kNoise / 2) / kUsualError;
  }
  return SoftwareFit{software, std::move(errors), loss};
}

absl::StatusOr<SoftwareFit> SoftwareFitter::Descend(SoftwareFit best) const {
  for (int round = 0; round < kMostRounds; ++round) {
    ASSIGN_OR_RETURN(const std::vector<double> move, Direction(best));
    const double before = best.loss;
    for (const double length : {1.0, 0.5, 0.2}) {
      Software moved = best.software;
      for (size_t i = 0; i < keys_.size(); ++i) moved.*keys_[i].field *= std::exp(length * move[i]);
      ASSIGN_OR_RETURN(SoftwareFit trial, Try(moved));
      if (trial.loss >= best.loss) continue;
      best = std::move(trial);
      break;
    }
    if (best.loss >= before * (1 - 2e-4)) break;
  }
  return best;
}

absl::StatusOr<std::vector<double>> SoftwareFitter::Direction(const SoftwareFit& from) const {
  const Eigen::Index count = std::ssize(keys_);
  const auto errors = ArrayOf(from.errors);
  Eigen::MatrixXd slopes(errors.size(), count);
  Eigen::VectorXd prior(count);
  Eigen::VectorXd point(count);
  for (Eigen::Index i = 0; i < count; ++i) {
    const SoftwareKey& key = keys_[i];
    Software software = from.software;
    software.*key.field *= std::exp(kDifferenceStep);
    ASSIGN_OR_RETURN(const Errors moved, errors_of_(software));
    slopes.col(i) = (ArrayOf(moved) - errors) / kDifferenceStep;
    prior[i] = std::pow(key.spread, -2);
    point[i] = std::log(from.software.*key.field / prior_.*key.field);
  }
  const Eigen::VectorXd weights = (errors.abs().max(kNoise) * kUsualError).inverse();
  const Eigen::MatrixXd weighted = slopes.transpose() * weights.asDiagonal();
  const Eigen::VectorXd descent = -(weighted * errors.matrix()) - prior.cwiseProduct(point);
  Eigen::MatrixXd curvature = weighted * slopes;
  curvature.diagonal() += prior;
  for (Eigen::Index i = 0; i < count; ++i) {
    // A value that presses against its limit stays there.
    if (descent[i] > 0 && from.software.*keys_[i].field >= keys_[i].limit) curvature(i, i) = 1e12;
  }
  Eigen::VectorXd move = curvature.llt().solve(descent);
  move *= std::min(1.0, kLongestMove / move.lpNorm<Eigen::Infinity>());
  return std::vector<double>(move.begin(), move.end());
}

}  // namespace orrery::calibration
