// Fits the logarithms of some of a cluster's software values to errors that are logarithms too.
//
// The loss is absolute beyond a few per cent, so that a disturbed run cannot drag the fit. A Gaussian prior holds each
// value at the cluster file's own where the runs say nothing about it. The minimum is found by reweighted Gauss-Newton
// steps.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/training/hardware.h"

namespace orrery::calibration {

using Errors = std::vector<double>;  // by run: the logarithm of predicted over measured, or the like

struct SoftwareFit {
  training::Software software;
  Errors errors;
  double loss = 0;
};

class SoftwareFitter {
 public:
  using ErrorsOf = std::function<absl::StatusOr<Errors>(const training::Software&)>;

  SoftwareFitter(const training::Software& prior, std::span<const training::SoftwareKey> keys, ErrorsOf errors_of)
      : prior_(prior), keys_(keys), errors_of_(std::move(errors_of)) {}

  // Holds the values to their limits first.
  absl::StatusOr<SoftwareFit> Try(training::Software software) const;

  // To the nearest minimum.
  absl::StatusOr<SoftwareFit> Descend(SoftwareFit best) const;

 private:
  // In the logarithm of each value.
  absl::StatusOr<std::vector<double>> Direction(const SoftwareFit& from) const;

  const training::Software prior_;
  const std::span<const training::SoftwareKey> keys_;
  const ErrorsOf errors_of_;
};

}  // namespace orrery::calibration
