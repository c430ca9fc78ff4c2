#include "engine/calibration/link_fit.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "engine/cluster/fabric/domains.h"
#include "engine/cluster/simulation/simulation.h"

namespace orrery::calibration {
namespace {

using cluster::Scenario;

enum class Links : uint8_t { kAll, kLocal, kNetwork };

struct Factors {
  double latency = 1;
  double rate = 1;
};

Scenario Scaled(Scenario scenario, Links links, Factors factors) {
  for (cluster::NetworkDimension& dimension : scenario.grid) {
    dimension.latency_ns *= factors.latency;
    dimension.bytes_per_ns *= factors.rate;
  }
  if (std::optional<cluster::nccl::Settings>& nccl = scenario.nccl; nccl && links != Links::kNetwork) {
    nccl->launch_scale *= factors.latency;
    nccl->hop_scale *= factors.latency;
    if (links == Links::kLocal) nccl->proxy_scale /= factors.latency;
  } else if (nccl) {
    nccl->proxy_scale *= factors.latency;
  }
  if (!scenario.fabric) return scenario;
  const std::vector<bool> local = LocalCables(*scenario.fabric);
  for (size_t i = 0; i < local.size(); ++i) {
    if (links != Links::kAll && local[i] != (links == Links::kLocal)) continue;
    cluster::Cable& cable = scenario.fabric->cables[i];
    cable.delay_ns = std::round(cable.delay_ns * factors.latency);
    cable.bits_per_second = std::ceil(cable.bits_per_second * factors.rate);
  }
  return scenario;
}

// The healthy cluster of a scenario, as a benchmark finds it.
Scenario IdleCluster(Scenario scenario) {
  scenario.workload = {};
  scenario.slow_links.clear();
  scenario.system.custom_by_node_id.clear();
  for (cluster::CollectivePolicy& policy : scenario.system.collectives) policy.custom = nullptr;
  if (scenario.nccl) scenario.nccl->algorithms = scenario.nccl->protocols = {};
  // One collective on idle links leaves packets little to add.
  if (scenario.backend != cluster::Backend::kAnalytical) scenario.backend = cluster::Backend::kFlow;
  return scenario;
}

// One collective among the first ranks, while the others idle.
absl::StatusOr<double> Probe(Scenario scenario, uint32_t world, const Message& message, const std::stop_token& stop) {
  Warnings ignored;
  cluster::Workload& workload = scenario.workload;
  ASSIGN_OR_RETURN(workload,
                   cluster::SingleCollective(message.kind, std::llround(message.bytes), message.ranks, ignored));
  if (message.ranks < world) {
    workload.groups = {cluster::WorldGroup(world), {"measured", workload.groups[0].members}};
    ASSIGN_OR_RETURN(cluster::Graph idle, cluster::Graph::Create("idle", {}, {}, {}));
    workload.graphs.push_back(std::move(idle));
    workload.ranks.assign(message.ranks, {.groups = {1}});
    workload.ranks.resize(world, {.graph = 1});
  }
  ASSIGN_OR_RETURN(scenario, WithTrunks(std::move(scenario)));
  ASSIGN_OR_RETURN(const cluster::Outcome outcome, RunSimulation(scenario, {.stop = stop}, ignored));
  return static_cast<double>(outcome.critical_path.end());
}

absl::Status FitTo(const CurveSet& curves, const Curve& curve, uint32_t ranks, Links links, const std::stop_token& stop,
                   LinkFit& fit) {
  constexpr int kMostFitRounds = 24;
  constexpr double kLargestFactor = 1e4;
  const uint32_t world = fit.scenario.workload.world();
  const Message small{curve.key().kind, ranks, ranks, 16.0 * ranks};
  const Message large{curve.key().kind, ranks, ranks, std::max<double>(curve.samples().back().bytes, 64 * kMiB)};
  const Scenario idle = IdleCluster(fit.scenario);
  Factors factors;
  double miss = 0;
  for (int round = 1;; ++round) {
    const Scenario trial = Scaled(idle, links, factors);
    ASSIGN_OR_RETURN(const double small_ns, Probe(trial, world, small, stop));
    ASSIGN_OR_RETURN(const double large_ns, Probe(trial, world, large, stop));
    const Factors change{curves.Time(small) / small_ns, large_ns / curves.Time(large)};
    miss = std::max(std::abs(change.latency - 1), std::abs(change.rate - 1));
    if (miss < 0.001 || round == kMostFitRounds) break;
    factors.latency = std::clamp(factors.latency * change.latency, 1 / kLargestFactor, kLargestFactor);
    factors.rate = std::clamp(factors.rate * change.rate, 1 / kLargestFactor, kLargestFactor);
  }
  fit.scenario = Scaled(std::move(fit.scenario), links, factors);
  fit.miss = std::max(fit.miss, miss);
  const std::string_view where = links == Links::kLocal     ? "inside hosts, "
                                 : links == Links::kNetwork ? "between hosts, "
                                                            : "";
  fit.changes.push_back(absl::StrFormat("%slatencies times %.4g and rates times %.4g, to match %s on %d ranks", where,
                                        factors.latency, factors.rate, curve.name(), ranks));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LinkFit> FitLinks(const Scenario& scenario, const CurveSet& curves, const std::stop_token& stop) {
  constexpr uint32_t kMostProbedRanks = 64;
  LinkFit fit{scenario};
  const uint32_t world = scenario.workload.world();
  if (world < 2) return fit;
  const auto nearest = [&](uint32_t ranks) -> const Curve& {
    return curves.Nearest({CollectiveKind::kAllReduce, ranks, ranks});
  };
  const auto probed = [&](const Curve& curve, uint32_t most) {
    return curve.key().pairwise ? 2 : std::min(curve.key().ranks, most);
  };
  const uint32_t domain = scenario.fabric ? scenario.fabric->domain.gpus : 0;
  if (world <= domain && !WithinDomain(nearest(world), domain)) return fit;
  if (domain < 2 || world <= domain) {
    RETURN_IF_ERROR(FitTo(curves, nearest(world), probed(nearest(world), std::min(world, kMostProbedRanks)),
                          Links::kAll, stop, fit));
    return fit;
  }
  if (const Curve& curve = nearest(domain); WithinDomain(curve, domain)) {
    RETURN_IF_ERROR(FitTo(curves, curve, probed(curve, domain), Links::kLocal, stop, fit));
  }
  if (const Curve& curve = nearest(world); !WithinDomain(curve, domain)) {
    const uint32_t domains = std::max(probed(curve, kMostProbedRanks) / domain, 2U);
    RETURN_IF_ERROR(FitTo(curves, curve, std::min(world, domains * domain), Links::kNetwork, stop, fit));
  }
  return fit;
}

}  // namespace orrery::calibration
