#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"
#include "engine/training/layout.h"

namespace orrery::v1 {
class CalibrateRunsRequest;
}

namespace orrery::training {

struct MeasuredRun {
  int line = 0;
  Model model;
  Layout layout;
  double step_ns = 0;       // 0 if it has no time
  double memory_bytes = 0;  // 0 if it is not given
  bool out_of_memory = false;
};

// A table of iteration times; docs/training.md lists its columns. At least one run has a time.
absl::StatusOr<std::vector<MeasuredRun>> ReadRuns(const v1::CalibrateRunsRequest& request, const Framework& framework,
                                                  FileSource& files, Warnings& warnings);

}  // namespace orrery::training
