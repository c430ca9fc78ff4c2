#pragma once

#include <algorithm>
#include <string>

#include "engine/calibration/calibration.h"
#include "engine/simulate/simulate.h"
#include "google/protobuf/text_format.h"
#include "tests/support/matchers.h"
#include "tests/support/memory_job.h"

namespace orrery {

inline constexpr const char* kSmallGpt = "hidden=1024,heads=16,layers=8,seq=512,vocab=4096";

// `layout` and `rest` are in protobuf's text format.
inline v1::SimulateRequest ModelRequest(const std::string& dimensions, const std::string& layout,
                                        const std::string& rest = "") {
  v1::SimulateRequest request;
  request.mutable_cluster()->set_preset("dgx-a100");
  EXPECT_TRUE(
      google::protobuf::TextFormat::MergeFromString(absl::StrCat("model { layout {", layout, "} } ", rest), &request));
  if (dimensions.find('=') == std::string::npos) {
    request.mutable_model()->set_preset(dimensions);
  } else {
    request.mutable_model()->set_dimensions(dimensions);
  }
  return request;
}

inline absl::StatusOr<v1::SimulateResult> TryToSimulate(const v1::SimulateRequest& request) {
  MemoryJob job;
  return simulate::Simulate(request, job.context());
}

inline v1::SimulateResult Simulated(const v1::SimulateRequest& request) {
  const absl::StatusOr<v1::SimulateResult> result = TryToSimulate(request);
  EXPECT_THAT(result, IsOk()) << request.ShortDebugString();
  return result.value_or(v1::SimulateResult());
}

// A part of the step, in ms.
inline double TimeIn(const v1::SimulateResult& result, std::string_view name) {
  const auto& shares = result.training().breakdown();
  const auto found = std::ranges::find(shares, name, &v1::TimeShare::name);
  return found == shares.end() ? 0 : found->time_ms();
}

}  // namespace orrery
