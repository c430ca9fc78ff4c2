#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/spread.h"
#include "client/cli/print/summary.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kMostLinks = 5;

std::string Time(Nanos nanos) { return FormatNanos(static_cast<double>(nanos)); }

double Share(Nanos part, Nanos whole) { return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0; }

std::string Cluster(const v1::SimulateResult& result) {
  const std::string dims =
      result.logical_dims_size() > 1 ? absl::StrCat(" as ", absl::StrJoin(result.logical_dims(), "x")) : "";
  return absl::StrCat(Counted(result.world(), "rank"), dims, ", ", result.backend(), " network");
}

std::string Answer(const v1::SimulateResult& result) {
  if (!result.step_ends_ns().empty()) {
    return absl::StrCat(FormatNanos(result.step_ms() * 1e6), " a step on ", Cluster(result), "\n",
                        Table("ll", {{"wall time", absl::StrCat(result.wall_ns(), " ns for ",
                                                                Counted(result.step_ends_ns_size(), "step"))}}));
  }
  std::string answer = absl::StrCat(Time(result.wall_ns()), " on ", Cluster(result), "\n");
  Rows rows = {{"wall time", absl::StrCat(result.wall_ns(), " ns")}};
  if (const std::string step = FormatNanos(result.step_ms() * 1e6); step != Time(result.wall_ns()))
    rows.push_back({"one step", step});
  rows.push_back(
      {"exposed communication", absl::StrCat(Time(result.exposed_comm_ns()), " (",
                                             Percent(Share(result.exposed_comm_ns(), result.wall_ns())), ")")});
  return answer + Table("ll", rows);
}

std::string RankTimes(const v1::SimulateResult& result) {
  if (result.ranks().empty()) return "";
  Rows rows = {{"", "min", "median", "max", "on rank"}};
  const auto add = [&](const char* label, int64_t (v1::RankTimes::*figure)() const) {
    std::vector<Nanos> times;
    for (const v1::RankTimes& rank : result.ranks()) times.push_back((rank.*figure)());
    const uint32_t slowest = result.ranks(static_cast<int>(std::ranges::max_element(times) - times.begin())).rank();
    std::ranges::sort(times);
    if (times.back() == 0) return;
    const Nanos median = std::midpoint(times[(times.size() - 1) / 2], times[times.size() / 2]);
    rows.push_back({label, Time(times.front()), Time(median), Time(times.back()),
                    times.front() == times.back() ? "all" : absl::StrCat(slowest)});
  };
  add("wall", &v1::RankTimes::wall_ns);
  add("compute", &v1::RankTimes::compute_ns);
  add("host", &v1::RankTimes::host_ns);
  add("communication", &v1::RankTimes::comm_ns);
  add("exposed", &v1::RankTimes::exposed_comm_ns);
  return "\nRanks\n" + Table("lrrrr", rows);
}

std::string CriticalPath(const v1::SimulateResult& result) {
  Rows rows;
  for (const v1::CriticalPathShare& share : result.critical_path()) {
    rows.push_back({share.kind(), Time(share.time_ns()), Percent(Share(share.time_ns(), result.wall_ns()))});
  }
  return rows.empty() ? "" : "\nCritical path\n" + Table("lrr", rows);
}

std::string NcclChoice(const v1::CollectiveTimes& collective) {
  if (collective.channels() == 0) return "";
  return absl::StrCat(collective.algorithm(), ", ", collective.protocol(), ", ",
                      Counted(collective.channels(), "channel"));
}

std::string Collectives(const v1::SimulateResult& result) {
  constexpr size_t kMostGroups = 8;
  struct Group {
    const v1::CollectiveTimes* first = nullptr;
    Nanos count = 0;
    Nanos time_ns = 0;
    double bus_bytes = 0;
  };
  std::map<std::tuple<std::string_view, uint32_t, Bytes>, Group> alike;
  for (const v1::CollectiveTimes& collective : result.collectives()) {
    Group& group = alike[{collective.kind(), collective.ranks(), collective.size_bytes()}];
    if (group.count++ == 0) group.first = &collective;
    group.time_ns += collective.time_ns();
    group.bus_bytes += collective.bus_gb_per_s() * static_cast<double>(collective.time_ns());
  }
  if (alike.empty()) return "";
  std::vector<Group> groups;
  groups.reserve(alike.size());
  for (const auto& [key, group] : alike) groups.push_back(group);
  std::ranges::stable_sort(groups, std::greater(), &Group::time_ns);
  groups.resize(std::min(groups.size(), kMostGroups));

  Rows rows = {{"kind", "ranks", "size", "count", "mean time", "bus bandwidth"}};
  const bool by_nccl = std::ranges::any_of(groups, [](const Group& group) { return group.first->channels() > 0; });
  if (by_nccl) rows[0].emplace_back("NCCL's choice");
  for (const Group& group : groups) {
    const double bus_gb_per_s = group.time_ns > 0 ? group.bus_bytes / static_cast<double>(group.time_ns) : 0;
    rows.push_back({group.first->kind(), absl::StrCat(group.first->ranks()), FormatBytes(group.first->size_bytes()),
                    absl::StrCat(group.count), Time(group.time_ns / group.count),
                    absl::StrFormat("%.2f GB/s", bus_gb_per_s)});
    if (by_nccl) rows.back().push_back(NcclChoice(*group.first));
  }
  const size_t hidden = alike.size() - groups.size();
  return absl::StrCat("\nCollectives\n", Table(by_nccl ? "lrrrrrl" : "lrrrrr", rows),
                      hidden > 0 ? absl::StrCat("  and ", hidden, " more that take less time; --json has all\n") : "");
}

