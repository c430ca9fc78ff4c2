#include "engine/cluster/output/congestion.h"

#include <algorithm>
#include <functional>

#include "engine/cluster/output/figures.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

constexpr size_t kLinksShown = 10;
constexpr size_t kFlowsShown = 8;

template <typename T>
void KeepLeast(std::vector<T>& items, size_t count) {
  count = std::min(count, items.size());
  std::ranges::partial_sort(items, items.begin() + static_cast<ptrdiff_t>(count));
  items.resize(count);
}

void AddFlows(const PacketActivity& activity, LinkId link, v1::CongestedLink& entry) {
  std::vector<std::tuple<double, NodeId, NodeId>> flows;
  for (const auto& [culprit, byte_ns] : activity.queued_byte_ns) {
    const auto& [its_link, source, destination] = culprit;
    if (its_link == link) flows.emplace_back(-byte_ns, source, destination);
  }
  entry.set_flow_count(static_cast<uint32_t>(flows.size()));
  KeepLeast(flows, kFlowsShown);
  for (const auto& [negated_byte_ns, source, destination] : flows) {
    v1::QueueShare& flow = *entry.add_flows();
    flow.set_source(source);
    flow.set_destination(destination);
    flow.set_share(-negated_byte_ns / activity.links.at(link).queued_byte_ns);
  }
}

}  // namespace

void ReportCongestion(const Scenario& scenario, const PacketActivity& activity, Nanos wall, v1::PacketReport& report) {
  report.set_data_packets(activity.data_packets);
  report.set_retransmissions(activity.retransmissions);
  if (scenario.queue_history) report.set_queue_interval_ns(activity.queues.interval());
  std::vector<std::tuple<int64_t, double, Nanos, LinkId>> ranking;
  for (const auto& [link, congestion] : activity.links) {
    report.set_ecn_marks(report.ecn_marks() + congestion.marks);
    report.set_pfc_pauses(report.pfc_pauses() + congestion.pauses);
    report.set_drops(report.drops() + congestion.drops);
    report.set_peak_queue_bytes(std::max(report.peak_queue_bytes(), congestion.peak_queue));
    ranking.emplace_back(0, -congestion.queued_byte_ns, -congestion.paused_ns, link);
  }
  // These two may have no queue at all: a NIC's link has none.
  const auto promote = [&](auto LinkCongestion::* figure, int64_t place) {
    const auto of = [&](const auto& ranked) { return activity.links.at(std::get<LinkId>(ranked)).*figure; };
    const auto worst = std::ranges::max_element(
        ranking, {}, [&](const auto& ranked) { return std::pair(of(ranked), ~std::get<LinkId>(ranked)); });
    if (worst != ranking.end() && of(*worst) > 0) std::get<0>(*worst) = place;
  };
  promote(&LinkCongestion::paused_ns, -1);
  promote(&LinkCongestion::drops, -2);
  KeepLeast(ranking, kLinksShown);

  const Fabric& fabric = *scenario.fabric;
  for (const auto& ranked : ranking) {
    const LinkId link = std::get<LinkId>(ranked);
    const LinkCongestion& congestion = activity.links.at(link);
    const Cable& cable = fabric.cables[link / 2];
    v1::CongestedLink& entry = *report.add_congested_links();
    entry.set_from(link % 2 == 0 ? cable.a : cable.b);
    entry.set_to(link % 2 == 0 ? cable.b : cable.a);
    entry.set_label(LinkLabel(entry.from(), fabric.is_switch[entry.from()], entry.to(), fabric.is_switch[entry.to()]));
    entry.set_peak_queue_bytes(congestion.peak_queue);
    entry.set_mean_queue_bytes(congestion.queued_byte_ns / static_cast<double>(std::max<Nanos>(wall, 1)));
    entry.set_ecn_marks(congestion.marks);
    entry.set_pfc_pauses(congestion.pauses);
    entry.set_paused_ns(congestion.paused_ns);
    entry.set_drops(congestion.drops);
    AddFlows(activity, link, entry);
  }
}

}  // namespace orrery::cluster
