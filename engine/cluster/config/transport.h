// How RoCE carries a message over a fabric. The defaults here are those of a run without an ns-3 configuration.
// Only the packet network reads more than the payload and the window.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "base/units.h"
#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

// Without telemetry.
inline constexpr uint32_t kHeaderBytes = 36;
inline constexpr uint32_t kAckBytes = 48;

enum class RateControl : uint8_t { kNone, kDcqcn, kHpcc, kTimely, kDctcp, kHpccPint };

inline bool UsesEcn(RateControl control) { return control == RateControl::kDcqcn || control == RateControl::kDctcp; }

// A packet that leaves a queue is never marked up to `low` bytes, ever more often up to `high`, and always above.
struct EcnCurve {
  Bytes low = 0;
  Bytes high = 0;
  double chance_at_high = 0;
};

struct Switching {
  using ByRate = std::map<double, double>;  // by a link's bits a second

  Bytes buffer = 64 * kMiB;  // of each switch
  bool dynamic_pfc = true;
  bool marks_ecn = true;
  bool acks_first = false;  // they pass all queues and pauses
  bool sprays = false;      // packets take equal paths in turn

  // Thresholds are in 1000 bytes. A rate that is not listed takes the nearest one's, scaled to hold the same time.
  ByRate ecn_low = {{25e9, 100}};
  ByRate ecn_high = {{25e9, 400}};
  ByRate ecn_chance = {{25e9, 0.2}};

  EcnCurve EcnAt(double bits_per_second) const;
};

// Rates are in bits a second.
struct RateTuning {
  double least_rate = 100e6;
  double step = 50e6;
  double big_step = 100e6;
  double gain = 1.0 / 256;  // of the moving share of marks

  // DCQCN
  double alpha_interval_us = 1;
  double cut_interval_us = 4;
  double rise_interval_us = 900;
  uint32_t fast_recoveries = 1;
  bool clamps_target = false;

  double dctcp_step = 1e9;

  // HPCC
  double target_utilization = 0.95;
  uint32_t most_additive_steps = 0;
  bool fast_reaction = true;
  bool rate_per_hop = false;
  bool samples_feedback = false;
  double pint_log_base = 1.05;
  double pint_chance = 1;
};

struct LinkDown {
  Nanos time = 0;
  NodeId a = 0;
  NodeId b = 0;

  bool Cuts(NodeId from, NodeId to) const { return std::minmax(a, b) == std::minmax(from, to); }
};

struct Faults {
  double loss = 0;  // on each link that has no error rate of its own
  std::optional<LinkDown> link_down;
  uint64_t nic_stalls = 0;  // of each host
};

struct Transport {
  Bytes payload = 4096;  // of one packet
  RateControl rate_control = RateControl::kNone;
  bool windowed = true;  // a sender keeps at most one round trip's worth of bytes unacknowledged
  bool one_window_for_all = false;
  bool window_follows_rate = true;
  bool paced = true;
  Bytes ack_interval = 1;
  // If set, a sender goes back to a multiple of this after a loss; with 0, to the start of the message.
  std::optional<Bytes> rewind_chunk;

  Switching switching;
  RateTuning tuning;
  Faults faults;

  // An empty message still takes one.
  Bytes PacketsFor(Bytes bytes) const { return std::max<Bytes>(1, (bytes + payload - 1) / payload); }

  bool LosesPackets(const Fabric& fabric) const;
  bool HasFaults(const Fabric& fabric) const { return LosesPackets(fabric) || faults.nic_stalls > 0; }

  uint32_t telemetry_bytes() const;
  uint32_t header_bytes() const { return kHeaderBytes + telemetry_bytes(); }
  uint32_t ack_bytes() const { return rate_control == RateControl::kHpcc ? 76 : kAckBytes; }
};

}  // namespace orrery::cluster
