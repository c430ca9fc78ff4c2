// The communication on one part of a fabric, with the shortcut that a burst is simulated only once.
//
// A burst is logged as its requests and completions, at times from its start. While a later burst's requests follow
// a log, its completions are read from there. When one differs, or fails to come on time, the requests so far are
// simulated after all and the burst goes on from that state. So the shortcut never changes a result.
// Not thread-safe.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/network/packet_activity.h"
#include "engine/cluster/traffic/burst_simulator.h"

namespace orrery::cluster {

// Sums over the bursts that are over.
struct FinishedBursts {
  std::vector<double> bytes_by_link;
  std::shared_ptr<PacketActivity> packets;  // only with the packet network
  FlowDoubts flow_doubts;
  std::optional<Rank> convoy_rank;
  uint64_t lifted_limits = 0;
  uint64_t reused = 0;
  size_t entries_kept = 0;  // in their logs
};

// False where faults strike at random, or at a time of their own.
bool BurstsRecur(const Scenario& scenario);

class Traffic {
 public:
  // Adds each burst to `finished`, which must outlive this object.
  Traffic(const Scenario& scenario, Router& router, EventBudget& budget, ThreadPool& threads, Ticket first_ticket,
          FinishedBursts& finished);

  Ticket next_ticket() const { return next_ticket_; }

  // `now` must not be past NextTime().
  void Start(Nanos now, const Request& request);

  // kNever if nothing can move without a further request.
  Nanos NextTime() const;

  // `now` must be NextTime(), with all requests made that do not depend on the answer. Valid until the next call.
  std::span<const Completion> Advance(Nanos now);

  // When communication last moved. Meaningful once NextTime() is kNever.
  Nanos last_event_time() const { return origin_ + simulator_.now(); }

  double PartialWork() const { return simulator_.PartialWork(); }

  uint64_t messages_sent() const { return simulator_.messages_sent(); }

 private:
  struct Entry {
    Nanos time;
    bool is_request;
    Request request;
    Completion completion;
  };
  struct Log {
    std::vector<Entry> entries;
    TrafficTotals totals;
  };

  void BeginBurst(Nanos now, const Request& first);
  void EndBurst(const TrafficTotals& totals);

  // Keeps the logs whose next entry passes `test`. If none does, simulates everything before `time`.
  template <typename Test>
  void Narrow(Nanos time, Test test);
  void CatchUp(std::span<const Entry> entries, Nanos time);
  void SimulateBefore(Nanos time);

  void ReadCompletions(Nanos time);
  void SimulateCompletions(Nanos time);
  void Record(const Entry& entry);

  EventBudget& budget_;
  FinishedBursts& finished_;
  BurstSimulator simulator_;
  bool shortcuts_;

  bool in_burst_ = false;
  Nanos origin_ = 0;
  Ticket first_ticket_ = 0;
  Ticket next_ticket_;
  std::vector<Completion> completions_;

  absl::flat_hash_map<Request, std::vector<std::unique_ptr<Log>>> logs_by_first_request_;
  std::vector<const Log*> followed_;  // empty while the burst is being simulated
  size_t position_ = 0;
  bool recording_ = false;
  std::vector<Entry> recorded_;
};

}  // namespace orrery::cluster
