// HPCC with PINT (Ben Basat et al., SIGCOMM 2020): the switches work out their utilisation themselves, and a packet
// carries only the largest, as a logarithm in one byte.
#include <cmath>

#include "engine/cluster/network/packet/hpcc_law.h"

namespace orrery::cluster::packet {
namespace {

class Pint final : public RateController {
 public:
  explicit Pint(const ControlledPath& path) : RateController(path), law_{path.line_rate} {}

  void OnAck(const Feedback& feedback) override {
    if (!random().Chance(tuning().pint_chance)) return;
    if (!rounds_.begun()) return rounds_.Begin(feedback);
    const HpccLaw next = law_.After(Compressed(feedback.telemetry->utilization), tuning());
    SetRate(next.reference);
    if (!rounds_.Ends(feedback)) return;
    law_ = {rate(), next.additive_steps};
    rounds_.Begin(feedback);
  }

  void Skip(Picos /*time*/, uint32_t packets) override { rounds_.Skip(packets); }

 private:
  // Rounds to a power of the base, up or down at random so that the mean is kept.
  double Compressed(double utilization) {
    constexpr double kResolution = 1.0 / 512;
    const double base = tuning().pint_log_base;
    const double units = std::max(1.0, std::ceil(utilization / kResolution));
    const double below = std::pow(base, std::floor(std::log(units) / std::log(base)));
    return kResolution * (random().Chance((units / below - 1) / (base - 1)) ? below * base : below);
  }

  RoundTrips rounds_;
  HpccLaw law_;
};

}  // namespace

std::unique_ptr<RateController> MakePint(const ControlledPath& path) { return std::make_unique<Pint>(path); }

}  // namespace orrery::cluster::packet
