#include "engine/cluster/traffic/burst_simulator.h"

#include <algorithm>
#include <utility>

#include "engine/cluster/network/analytical_network.h"
#include "engine/cluster/network/flow_network.h"
#include "engine/cluster/network/packet/packet_network.h"

namespace orrery::cluster {
namespace {

// Owns the sends and receives of the workload itself. The subject of their events is a ticket.
constexpr uint32_t kWorkloadOwner = UINT32_MAX;

std::unique_ptr<Network> MakeNetwork(const Scenario& scenario, Router& router, Agenda& agenda, EventBudget& budget,
                                     ThreadPool& threads) {
  if (scenario.backend == Backend::kPacket) return MakePacketNetwork(scenario, router, agenda, budget, threads);
  if (scenario.backend == Backend::kFlow) {
    return MakeFlowNetwork(scenario.transport, scenario.conventions.whole_ns_packets, router, agenda, budget);
  }
  const Contention uncongested = scenario.conventions.free_bandwidth ? Contention::kNone : Contention::kCutThrough;
  return MakeAnalyticalNetwork(scenario.congestion_aware ? Contention::kStoreAndForward : uncongested, router, agenda,
                               budget);
}

}  // namespace

BurstSimulator::BurstSimulator(const Scenario& scenario, Router& router, EventBudget& budget, ThreadPool& threads)
    : budget_(budget),
      network_(MakeNetwork(scenario, router, agenda_, budget, threads)),
      mailbox_(*network_, scenario.system.rendezvous),
      context_{.scenario = scenario,
               .agenda = agenda_,
               .mailbox = mailbox_,
               .port_per_message = scenario.conventions.path_per_message && router.has_choices(),
               .queues = ChunkQueues(scenario)},
      runs_on_rank_(scenario.workload.world()) {}

void BurstSimulator::Start(Nanos time, Ticket ticket, const Request& request) {
  // Only wake-ups that a network has since replaced can be left, and they may lie before `time`.
  if (!moving()) agenda_.Reset();
  agenda_.AdvanceTo(time);
  unsettled_ = true;
  if (request.kind == OpKind::kCollective) return Join(ticket, request);

  const Event event{.owner = kWorkloadOwner, .subject = static_cast<uint32_t>(ticket)};
  if (request.kind == OpKind::kReceive) {
    const Address address{kWorkloadOwner, request.peer, request.rank, static_cast<uint32_t>(request.tag),
                          static_cast<uint64_t>(request.bytes)};
    if (const std::optional<Event> sent = mailbox_.Receive(address, event))
      context_.completions.push_back({ticket, sent->subject});
  } else if (request.plan == nullptr) {
    Send(request, event.subject);
  } else {
    // NCCL's latency comes first, so that the message's arrival ends both sides.
    const nccl::Timing& timing = request.plan->nccl->timing;
    const uint32_t slot = delayed_sends_.Acquire();
    delayed_sends_[slot] = request;
    ++context_.timers;
    agenda_.Push(time + RoundNanos(timing.tail_ns - 2 * timing.load.longest_path_ns),
                 {EventKind::kTimer, kWorkloadOwner, event.subject, slot});
  }
}

void BurstSimulator::Send(const Request& request, uint32_t ticket) {
  const Address address{kWorkloadOwner, request.rank, request.peer, static_cast<uint32_t>(request.tag),
                        static_cast<uint64_t>(request.bytes)};
  const Event delivered{.owner = kWorkloadOwner, .subject = ticket};
  if (request.plan == nullptr) return mailbox_.Send(address, request.bytes, kFirstSourcePort, delivered);
  const nccl::Timing& timing = request.plan->nccl->timing;
  mailbox_.Send(address, std::llround(timing.wire_bytes), kFirstSourcePort, delivered, timing.pace_ns);
}

void BurstSimulator::Join(Ticket ticket, const Request& request) {
  const Plan& plan = *request.plan;
  if (request.since_first == 0) {
    const uint32_t owner = slots_.Acquire();
    slots_[owner] = {plan.nccl                ? MakeStreamRun(plan, owner, context_)
                     : plan.custom != nullptr ? MakeCustomRun(plan, owner, context_)
                                              : MakeChunkedRun(plan, owner, Priority(ticket, request), context_),
                     ticket};
    owner_by_first_ticket_[ticket] = owner;
    for (const Rank rank : plan.members) ++runs_on_rank_[rank];
  }
  const uint32_t owner = owner_by_first_ticket_.at(ticket - request.since_first);
  slots_[owner].run->Join(request.member, ticket);
  Review(owner);
}

int64_t BurstSimulator::Priority(Ticket ticket, const Request& request) const {
  switch (context_.scenario.system.scheduling) {
    case SchedulingPolicy::kLifo:
      return static_cast<int64_t>(ticket);
    case SchedulingPolicy::kFifo:
      return -static_cast<int64_t>(ticket);
    case SchedulingPolicy::kExplicit:
      break;
  }
  return request.priority;
}

void BurstSimulator::Step(std::vector<Completion>& completions) {
  agenda_.AdvanceTo(NextTime(), [&](const Event& event) {
    if (event.kind == EventKind::kNetwork) network_->Expect(event);
    if (event.kind == EventKind::kArrival) mailbox_.Expect(event.subject);
  });
  unsettled_ = false;
  if (agenda_.now() >= kEndOfTime) return budget_.Fail(TooLong());
  do {
    for (Event event; agenda_.PopDue(event);) {
      if (!budget_.Spend()) return;
      Dispatch(event);
    }
    network_->Settle();
    if (!moving()) Unstick();
  } while (agenda_.NextTime() == agenda_.now());
  completions.insert(completions.end(), context_.completions.begin(), context_.completions.end());
  context_.completions.clear();
}

void BurstSimulator::Dispatch(const Event& event) {
  if (event.kind == EventKind::kNetwork) return network_->Handle(event);
  if (event.kind == EventKind::kArrival) return Arrive(event.subject);
  if (event.owner == kWorkloadOwner) {
    --context_.timers;
    delayed_sends_.Release(event.detail);
    return Send(delayed_sends_[event.detail], event.subject);
  }
  slots_[event.owner].run->Handle(event);
  Review(event.owner);
}

void BurstSimulator::Arrive(uint32_t message_id) {
  const auto [delivered, received] = mailbox_.Arrive(message_id);
  if (!delivered) return;
  if (delivered->owner == kWorkloadOwner) {
    context_.completions.push_back({delivered->subject, delivered->subject});
    if (received) context_.completions.push_back({received->subject, delivered->subject});
    return;
  }
  Run& run = *slots_[delivered->owner].run;
  if (received) run.Handle(*received);
  run.Handle(*delivered);
  Review(delivered->owner);
}

// Ranks admit chunks in their own order of arrival, so each may hold its last slot for a chunk that a neighbour has
// left waiting. A collective that has stopped like this, with no other to free a slot, needs its limit lifted.
void BurstSimulator::Review(uint32_t owner) {
  Run& run = *slots_[owner].run;
  if (!run.still() || !run.all_joined()) return;
  const std::span<const Rank> members = run.plan().members;
  if (!run.done()) {
    if (std::ranges::all_of(members, [&](Rank rank) { return runs_on_rank_[rank] == 1; })) run.LiftChunkLimit();
    return;
  }
  for (const Rank rank : members) --runs_on_rank_[rank];
  owner_by_first_ticket_.erase(slots_[owner].first_ticket);
  slots_[owner].run.reset();
  slots_.Release(owner);
}

// The same for collectives that block each other, once nothing at all moves.
void BurstSimulator::Unstick() {
  if (!context_.queues.limited()) return;
  for (const auto& [ticket, owner] : owner_by_first_ticket_) {
    Run& run = *slots_[owner].run;
    if (run.all_joined() && run.LiftChunkLimit()) return;
  }
}

TrafficTotals BurstSimulator::Restart() {
  TrafficTotals totals = network_->Restart();
  totals.lifted_limits = std::exchange(context_.lifted_limits, 0);
  totals.convoy_rank = std::exchange(context_.convoy_rank, std::nullopt);
  agenda_.Reset();
  return totals;
}

double BurstSimulator::PartialWork() const {
  double work = 0;
  for (const auto& [ticket, owner] : owner_by_first_ticket_) work += slots_[owner].run->partial_work();
  return work;
}

}  // namespace orrery::cluster
