#include "engine/cluster/simulation/limits.h"

#include <map>

#include "base/status.h"
#include "engine/cluster/collective/plan.h"
#include "engine/cluster/network/packet_activity.h"
#include "engine/cluster/simulation/op_timing.h"
#include "engine/cluster/simulation/outcome.h"
#include "engine/cluster/simulation/stall_report.h"

namespace orrery::cluster {
namespace {

// The events that a network needs at least for one exchange.
double EventsOf(const Scenario& scenario, double messages, double bytes) {
  if (scenario.backend != Backend::kPacket) return messages;
  // An exact period may be skipped for longer, but cannot be counted on.
  const bool skips = scenario.shortcuts && !scenario.transport.HasFaults(*scenario.fabric);
  return std::max(messages,
                  bytes / static_cast<double>(scenario.transport.payload) / (skips ? 1 + kMostSkippedShare : 1));
}

absl::StatusOr<double> EventsOfCollective(const Scenario& scenario, Planner& planner, GroupId group, const Op& op) {
  ASSIGN_OR_RETURN(const Plan* const plan, planner.PlanNext(group, op));
  if (plan->most_in_flight > kMostMessagesInFlight) {
    return OverLimit(
        "this collective puts ", plan->most_in_flight, " messages in flight at once, and the limit is ",
        kMostMessagesInFlight,
        plan->nccl ? "; use `backend` analytical" : "; use more logical dimensions (`topo`) or fewer active chunks");
  }
  const auto members = static_cast<double>(plan->members.size());
  if (plan->nccl) {
    const nccl::Timing& timing = plan->nccl->timing;
    return EventsOf(scenario, static_cast<double>(plan->message_count),
                    timing.wire_bytes * (timing.load.local_share + timing.load.network_share) * members);
  }
  // Every member but one gets its whole result, or gives its whole input, over a link.
  const bool whole =
      plan->custom == nullptr && op.dimensions == kAllDimensions && op.collective != CollectiveKind::kBarrier;
  const double blocks = op.collective == CollectiveKind::kAllGather ? members
                        : op.collective == CollectiveKind::kScatter ? 1 / members
                                                                    : 1;
  const double passes = op.collective == CollectiveKind::kAllReduce ? 2 : 1;
  return EventsOf(scenario, static_cast<double>(plan->message_count),
                  whole ? static_cast<double>(op.bytes) * blocks * passes * (members - 1) : 0);
}

// A burst that recurs is simulated once, so with shortcuts only the distinct exchanges of one group are sure.
absl::Status CheckMessages(const Scenario& scenario, const Interconnect& interconnect, uint64_t max_events) {
  const Workload& workload = scenario.workload;
  const OpTiming timing(scenario);
  Planner planner(scenario, interconnect.nccl.get());
  std::vector<bool> checked(workload.graphs.size());
  for (Rank rank = 0; rank < workload.world(); ++rank) {
    const RankBinding& binding = workload.ranks[rank];
    if (checked[binding.graph]) continue;
    checked[binding.graph] = true;
    std::map<std::tuple<ExchangeKey, DimensionMask, const CustomAlgorithm*>, double> events_of;
    double events = 0;
    for (const Op& op : workload.graphs[binding.graph].ops()) {
      if (!op.is_exchange() || timing.IsLocal(op)) continue;
      const auto [entry, is_new] = events_of.try_emplace({ExchangeKey(op), op.dimensions, planner.CustomFor(op)});
      if (is_new) {
        const absl::StatusOr<double> own = op.kind == OpKind::kSend
                                               ? EventsOf(scenario, 1, static_cast<double>(op.bytes))
                                               : EventsOfCollective(scenario, planner, binding.groups[op.role], op);
        if (!own.ok()) return At(PlaceOf(workload, rank, op), own.status());
        entry->second = *own;
      }
      if (is_new || !scenario.shortcuts) events += entry->second;
      if (events <= static_cast<double>(max_events)) continue;
      return OverLimit(
          PlaceOf(workload, rank, op), ": by here the ranks send at least ", std::llround(std::min(events, 0x1p62)),
          scenario.backend == Backend::kPacket ? " packets" : " messages", ", but a simulation may have only ",
          max_events, " events; use a coarser `backend` or more logical dimensions (`topo`), or raise `max_events`");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckLimits(const Scenario& scenario, const Interconnect& interconnect, uint64_t max_events) {
  uint64_t operations = 0;
  for (const RankBinding& binding : scenario.workload.ranks)
    operations += scenario.workload.graphs[binding.graph].ops().size();
  if (operations > max_events) {
    return OverLimit("the ranks hold ", operations, " operations, but a simulation may have only ", max_events,
                     " events; raise `max_events`");
  }
  return interconnect.model != nullptr ? absl::OkStatus() : CheckMessages(scenario, interconnect, max_events);
}

}  // namespace orrery::cluster
