#include "engine/cluster/simulation/network_warnings.h"

#include "engine/cluster/network/packet_activity.h"

namespace orrery::cluster {

void WarnWherePacketsMatter(const Scenario& scenario, const Router& router, const FlowDoubts& doubts,
                            Warnings& warnings) {
  if (!scenario.fabric) return;
  const auto name = [&](LinkId id) { return absl::StrCat(router.links()[id].from, "-", router.links()[id].to); };
  // One port may fill a ninth of the buffer before it is paused.
  const auto buffer = static_cast<double>(scenario.transport.switching.buffer);
  if (doubts.deepest_queue > buffer / 9) {
    warnings.Add("about ", FormatBytes(doubts.deepest_queue), " would queue for link ", name(doubts.queue_link),
                 ", in a buffer of ", FormatBytes(buffer),
                 "; PFC may then pause other traffic too, which only `backend` packet models");
  }
  if (doubts.two_way_link) {
    warnings.Add("link ", name(*doubts.two_way_link),
                 " has queues in both directions, so acknowledgements wait behind data and windows stall; the flow "
                 "network estimates this, and `backend` packet simulates it");
  }
}

std::optional<Rank> UnstableRank(const Scenario& scenario, std::optional<Rank> convoy_rank,
                                 std::span<const CollectiveOutcome> collectives) {
  const auto drifted = [](const CollectiveOutcome& collective) {
    return collective.first_start < collective.last_start;
  };
  const bool unstable =
      scenario.fabric && scenario.backend == Backend::kFlow && std::ranges::any_of(collectives, drifted);
  return unstable ? convoy_rank : std::nullopt;
}

void WarnOfPacketRun(const Scenario& scenario, const Router& router, const PacketActivity& activity, Nanos wall,
                     Warnings& warnings) {
  const Transport& transport = scenario.transport;
  if (scenario.nccl && scenario.fabric->domain.wiring == DomainWiring::kPcie) {
    warnings.Add("the packet network runs PCIe as if it were Ethernet, which is slower; `backend` flow does not");
  }
  if (const std::optional<LinkDown>& down = transport.faults.link_down; down && down->time >= wall) {
    warnings.Add("LINK_DOWN had no effect: it counts from 2 s, as in ns-3, so the link goes down at ",
                 FormatNanos(static_cast<double>(down->time)), " and the run ended at ",
                 FormatNanos(static_cast<double>(wall)));
  }
  if (transport.switching.sprays && !scenario.fabric->adaptive && !router.has_choices()) {
    warnings.Add("`spray` has no effect: ", scenario.fabric->source, " has one path between any two ranks");
  }
  const auto any = [&](uint64_t LinkCongestion::* count) {
    return std::ranges::any_of(activity.links, [&](const auto& link) { return link.second.*count > 0; });
  };
  if (UsesEcn(transport.rate_control) && transport.switching.marks_ecn && any(&LinkCongestion::pauses) &&
      !any(&LinkCongestion::marks)) {
    warnings.Add("rate control never acted: PFC paused the senders before any queue reached the threshold of KMIN_MAP");
  }
}

}  // namespace orrery::cluster
