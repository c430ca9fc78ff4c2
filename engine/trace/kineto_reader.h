// Reads the JSON of PyTorch's profiler. docs/traces.md says which events are used.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"
#include "engine/trace/trace.h"

namespace orrery::trace {

inline constexpr Bytes kLargestEvent = 64 * kMiB;
inline constexpr size_t kMostKeptEvents = 64'000'000;

struct ReadOptions {
  std::stop_token stop;
  std::function<void(double fraction)> progress = [](double) {};
};

// `content` is plain or gzip. Gives one trace, or each rank's if the file merges several, and none for JSON of another
// kind, such as an execution trace. A trace that is empty, cut short or damaged beyond repair, or another tool's
// profile, is an error that names `file`.
absl::StatusOr<std::vector<Trace>> ReadKineto(std::string_view file, const FileContent& content,
                                              const ReadOptions& options, Warnings& warnings);

}  // namespace orrery::trace
