// What a simulation measures.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/cluster/config/collective_model.h"
#include "engine/cluster/routing/router.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::cluster {

// The chain of operations that led up to a moment, summed by kind. Each operation hands its own on to those that
// it lets start, so nothing has to be kept for a walk back.
class CriticalPath {
 public:
  static constexpr int kKindCount = kCollectiveKindCount + 7;
  static std::string_view KindName(int kind);

  // Counts all time from the path's end until `now` as spent in `op`.
  void Extend(const Op& op, Nanos now) {
    by_kind_[KindOf(op)] += now - end_;
    end_ = now;
  }

  Nanos end() const { return end_; }
  Nanos time_in(int kind) const { return by_kind_[kind]; }

  static int KindOf(const Op& op) {
    switch (op.kind) {
      case OpKind::kCollective:
        return op.subject == Subject::kMessage ? kCollectiveKindCount + 3 : static_cast<int>(op.collective);
      case OpKind::kCompute:
        return kCollectiveKindCount;
      case OpKind::kHostCompute:
      case OpKind::kMarker:
        return kCollectiveKindCount + 1;
      case OpKind::kMemory:
        return kCollectiveKindCount + 2;
      case OpKind::kDelay:
        return kCollectiveKindCount + 4 + static_cast<int>(op.delay);
      default:
        return kCollectiveKindCount + 3;
    }
  }

 private:
  Nanos end_ = 0;
  std::array<Nanos, kKindCount> by_kind_{};
};

inline std::string_view CriticalPath::KindName(int kind) {
  constexpr std::array<std::string_view, 7> kOthers = {"compute", "host", "memory",          "send_receive",
                                                       "gap",     "copy", "unrecorded_ranks"};
  return kind < kCollectiveKindCount ? NameOf(static_cast<CollectiveKind>(kind)) : kOthers[kind - kCollectiveKindCount];
}

// Each time is the length of a union: operations that overlap count once.
struct RankOutcome {
  Nanos wall = 0;
  Nanos compute = 0;
  Nanos host = 0;
  Nanos communication = 0;
  Nanos memory = 0;

  bool operator==(const RankOutcome&) const = default;
};

struct CollectiveOutcome {
  Rank first_rank = 0;
  const Op* op = nullptr;  // of that rank
  GroupId group = 0;
  uint32_t members = 0;  // that exchange data with each other: fewer than the group if it spans only some dimensions
  Nanos first_start = 0;
  Nanos last_start = 0;
  Nanos end = 0;
  nccl::Choice choice;
  uint32_t copies = 1;  // the groups that it stands for in a folded run
};

inline constexpr size_t kBusiestLinks = 10;

struct LinkOutcome {
  Link link;
  bool from_switch = false;
  bool to_switch = false;
  double bytes = 0;
};

struct OpSpan {
  Rank rank = 0;
  const Op* op = nullptr;
  Nanos start = 0;
  Nanos end = 0;
};

struct PacketActivity;

// Points into the scenario's workload.
struct Outcome {
  std::vector<RankOutcome> ranks;
  CriticalPath critical_path;  // ends at the wall time
  std::vector<CollectiveOutcome> collectives;
  std::vector<LinkOutcome> links;                 // those that carried traffic; in closed form, only the busiest
  std::vector<OpSpan> spans;                      // of the ranks that were asked for, in order of their ends
  std::shared_ptr<const PacketActivity> packets;  // only from the packet network

  // From the workload's step marks, if it has any: the earliest rank's start, and the latest rank's end of each step.
  std::optional<Nanos> first_step_start;
  std::vector<Nanos> step_ends;

  // Only of a symmetric workload: by graph, the cost of each exchange on the ranks where it is slowest.
  std::vector<std::map<ExchangeKey, Cost>> costs;
  uint32_t simulated_ranks = 0;  // fewer than all if the run was folded

  uint64_t events = 0;
  uint64_t messages = 0;
  uint64_t reused_bursts = 0;
  uint64_t skipped_packets = 0;
  uint64_t reused_transients = 0;

  // Only from the flow network: a rank at which it has met what it cannot follow. See UnstableRank().
  std::optional<Rank> unstable_rank;
};

}  // namespace orrery::cluster
