// ASTRA-sim's system JSON.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/cluster/config/conventions.h"
#include "engine/cluster/config/system.h"
#include "engine/cluster/fabric/fabric.h"
#include "engine/cluster/nccl/settings.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

inline constexpr double kLongestEndpointDelayNs = 1e9;
inline constexpr double kSlowestMemoryGbPerS = 1e-3;
inline constexpr double kFastestMemoryGbPerS = 1e12;

// A system whose custom algorithms are still paths. The defaults are those of a run without a file.
struct SystemFile {
  System system;
  std::array<std::string, kCollectiveKindCount> custom_prefixes;  // by CollectiveKind; empty if there is none
  std::string per_node_file;
  std::optional<Conventions> conventions;

  // Orrery's own keys, with which a run folder says that collectives ran as NCCL's, and what topology text cannot hold.
  std::optional<nccl::Settings> nccl;
  Domain domain;
  bool adaptive_routing = false;
};

absl::StatusOr<SystemFile> ParseSystemFile(std::string_view file, std::string_view text, Warnings& warnings);

// Reads back to the same.
std::string WriteSystemFile(const SystemFile& file);

// The YAML of "per-node-custom-implementation": the prefix of a custom algorithm, by node id.
absl::StatusOr<std::map<uint64_t, std::string>> ParsePerNodeFile(std::string_view file, std::string_view text);

// True for "localBWAware"; false for "baseline" and "none".
absl::StatusOr<bool> ParseCollectiveOptimization(std::string_view name);

// "astra-sim" or "physical".
absl::StatusOr<Conventions> ParseConventions(std::string_view name);

// "switch", "mesh" or "pcie".
absl::StatusOr<DomainWiring> ParseDomainWiring(std::string_view name);

// Each as the file spells it.
std::string AlgorithmName(const AlgorithmChoice& choice);
std::string ImplementationKey(CollectiveKind kind);
std::string_view SchedulingName(SchedulingPolicy policy);
std::string_view OptimizationName(const System& system);
std::string_view ConventionsName(const Conventions& conventions);

}  // namespace orrery::cluster
