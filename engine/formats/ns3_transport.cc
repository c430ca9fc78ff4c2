#include "engine/formats/ns3_transport.h"

#include <array>
#include <cmath>

#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

struct Mode {
  int number;
  std::string_view name;
};

// By RateControl. Every number not listed means none too.
constexpr std::array<Mode, 6> kModes = {
    {{0, "none"}, {1, "DCQCN"}, {3, "HPCC"}, {7, "TIMELY"}, {8, "DCTCP"}, {10, "HPCC-PINT"}}};

void ReadMap(const Ns3Config& config, std::string_view key, Switching::ByRate& values) {
  const std::vector<double> numbers = config.Numbers(key);
  if (numbers.size() > 1) values.clear();
  for (size_t i = 1; i < numbers.size(); i += 2) values[std::max(1.0, numbers[i])] = numbers[i + 1];
}

Switching SwitchingOf(const Ns3Config& config) {
  Switching switching{.buffer = std::llround(config.Number("BUFFER_SIZE")) * kMiB,
                      .dynamic_pfc = config.IsOn("USE_DYNAMIC_PFC_THRESHOLD"),
                      .marks_ecn = config.IsOn("ENABLE_QCN"),
                      .acks_first = config.IsOn("ACK_HIGH_PRIO")};
  ReadMap(config, "KMIN_MAP", switching.ecn_low);
  ReadMap(config, "KMAX_MAP", switching.ecn_high);
  ReadMap(config, "PMAX_MAP", switching.ecn_chance);
  return switching;
}

RateTuning TuningOf(const Ns3Config& config) {
  return {.least_rate = std::max(1.0, config.Number("MIN_RATE")),
          .step = config.Number("RATE_AI"),
          .big_step = config.Number("RATE_HAI"),
          .gain = config.Number("EWMA_GAIN"),
          .alpha_interval_us = config.Number("ALPHA_RESUME_INTERVAL"),
          .cut_interval_us = config.Number("RATE_DECREASE_INTERVAL"),
          .rise_interval_us = config.Number("RP_TIMER"),
          .fast_recoveries = static_cast<uint32_t>(config.Number("FAST_RECOVERY_TIMES")),
          .clamps_target = config.IsOn("CLAMP_TARGET_RATE"),
          .dctcp_step = config.Number("DCTCP_RATE_AI"),
          .target_utilization = config.Number("U_TARGET"),
          .most_additive_steps = static_cast<uint32_t>(config.Number("MI_THRESH")),
          .fast_reaction = config.IsOn("FAST_REACT"),
          .rate_per_hop = config.IsOn("MULTI_RATE"),
          .samples_feedback = config.IsOn("SAMPLE_FEEDBACK"),
          .pint_log_base = config.Number("PINT_LOG_BASE"),
          .pint_chance = config.Number("PINT_PROB")};
}

Faults FaultsOf(const Ns3Config& config) {
  Faults faults{.loss = config.Number("ERROR_RATE_PER_LINK"),
                .nic_stalls = static_cast<uint64_t>(config.Number("NIC_TOTAL_PAUSE_TIME"))};
  if (config.Number("LINK_DOWN") > 0) {
    // ns-3 counts from 2 s, when the flows of its first experiments began.
    constexpr double kStartUs = 2e6;
    const std::vector<double> down = config.Numbers("LINK_DOWN");
    const auto node = [](double number) { return static_cast<NodeId>(std::min<double>(number, UINT32_MAX)); };
    faults.link_down = {std::llround(std::min(1000 * (kStartUs + down[0]), 0x1p60)), node(down[1]), node(down[2])};
  }
  return faults;
}

}  // namespace

Transport TransportOf(const Ns3Config& config) {
  Transport transport{.payload = std::llround(config.Number("PACKET_PAYLOAD_SIZE")),
                      .windowed = config.IsOn("HAS_WIN"),
                      .one_window_for_all = config.IsOn("GLOBAL_T"),
                      .window_follows_rate = config.IsOn("VAR_WIN"),
                      .paced = config.IsOn("RATE_BOUND"),
                      .ack_interval = std::llround(config.Number("L2_ACK_INTERVAL")),
                      .switching = SwitchingOf(config),
                      .tuning = TuningOf(config),
                      .faults = FaultsOf(config)};
  if (config.IsOn("L2_BACK_TO_ZERO")) transport.rewind_chunk = std::llround(config.Number("L2_CHUNK_SIZE"));
  for (size_t i = 0; i < kModes.size(); ++i) {
    if (config.Number("CC_MODE") == kModes[i].number) transport.rate_control = static_cast<RateControl>(i);
  }
  return transport;
}

std::string_view RateControlName(RateControl control) { return kModes[static_cast<size_t>(control)].name; }

absl::StatusOr<int> CcModeOf(std::string_view name) {
  for (const Mode& mode : kModes) {
    if (SameName(mode.name, name)) return mode.number;
  }
  return BadInput(Quoted(name), " is not none, dcqcn, hpcc, hpcc-pint, timely or dctcp");
}

}  // namespace orrery::cluster
