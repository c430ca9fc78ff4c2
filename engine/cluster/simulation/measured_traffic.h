#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "engine/cluster/config/measured_network.h"
#include "engine/cluster/simulation/collective_ledger.h"
#include "engine/cluster/simulation/stall_report.h"

namespace orrery::cluster {

// All communication of a simulation on a MeasuredNetwork. Not thread-safe.
class MeasuredTraffic {
 public:
  struct Party {
    uint32_t slot;  // the caller's number for the operation
    RankOp at;
  };

  // Told when an operation will end, and what it last waited for, as soon as that is known.
  using End = absl::FunctionRef<void(uint32_t slot, Nanos time, const CriticalPath& cause)>;

  MeasuredTraffic(const MeasuredNetwork& network, const Workload& workload) : network_(network), workload_(workload) {}

  // `party` has just joined `instance` in the ledger.
  absl::Status Join(Party party, const CollectiveLedger::Instance& instance, End end);

  // A send or a receive.
  absl::Status Post(Party party, const Op& op, Nanos now, const CriticalPath& path, End end);

  std::vector<RankOp> Unmatched() const;

 private:
  struct Posted {
    Party party;
    bool is_send;
    Nanos arrival;
    CriticalPath path;
  };

  const MeasuredNetwork& network_;
  const Workload& workload_;
  absl::flat_hash_map<const CollectiveLedger::Instance*, std::vector<uint32_t>> joined_;
  // By sender, receiver and tag; only sends or only receives, the oldest first.
  std::map<std::tuple<Rank, Rank, int32_t>, std::deque<Posted>> posted_;
};

}  // namespace orrery::cluster
