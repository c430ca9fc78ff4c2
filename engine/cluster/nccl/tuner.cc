#include "engine/cluster/nccl/tuner.h"

#include <algorithm>
#include <cmath>

#include "absl/log/absl_check.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/nccl/double_tree.h"

namespace orrery::cluster::nccl {
namespace {

// LL sends a flag with every 4 bytes of data, and LL128 with every 120.
constexpr ByProtocol kWireBytes = {2, 128.0 / 120, 1};
// A small message gets one channel for each so many bytes; under LL on a ring, for each so many of every rank.
constexpr ByProtocol kChannelBytes = {4096, 5120, 32768};
// NCCL's own ratio of a hop on PCIe to one on NVLink.
constexpr double kPcieHopFactor = 1.67;

bool CanUse(Protocol protocol, Algorithm algorithm, Function function, DomainWiring wiring, const Settings& settings) {
  if (algorithm == Algorithm::kDirect) return protocol != Protocol::kLl128;
  if (!settings.protocols.Allows(function, protocol)) return false;
  // LL128 relies on stores of 128 bytes that stay whole, which PCIe does not promise.
  if (protocol == Protocol::kLl128 && wiring == DomainWiring::kPcie) return false;
  return protocol == Protocol::kSimple || algorithm == Algorithm::kRing || algorithm == Algorithm::kTree;
}

double ChannelsOf(Algorithm algorithm, Protocol protocol, double size, const Shape& shape, const Generation& gpu) {
  // Between domains there are two for each NIC.
  const double all = shape.domains == 1 ? gpu.channels : std::clamp(2.0 * shape.fewest, 4.0, gpu.channels);
  const bool by_rank = algorithm == Algorithm::kRing && protocol == Protocol::kLl;
  return std::clamp(size / kChannelBytes[protocol] / (by_rank ? shape.ranks : 1), 1.0, all);
}

// The share of each tier's rate that the algorithm reaches.
ByTier EfficiencyOf(Algorithm algorithm, const Constants& constants) {
  const NetworkCosts& network = constants.network;
  switch (algorithm) {
    case Algorithm::kRing:
      return {1, 1, 1};
    case Algorithm::kTree:
      return {constants.gpu.tree_efficiency, network.tree_efficiency, 1};
    case Algorithm::kNvls:
    case Algorithm::kNvlsTree:
      return {constants.gpu.nvls_efficiency, network.tree_efficiency, 1};
    case Algorithm::kPat:
      return {1, network.pat_efficiency, 1};
    case Algorithm::kDirect:
      break;
  }
  return {constants.gpu.send_efficiency, 1, 1};
}

double ExponentOf(Algorithm algorithm, const Shape& shape, const Exponents& exponents) {
  if (algorithm == Algorithm::kRing) return shape.domains == 1 ? exponents.ring : exponents.network_ring;
  if (algorithm == Algorithm::kDirect) return exponents.direct;
  return algorithm == Algorithm::kNvls || algorithm == Algorithm::kNvlsTree ? exponents.nvls : exponents.tree;
}

// The least that the kernel needs, however fast the links are.
double KernelNs(Function function, Choice choice, double channels, double size, const Shape& shape, const Load& load,
                const Generation& gpu) {
  if (choice.protocol == Protocol::kSimple) return 0;
  const double sent = size * (load.local_share + load.network_share);
  const double all_channels = sent / channels / (choice.protocol == Protocol::kLl ? gpu.ll_rate : gpu.ll128_rate);
  if (choice.algorithm != Algorithm::kDirect) return all_channels;
  return std::max(all_channels, size / (function == Function::kSend ? 1 : shape.ranks) / gpu.send_ll_rate);
}

// A rank's own block is copied by the same threads that send the others.
double CopyNs(Function function, Algorithm algorithm, double size, const Shape& shape, const Generation& gpu) {
  if (function == Function::kAllToAll) return size / shape.ranks / gpu.send_copy_rate;
  return algorithm == Algorithm::kRing && function < Function::kAllToAll ? size / shape.ranks / gpu.copy_rate : 0;
}

// On healthy links.
Timing TimingOf(Function function, Choice choice, double size, const Shape& shape, const Load& load,
                DomainWiring wiring, const Settings& settings) {
  const Constants& constants = settings.constants;
  const double channels = ChannelsOf(choice.algorithm, choice.protocol, size, shape, constants.gpu);
  choice.channels = static_cast<uint8_t>(channels);
  Timing timing{.choice = choice, .wire_bytes = size * kWireBytes[choice.protocol], .load = load};

  const ByTier efficiency = EfficiencyOf(choice.algorithm, constants);
  timing.pace_ns = KernelNs(function, choice, channels, size, shape, load, constants.gpu);
  for (const Tier tier : {kLocal, kNic}) {
    timing.pace_ns = std::max(timing.pace_ns, timing.wire_bytes * load.healthy_ns[tier] / efficiency[tier]);
  }
  timing.transfer_ns = std::max(timing.pace_ns, timing.wire_bytes * load.healthy_ns[kSpine]);

  const double latency = LatencyNs(function, choice.algorithm, choice.protocol, shape, load, wiring, settings);
  const double q = ExponentOf(choice.algorithm, shape, constants.exponents);
  const double pipelined = std::pow(std::pow(latency, q) + std::pow(timing.transfer_ns, q), 1 / q);
  timing.tail_ns =
      std::max(pipelined - timing.transfer_ns + CopyNs(function, choice.algorithm, size, shape, constants.gpu),
               2 * load.longest_path_ns);
  return timing;
}

}  // namespace

bool CanRun(Algorithm algorithm, Function function, const Shape& shape, DomainWiring wiring, const Settings& settings) {
  if (IsPointToPoint(function) || algorithm == Algorithm::kDirect)
    return IsPointToPoint(function) && algorithm == Algorithm::kDirect;
  if (!settings.algorithms.Allows(function, algorithm)) return false;
  const bool reduces_all = function == Function::kAllReduce;
  const bool is_half = function == Function::kAllGather || function == Function::kReduceScatter;
  const bool nvls = settings.nvls && settings.constants.gpu.nvls_efficiency > 0 && wiring == DomainWiring::kSwitch &&
                    shape.fewest > 2;
  switch (algorithm) {
    case Algorithm::kTree:
      return reduces_all;
    case Algorithm::kNvls:
      return nvls && shape.domains == 1 && (reduces_all || is_half);
    case Algorithm::kNvlsTree:
      return nvls && shape.domains > 1 && reduces_all;
    case Algorithm::kPat:
      return is_half && shape.most == 1;
    default:
      return true;
  }
}

uint32_t RingSteps(Function function, uint32_t ranks) {
  return (function == Function::kAllReduce ? 2 : 1) * (ranks - 1);
}

double LatencyNs(Function function, Algorithm algorithm, Protocol protocol, const Shape& shape, const Load& load,
                 DomainWiring wiring, const Settings& settings) {
  const Generation& gpu = settings.constants.gpu;
  const NetworkCosts& network = settings.constants.network;
  const auto once = [&](double us) { return 1e3 * us * settings.launch_scale; };
  const auto step = [&](double us) { return 1e3 * us * settings.hop_scale; };
  const auto proxy = [&](double us) { return step(us) * gpu.network_factor * settings.proxy_scale; };
  const double launch = once(gpu.launch_us[protocol]);
  const double local_hop =
      step(gpu.hop_us[protocol]) * (wiring == DomainWiring::kPcie ? kPcieHopFactor : 1) + load.local_path_ns;
  // Most edges of a tree join neighbours, but half of those on the way to the root are long.
  const double tree_path = (load.mean_network_path_ns + load.longest_path_ns) / 2;
  const double depth = DoubleTreeDepth(shape.domains);

  switch (algorithm) {
    case Algorithm::kRing: {
      const double steps = RingSteps(function, shape.ranks);
      if (shape.domains == 1) return launch + steps * local_hop;
      const double crossings = RingSteps(function, shape.domains);
      // With one rank in a domain, no local step hides any of the network's.
      const double hop_us = (shape.most == 1 ? network.tree_hop_us : network.ring_hop_us)[protocol];
      return launch + (steps - crossings) * std::max(local_hop, proxy(network.post_us[protocol])) +
             crossings * (proxy(hop_us) + load.mean_network_path_ns);
    }
    case Algorithm::kTree:
      return launch + 2 * ((shape.most - 1) * local_hop + depth * (proxy(network.tree_hop_us[protocol]) + tree_path));
    case Algorithm::kNvls:
    case Algorithm::kNvlsTree:
      return once(gpu.nvls_us) + shape.most * step(network.nvls_rank_us) + 2 * load.local_path_ns +
             2 * depth * (proxy(network.nvls_hop_us) + tree_path);
    case Algorithm::kPat:
      return launch + depth * (proxy(network.tree_hop_us.ll) + tree_path) + shape.ranks * step(network.pat_rank_us);
    case Algorithm::kDirect:
      break;
  }
  const double remote_peers = shape.ranks - shape.most;
  return once(protocol == Protocol::kLl ? gpu.send_ll_us : gpu.send_us) + load.longest_path_ns +
         (shape.domains == 1 ? 0 : proxy(network.send_hop_us + remote_peers * network.send_peer_us));
}

absl::StatusOr<Timing> Tune(Function function, double size, const Profile& profile, DomainWiring wiring,
                            const Settings& settings) {
  ABSL_CHECK(size >= 0 && profile.shape.ranks > 1);
  std::optional<Timing> best;
  for (size_t index = 0; index < profile.loads.size(); ++index) {
    const auto algorithm = static_cast<Algorithm>(index);
    for (const Protocol protocol : {Protocol::kLl, Protocol::kLl128, Protocol::kSimple}) {
      if (!profile.loads[index] || !CanUse(protocol, algorithm, function, wiring, settings)) continue;
      const Timing timing =
          TimingOf(function, {algorithm, protocol}, size, profile.shape, *profile.loads[index], wiring, settings);
      if (!best || timing.transfer_ns + timing.tail_ns < best->transfer_ns + best->tail_ns) best = timing;
    }
  }
  if (!best) {
    const Shape& shape = profile.shape;
    const auto list = [](std::string_view text) { return text.empty() ? "(all)" : Quoted(text); };
    return BadInput("the algorithms ", list(settings.algorithms.text()), " and protocols ",
                    list(settings.protocols.text()), " leave nothing that can run ",
                    cluster::NameOf(static_cast<CollectiveKind>(function)), " on ", shape.ranks, " ranks in ",
                    wiring == DomainWiring::kPcie ? "PCIe hosts, where LL128 does not run"
                                                  : Counted(shape.domains, "NVLink domain"),
                    "; a list can name its collective, as in allreduce:tree");
  }
  best->transfer_ns = std::max(best->transfer_ns, best->wire_bytes * std::ranges::max(best->load.ns));
  return *best;
}

}  // namespace orrery::cluster::nccl
