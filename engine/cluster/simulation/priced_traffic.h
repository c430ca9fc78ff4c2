#pragma once

#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "engine/cluster/config/collective_model.h"
#include "engine/cluster/simulation/collective_ledger.h"
#include "engine/cluster/simulation/ports.h"
#include "engine/cluster/simulation/stall_report.h"
#include "engine/core/slot_pool.h"

namespace orrery::cluster {

// All communication of a simulation in which a CollectiveModel gives the times. Exchanges that a rank runs at once
// share its ports, if the model says what they need. Not thread-safe.
class PricedTraffic {
 public:
  struct Party {
    uint32_t slot;  // the caller's number for the operation
    RankOp at;
  };
  // Told when an operation will end, and what it last waited for, as soon as that is known.
  using End = absl::FunctionRef<void(uint32_t slot, Nanos time, const CriticalPath& cause)>;

  PricedTraffic(const CollectiveModel& model, const Workload& workload);

  // `party` has just joined `instance` in the ledger.
  absl::Status Join(Party party, CollectiveLedger::Instance& instance, End end);

  // A send or a receive.
  absl::Status Post(Party party, const Op& op, Nanos now, const CriticalPath& path, End end);

  // kNever if every end is known.
  Nanos NextTime() const { return ports_ ? ports_->NextTime() : kNever; }
  void Advance(Nanos now, End end);

  std::vector<RankOp> Unmatched() const;

 private:
  // A collective, or a send with its receive.
  struct Transfer {
    std::vector<uint32_t> slots;  // that still have to be told of its end
    CriticalPath cause;
    Nanos end = 0;  // the earliest, until no part is left
    Nanos tail = 0;
    uint32_t parts_left = 0;
    bool lacks_receive = false;
  };
  struct Posted {
    Party party;
    bool is_send;
    uint32_t transfer;  // of a send
  };

  void Start(uint32_t id, Nanos now, const Cost& cost, std::span<const Rank> senders, End end);
  // Once its end is known.
  void Announce(uint32_t id, Nanos now, End end);

  const CollectiveModel& model_;
  const Workload& workload_;
  bool can_overlap_;
  std::optional<Ports> ports_;  // made when first needed
  SlotPool<Transfer> transfers_;
  absl::flat_hash_map<const CollectiveLedger::Instance*, uint32_t> joined_;
  // By sender, receiver and tag; only sends or only receives, the oldest first.
  std::map<std::tuple<Rank, Rank, int32_t>, std::deque<Posted>> posted_;
  std::vector<uint32_t> ended_;
};

}  // namespace orrery::cluster
