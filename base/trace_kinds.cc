#include "base/trace_kinds.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace orrery {
namespace {

constexpr std::string_view kUsePyTorch = "record the job with PyTorch's profiler, and pass its JSON";
constexpr std::string_view kDescribeModel = "describe the model with `model` or `dimensions`";

struct OtherProfile {
  std::string_view what;
  std::string_view remedy;
  std::array<std::string_view, 3> endings;
  std::array<std::string_view, 5> starts;
  std::array<std::string_view, 3> contents;
};

// The first that fits counts.
constexpr OtherProfile kOtherProfiles[] = {
    {"an Nsight Systems report", kUsePyTorch, {".nsys-rep", ".qdrep", ".qdstrm"}, {}, {"CUPTI_ACTIVITY_KIND_"}},
    {"an Nsight Compute report", kUsePyTorch, {".ncu-rep"}},
    {"a profile of JAX or TensorFlow", kDescribeModel, {".xplane.pb"}, {}, {"\"/host:CPU", "\"/device:"}},
    {"a profile of rocprof",
     kUsePyTorch,
     {".rpd", "_results.db", "_results.pftrace"},
     {},
     {"\"rocprofiler-sdk-tool\"", "CPU HIP API", "rocpd_"}},
    {"a database, as Nsight Systems and rocprof export them", kUsePyTorch, {".sqlite"}, {"SQLite format 3"}},
    {"a Perfetto trace", kUsePyTorch, {".pftrace", ".perfetto-trace"}},
    {"a text workload of ASTRA-sim 1 or SimAI",
     "convert it with `chakra_converter Text`",
     {},
     {"DATA", "MODEL", "MICRO", "HYBRID_", "DISTRIBUTED_INFERENCE"}},
};

}  // namespace

bool IsOptimizerKernel(std::string_view name) {
  constexpr std::string_view kParts[] = {"multi_tensor_apply", "adam_",           "adamw",        "fusedadam",
                                         "optimizer",          "_sharded_weight", "_sharded_grad"};
  return std::ranges::any_of(kParts, [&](std::string_view part) { return absl::StrContainsIgnoreCase(name, part); });
}

absl::Status RefuseOtherProfile(std::string_view file, std::string_view head) {
  head = absl::StripLeadingAsciiWhitespace(head.substr(0, 4096));
  const bool has_text = head.starts_with('{') || head.starts_with('[') || head.starts_with("SQLite");
  const auto any = [](const auto& marks, auto fits) {
    return std::ranges::any_of(marks, [&](std::string_view mark) { return !mark.empty() && fits(mark); });
  };
  for (const OtherProfile& other : kOtherProfiles) {
    if (any(other.endings, [&](std::string_view mark) { return absl::EndsWithIgnoreCase(file, mark); }) ||
        any(other.starts, [&](std::string_view mark) { return head.starts_with(mark); }) ||
        any(other.contents, [&](std::string_view mark) { return has_text && absl::StrContains(head, mark); })) {
      return BadInput(file, ": is ", other.what, ", which Orrery does not read; ", other.remedy);
    }
  }
  return absl::OkStatus();
}

}  // namespace orrery
