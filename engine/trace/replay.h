// A traced run as graphs of work and what it waits for, with no recorded start time left in them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/job_context.h"
#include "engine/trace/diagnosis.h"
#include "engine/trace/draft.h"

namespace orrery::trace {

// What the run really did, for a simulation to be compared with. In ns.
struct Measurement {
  // The times between the ends of consecutive steps, each on its latest rank; with one step, its length.
  std::vector<double> steps;
  uint32_t step_count = 0;

  // For a step, on the rank that has most.
  double compute = 0;
  double communication = 0;

  // For each rank and step, the time that it did not spend waiting for communication.
  std::vector<double> own_times;
};

struct Replay {
  uint32_t world = 0;
  std::vector<RankGraph> ranks;  // the recorded ones, ascending
  std::vector<TracedGroup> groups;
  std::vector<Exchange> exchanges;

  Measurement measured;
  double unexplained_share = 0;  // of the traced time, on average over the ranks
  std::vector<Finding> findings;

  // Names the first collective whose size or kind is unknown; empty if there is none.
  std::string first_unknown;
  uint32_t unpaired_transfers = 0;  // sends and receives whose peer is unknown or was not recorded
  uint32_t custom_kernels = 0;      // that communicate, but not with a known size and group

  bool complete() const { return ranks.size() == world; }
};

absl::StatusOr<Replay> ReadReplay(const v1::KinetoTraces& request, const JobContext& context, Warnings& warnings);

absl::StatusOr<Replay> ReplayOf(Run run, const JobContext& context, Warnings& warnings);

// An error unless every collective has a size. `need` says what for: "`comm_scale`".
absl::Status RequireSizes(const Replay& replay, std::string_view need, Warnings& warnings);

}  // namespace orrery::trace
