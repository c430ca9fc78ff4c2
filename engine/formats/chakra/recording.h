// The Chakra files of all recorded ranks, read but not yet bound to a world.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"
#include "engine/formats/chakra/reader.h"

namespace orrery::cluster {

struct RecordedRank {
  std::string file;
  uint32_t graph = 0;
  TraceRoles roles;
  uint64_t timed_by_cycles = 0;
};

struct Recording {
  std::vector<Graph> graphs;  // files that differ only in their groups and peers share one
  std::vector<RecordedRank> ranks;
  GroupDefinitions defined_groups;  // by METADATA nodes
};

// `files` are in rank order.
absl::StatusOr<Recording> ReadRecording(std::span<const v1::InputFile* const> files, const ChakraOptions& options,
                                        const JobContext& context, Warnings& warnings);

}  // namespace orrery::cluster