std::string BusiestLinks(const v1::SimulateResult& result) {
  Rows rows = {{"link", "rate", "carried", "utilisation"}};
  for (const v1::LinkLoad& link : result.busiest_links()) {
    if (rows.size() > kMostLinks) break;
    rows.push_back({link.label(), FormatBitsPerSecond(link.bits_per_second()), FormatBytes(link.bytes()),
                    Percent(link.utilization())});
  }
  return rows.size() == 1 ? "" : "\nBusiest links\n" + Table("lrrr", rows);
}

std::string Flows(const v1::CongestedLink& link) {
  constexpr int kMostFlows = 3;
  std::vector<std::string> flows;
  for (const v1::QueueShare& flow : link.flows()) {
    if (flows.size() == kMostFlows) break;
    flows.push_back(absl::StrFormat("%d->%d %.0f%%", flow.source(), flow.destination(), 100 * flow.share()));
  }
  if (link.flow_count() > kMostFlows) flows.push_back(absl::StrCat(link.flow_count() - kMostFlows, " more"));
  return absl::StrJoin(flows, ", ");
}

std::string Packets(const v1::SimulateResult& result) {
  if (!result.has_packets()) return "";
  const v1::PacketReport& packets = result.packets();
  const std::string counts = absl::StrCat("\nPackets\n  ", packets.data_packets(), " sent, ", packets.ecn_marks(),
                                          " marked, ", packets.drops(), " dropped, ", packets.retransmissions(),
                                          " sent again; ", Counted(packets.pfc_pauses(), "PFC pause"), "\n");
  Rows rows = {{"link", "peak queue", "mean", "paused", "drops", "filled by"}};
  for (const v1::CongestedLink& link : packets.congested_links()) {
    if (rows.size() > kMostLinks) break;
    rows.push_back({link.label(), FormatBytes(link.peak_queue_bytes()),
                    FormatBytes(std::round(link.mean_queue_bytes())), Time(link.paused_ns()),
                    absl::StrCat(link.drops()), Flows(link)});
  }
  return rows.size() == 1 ? counts : absl::StrCat(counts, "\nMost congested links\n", Table("lrrrrl", rows));
}

std::string Draws(const v1::SimulateResult& result) {
  return result.has_spread() ? absl::StrCat("  The step: ", SpreadText(result.spread()), "\n") : "";
}

std::string Upgrades(const v1::SimulateResult& result) {
  const bool drawn = result.spread().step_ms_size() > 1;
  Rows rows = {{"with", drawn ? "mean step" : "step", "saves"}};
  if (drawn) rows[0].emplace_back("over the seeds");
  for (const v1::Upgrade& upgrade : result.upgrades()) {
    rows.push_back({upgrade.change(), FormatNanos(upgrade.step_ms() * 1e6),
                    upgrade.within_spread() ? "no difference" : Percent(upgrade.saving())});
    if (drawn) rows.back().push_back(RangeText(upgrade.spread()));
  }
  return rows.size() == 1 ? "" : "\nWhat if\n" + Table(drawn ? "lrrr" : "lrr", rows);
}

std::string Settings(const v1::SimulateResult& result) {
  Rows rows;
  for (const v1::NamedValue& setting : result.settings()) rows.push_back({setting.name(), setting.value()});
  return absl::StrCat("Dry run: ", Cluster(result), "\n", Table("ll", rows));
}

}  // namespace

std::string Summary(const v1::SimulateResult& result) {
  if (result.dry_run()) return Settings(result) + Summary(result.layout());
  if (result.has_training()) {
    return absl::StrCat(result.has_run() ? Summary(result.run()) + "\n" : "", Time(result.wall_ns()), " a step on ",
                        Counted(result.world(), "GPU"), ", ", result.backend(), " network\n", Draws(result),
                        Summary(result.training()), result.has_prediction() ? Summary(result.prediction()) : "",
                        BusiestLinks(result), Packets(result), Upgrades(result));
  }
  return absl::StrCat(Answer(result), Draws(result), Summary(result.layout()),
                      result.has_prediction() ? Summary(result.prediction()) : "", Upgrades(result), RankTimes(result),
                      CriticalPath(result), Collectives(result), BusiestLinks(result), Packets(result));
}

const Printer<v1::SimulateResult> kSimulatePrinter(Summary);

}  // namespace orrery::cli
