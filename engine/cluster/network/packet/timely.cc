// TIMELY (Mittal et al., SIGCOMM 2015): once in a round trip, the rate follows the gradient of the delay, unless the
// delay itself is very low or very high. ns-3's configuration has no keys for its constants.
#include "absl/hash/hash.h"
#include "engine/cluster/network/packet/rate_controller.h"

namespace orrery::cluster::packet {
namespace {

constexpr double kGradientGain = 0.875;
constexpr double kCutFactor = 0.8;
constexpr double kLowDelay = 50 * kMicrosecond;
constexpr double kHighDelay = 500 * kMicrosecond;
constexpr double kLeastDelay = 20 * kMicrosecond;  // the unit of the gradient
constexpr uint32_t kRisesBeforeBigSteps = 5;

class Timely final : public RateController {
 public:
  using RateController::RateController;

  void OnAck(const Feedback& feedback) override {
    if (!rounds_.Ends(feedback)) return;
    const auto delay = static_cast<double>(feedback.now - feedback.telemetry->sent_at);
    if (rounds_.begun()) Steer(delay);
    last_delay_ = delay;
    rounds_.Begin(feedback);
  }

  std::optional<size_t> Fingerprint(uint32_t first) const override {
    return absl::HashOf(rate(), rounds_.PacketsLeft(first), last_delay_, growth_,
                        std::min<uint64_t>(rises_, kRisesBeforeBigSteps));
  }

  void Skip(Picos /*time*/, uint32_t packets) override { rounds_.Skip(packets); }

 private:
  void Steer(double delay) {
    growth_ += kGradientGain * (delay - last_delay_ - growth_);
    if (delay < kLowDelay || (delay <= kHighDelay && growth_ <= 0)) {
      return SetRate(rate() + BytesPerPico(rises_++ < kRisesBeforeBigSteps ? tuning().step : tuning().big_step));
    }
    SetRate(rate() * (1 - kCutFactor * (delay > kHighDelay ? 1 - kHighDelay / delay : growth_ / kLeastDelay)));
    rises_ = 0;
  }

  RoundTrips rounds_;
  double last_delay_ = 0;
  double growth_ = 0;
  uint64_t rises_ = 0;
};

}  // namespace

std::unique_ptr<RateController> MakeTimely(const ControlledPath& path) { return std::make_unique<Timely>(path); }

}  // namespace orrery::cluster::packet
