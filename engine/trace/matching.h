// Pairs up the ranks' collectives, and separates each one's transfer from its wait.
//
// A collective's kernel runs until the last member has arrived, so the shortest of its instances is the transfer.
// Where members were not recorded, that is only an upper bound, which the fastest collective of the same kind and at
// least the same size tightens.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"
#include "engine/trace/run.h"
#include "engine/trace/steps.h"

namespace orrery::trace {

using TracedGroup = cluster::Group;

// One collective, or one send with its receive.
struct Exchange {
  struct Member {
    uint32_t trace;
    uint32_t communication;
  };

  uint32_t group = 0;
  CollectiveKind kind = CollectiveKind::kAllReduce;  // a pair's is a broadcast
  std::optional<Bytes> size;                         // as nccl-tests counts it
  uint32_t step = 0;
  std::vector<Member> members;  // those that were recorded

  Nanos last_start = 0;  // on the common clock
  Nanos shortest = 0;
  Nanos transfer = 0;  // the rest of `shortest` is a wait for ranks that were not recorded
};

struct Matching {
  std::vector<TracedGroup> groups;
  std::vector<Exchange> exchanges;

  // By trace and communication. kNone for one outside the steps, of an unknown kind, or whose peer is not known.
  std::vector<std::vector<uint32_t>> exchange_of;

  // By trace: added to its times, gives the common clock. Hosts' clocks differ, but all-reduces end together.
  std::vector<Nanos> clock_shift;
};

// Fails if the ranks of a group disagree on its collectives.
absl::StatusOr<Matching> MatchCommunications(const Run& run, const WholeSteps& steps, Warnings& warnings);

}  // namespace orrery::trace
