// Says how the network carries a message, and checks its settings against each other and the fabric.
#include <algorithm>

#include "base/status.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/cluster/network/packet/buffer_plan.h"
#include "engine/formats/ns3_transport.h"
#include "engine/simulate/resolve_steps.h"

namespace orrery::simulate {
namespace {

void WarnOfIdleSettings(const NetworkRequest& network, const Transport& transport, Warnings& warnings) {
  const std::string& file = network.file;
  const Ns3Config& config = network.config;
  const std::string mode = absl::StrCat("CC_MODE ", config.Text("CC_MODE"),
                                        " (rate control: ", RateControlName(transport.rate_control), ")");
  if (network.sets_marking && !UsesEcn(transport.rate_control)) {
    warnings.Add("`qcn` has no effect on timing under ", mode,
                 ": only DCQCN and DCTCP react to marks; choose one with `rate_control`");
  }
  if (UsesEcn(transport.rate_control) && !transport.switching.marks_ecn) {
    warnings.Add(mode, " never slows a sender, because ENABLE_QCN 0 turns marking off");
  }
  if (transport.rate_control != RateControl::kNone && !transport.paced &&
      !(transport.windowed && transport.window_follows_rate)) {
    warnings.Add(file, ": ", mode, " has no effect without RATE_BOUND 1, or HAS_WIN 1 and VAR_WIN 1");
  }
  if (transport.rate_control == RateControl::kHpcc && config.Number("INT_MULTI") != 1) {
    warnings.Add(file, ": INT_MULTI has no effect, because telemetry is not rounded");
  }
  if (transport.ack_interval == 0) {
    warnings.Add(file, ": L2_ACK_INTERVAL is 0 or absent, with which ns-3 never ends; every packet is acknowledged");
  }
}

void WarnOfUnlistedRates(const std::string& file, const Ns3Config& config, const Scenario& scenario,
                         Warnings& warnings) {
  if (!UsesEcn(scenario.transport.rate_control) || config.Numbers("KMIN_MAP").empty()) return;
  const Switching& switching = scenario.transport.switching;
  for (const Cable& cable : scenario.fabric->cables) {
    const double rate = cable.bits_per_second;
    if (switching.ecn_low.contains(rate) && switching.ecn_high.contains(rate)) continue;
    return warnings.Add(file, ": KMIN_MAP or KMAX_MAP lacks links of ", FormatBitsPerSecond(rate),
                        ", so the nearest rate's thresholds are scaled to fit");
  }
}

void WarnOfUnmodelled(const std::string& file, const Scenario& scenario, Warnings& warnings) {
  const auto warn = [&](std::string_view source, const auto&... what) {
    warnings.Add(source, ": the ", BackendName(scenario.backend), " network does not model ", what...,
                 "; `backend` packet does");
  };
  const Transport& transport = scenario.transport;
  if (transport.rate_control != RateControl::kNone) {
    warn(file.empty() ? "`rate_control`" : file, RateControlName(transport.rate_control),
         ", so times can be too low where links are congested");
  }
  if (transport.faults.loss > 0) warn(file, "the packet loss of ERROR_RATE_PER_LINK");
  if (transport.faults.link_down) warn(file, "LINK_DOWN, so the link stays up");
  if (transport.faults.nic_stalls > 0) warn(file, "the pauses of NIC_TOTAL_PAUSE_TIME");
  if (scenario.backend == Backend::kFlow) {
    if (transport.windowed && transport.one_window_for_all) {
      warn(file, "GLOBAL_T 1, so each pair of ranks has the window of its own path");
    }
    if (transport.ack_interval > transport.payload) warn(file, "L2_ACK_INTERVAL, so every packet is acknowledged");
  }
  const auto lossy = [](const Cable& cable) { return cable.error_rate > 0; };
  if (scenario.fabric && std::ranges::any_of(scenario.fabric->cables, lossy)) {
    warn(scenario.fabric->source, "the error rates of links");
  }
}

absl::Status ResolvePackets(const NetworkRequest& network, Resolved& out) {
  Scenario& scenario = out.scenario;
  Transport& transport = scenario.transport;
  const Fabric& fabric = *scenario.fabric;
  transport.switching.sprays = fabric.adaptive || network.sprays;
  if (transport.switching.sprays && transport.rate_control == RateControl::kHpcc && !network.sprays) {
    transport.switching.sprays = false;
    out.warnings.Add("HPCC compares reports from one path, so its packets take ECMP's and are not routed adaptively");
  } else if (transport.switching.sprays && transport.rate_control == RateControl::kHpcc) {
    return BadInput("`spray` does not go with HPCC, which compares reports from one path; HPCC-PINT needs none");
  }
  const std::optional<LinkDown>& down = transport.faults.link_down;
  if (down && std::ranges::none_of(fabric.cables, [&](const Cable& cable) { return down->Cuts(cable.a, cable.b); })) {
    return BadInput(network.file, ": LINK_DOWN names link ", down->a, "-", down->b, ", which ", fabric.source,
                    " does not have");
  }
  WarnOfIdleSettings(network, transport, out.warnings);
  WarnOfUnlistedRates(network.file, network.config, scenario, out.warnings);
  if (const Bytes taken = packet::PlanBuffers(fabric, transport).outgrown_bytes; taken > 0) {
    out.warnings.Add("a buffer of ", FormatBytes(transport.switching.buffer),
                     " cannot hold the headroom that PFC needs on these links, so a switch takes up to ",
                     FormatBytes(taken), " and shares an eighth of the stated size");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ResolveTransport(Resolved& out) {
  const NetworkRequest& network = out.request.network;
  Scenario& scenario = out.scenario;
  if (scenario.measured) return absl::OkStatus();
  scenario.transport = TransportOf(network.config);
  if (scenario.fabric) scenario.fabric->adaptive |= out.request.policy.system.adaptive_routing;
  if (scenario.backend == Backend::kPacket) return ResolvePackets(network, out);

  if (network.sprays && (!scenario.fabric || scenario.fabric->adaptive || !HasEqualPaths(*scenario.fabric))) {
    out.warnings.Add("`spray` has no effect: messages already use every path that they have");
  }
  if (scenario.fabric) scenario.fabric->adaptive |= network.sprays;
  WarnOfUnmodelled(network.file, scenario, out.warnings);
  if (!scenario.queue_history) out.warnings.Add("`no_queue_history` has no effect: only the packet network has queues");
  return absl::OkStatus();
}

}  // namespace orrery::simulate
