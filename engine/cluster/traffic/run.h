// One collective in progress.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/traffic/chunk_queues.h"
#include "engine/cluster/traffic/mailbox.h"
#include "engine/cluster/traffic/request.h"

namespace orrery::cluster {

// What all runs share.
struct RunContext {
  const Scenario& scenario;
  Agenda& agenda;
  Mailbox& mailbox;
  bool port_per_message;
  ChunkQueues queues;
  std::vector<Completion> completions;
  uint64_t timers = 0;
  uint64_t lifted_limits = 0;
  std::optional<Rank> convoy_rank;
};

class Run {
 public:
  // The run's events name it as `owner`.
  Run(const Plan& plan, uint32_t owner, RunContext& context)
      : plan_(plan), context_(context), owner_(owner), tickets_(plan.members.size()) {}
  virtual ~Run() = default;

  void Join(uint32_t member, Ticket ticket);
  void Handle(const Event& event);

  // Lets its chunks pass all queues from now on; with just one more slot, it would soon be stuck again.
  // False if none waits.
  virtual bool LiftChunkLimit() { return false; }

  const Plan& plan() const { return plan_; }
  bool all_joined() const { return joined_ == tickets_.size(); }
  bool still() const { return outstanding_ == 0; }
  bool done() const { return finished_ == tickets_.size() && still(); }

  // How many members' worth of the work has been done and not yet reported as completions.
  double partial_work() const;

 protected:
  virtual void Begin(uint32_t member) = 0;
  virtual void OnEvent(const Event& event) = 0;

  RunContext& context() const { return context_; }

  // Events come back with the `subject` and `detail` given here. `lane` picks a lasting connection to the peer.
  void Send(Address address, Bytes bytes, uint32_t lane, uint32_t subject, uint32_t detail);
  [[nodiscard]] bool Receive(Address address, uint32_t subject, uint32_t detail);
  void Stream(Rank source, Rank destination, Bytes bytes, double pace_ns);
  void StartTimer(Nanos delay, uint32_t subject, uint32_t detail);
  void Finish(uint32_t member);

 private:
  const Plan& plan_;
  RunContext& context_;
  uint32_t owner_;
  std::vector<Ticket> tickets_;
  uint32_t joined_ = 0;
  uint32_t finished_ = 0;
  uint64_t outstanding_ = 0;  // timers and undelivered sends
  uint64_t sent_ = 0;
  absl::flat_hash_map<uint64_t, uint16_t> sent_by_pair_;
};

// A higher `priority` gets a slot first.
std::unique_ptr<Run> MakeChunkedRun(const Plan& plan, uint32_t owner, int64_t priority, RunContext& context);
std::unique_ptr<Run> MakeStreamRun(const Plan& plan, uint32_t owner, RunContext& context);
std::unique_ptr<Run> MakeCustomRun(const Plan& plan, uint32_t owner, RunContext& context);

}  // namespace orrery::cluster
