#include "engine/cluster/output/figures.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "engine/cluster/output/congestion.h"
#include "engine/cluster/simulation/simulation.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cluster {
namespace {

void AddRanks(const Outcome& outcome, v1::SimulateResult& result) {
  for (Rank rank = 0; rank < outcome.ranks.size(); ++rank) {
    const RankOutcome& times = outcome.ranks[rank];
    v1::RankTimes& entry = *result.add_ranks();
    entry.set_rank(rank);
    entry.set_wall_ns(times.wall);
    entry.set_compute_ns(times.compute);
    entry.set_comm_ns(times.communication);
    entry.set_exposed_comm_ns(times.wall - times.compute);
    entry.set_host_ns(times.host);
    result.set_exposed_comm_ns(std::max(result.exposed_comm_ns(), entry.exposed_comm_ns()));
  }
}

void AddCriticalPath(const CriticalPath& path, v1::SimulateResult& result) {
  std::vector<int> kinds;
  for (int kind = 0; kind < CriticalPath::kKindCount; ++kind) {
    if (path.time_in(kind) > 0) kinds.push_back(kind);
  }
  std::ranges::stable_sort(kinds, std::greater(), [&](int kind) { return path.time_in(kind); });
  for (const int kind : kinds) {
    v1::CriticalPathShare& share = *result.add_critical_path();
    share.set_kind(CriticalPath::KindName(kind));
    share.set_time_ns(path.time_in(kind));
  }
}

void AddCollective(const Scenario& scenario, const CollectiveOutcome& collective, v1::CollectiveTimes& entry) {
  const Workload& workload = scenario.workload;
  const Op& op = *collective.op;
  const int64_t members = collective.members;
  entry.set_name(workload.graphs[workload.ranks[collective.first_rank].graph].name(op));
  entry.set_kind(workload.groups[collective.group].is_pair ? "send" : NameOf(op.collective));
  entry.set_group(workload.groups[collective.group].name);
  entry.set_ranks(collective.members);
  entry.set_size_bytes(SizeOf(op, members));
  if (const nccl::Choice& choice = collective.choice; choice.channels > 0) {
    entry.set_algorithm(NameOf(choice.algorithm));
    entry.set_protocol(NameOf(choice.protocol));
    entry.set_channels(choice.channels);
  }
  entry.set_start_ns(collective.last_start);
  entry.set_wait_ns(collective.last_start - collective.first_start);
  entry.set_time_ns(collective.end - collective.last_start);
  if (entry.time_ns() == 0) return;
  entry.set_algorithm_gb_per_s(static_cast<double>(entry.size_bytes()) / static_cast<double>(entry.time_ns()));
  entry.set_bus_gb_per_s(entry.algorithm_gb_per_s() * BusFactor(op.collective, members));
}

void AddBusiestLinks(std::span<const LinkOutcome> links, v1::SimulateResult& result) {
  const auto busy_ns = [](const LinkOutcome& used) { return used.bytes / used.link.bytes_per_ns; };
  const auto order = [&](const LinkOutcome& used) { return std::tuple(-busy_ns(used), used.link.from, used.link.to); };
  std::vector<LinkOutcome> busiest(std::min(links.size(), kBusiestLinks));
  std::ranges::partial_sort_copy(links, busiest, {}, order, order);
  for (const LinkOutcome& used : busiest) {
    v1::LinkLoad& load = *result.add_busiest_links();
    load.set_from(used.link.from);
    load.set_to(used.link.to);
    load.set_label(LinkLabel(used.link.from, used.from_switch, used.link.to, used.to_switch));
    load.set_bits_per_second(used.link.bytes_per_ns * 8e9);
    load.set_bytes(std::llround(std::min(used.bytes, 0x1p62)));
    load.set_utilization(busy_ns(used) / static_cast<double>(std::max<Nanos>(result.wall_ns(), 1)));
  }
}

}  // namespace

std::string LinkLabel(NodeId from, bool from_switch, NodeId to, bool to_switch) {
  return absl::StrCat(from_switch ? "switch " : "gpu ", from, " -> ", to_switch ? "switch " : "gpu ", to);
}

void AddFigures(const Scenario& scenario, const Outcome& outcome, v1::SimulateResult& result) {
  result.set_wall_ns(outcome.critical_path.end());
  result.set_step_ms(StepNanos(scenario, outcome) / 1e6);
  result.set_first_step_start_ns(outcome.first_step_start.value_or(0));
  result.mutable_step_ends_ns()->Add(outcome.step_ends.begin(), outcome.step_ends.end());
  AddRanks(outcome, result);
  AddCriticalPath(outcome.critical_path, result);
  // A generated step repeats a few collectives up to millions of times.
  std::set<ExchangeKey> listed;
  for (const CollectiveOutcome& collective : outcome.collectives) {
    if (!scenario.workload.symmetric || listed.emplace(*collective.op).second)
      AddCollective(scenario, collective, *result.add_collectives());
  }
  AddBusiestLinks(outcome.links, result);
  if (outcome.packets) ReportCongestion(scenario, *outcome.packets, result.wall_ns(), *result.mutable_packets());
  result.mutable_effort()->set_simulated_ranks(outcome.simulated_ranks);
  result.mutable_effort()->set_events(outcome.events);
  result.mutable_effort()->set_messages(outcome.messages);
  result.mutable_effort()->set_reused_bursts(outcome.reused_bursts);
  result.mutable_effort()->set_skipped_packets(outcome.skipped_packets);
  result.mutable_effort()->set_reused_transients(outcome.reused_transients);
}

}  // namespace orrery::cluster
