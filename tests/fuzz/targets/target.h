// A fuzz target gives any bytes to one parser, or to each of a family. docs/hardening.md lists them.
#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  // Whether a parser accepted the input. Aborts if one broke a promise.
  bool (*read)(std::string_view input);
  // Good inputs, from which the fuzzer starts.
  Seeds (*seeds)();
};

std::vector<Target> AllTargets();
std::vector<Target> ClusterTargets();
std::vector<Target> MeasurementTargets();
std::vector<Target> PlanningTargets();
std::vector<Target> GnnTargets();
std::vector<Target> ProgramTargets();
std::vector<Target> ServiceTargets();

void Require(bool holds, std::string_view detail = "", std::source_location where = std::source_location::current());

// Requires that an error blames the input and says why.
bool Accepted(const absl::Status& status, std::source_location where = std::source_location::current());

template <typename T>
bool Accepted(const absl::StatusOr<T>& result, std::source_location where = std::source_location::current()) {
  return Accepted(result.status(), where);
}

// What an engine's parser would be given; empty for binary data.
std::string TextOf(std::string_view input);

// A file of the repository, such as "examples/spot/profile.yaml".
std::string SourceFile(std::string_view path);

// Replaces a file in a folder of this process, and returns its path.
std::string ScratchFile(std::string_view name, std::string_view bytes);

}  // namespace orrery::fuzz
