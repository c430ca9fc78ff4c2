// DCQCN (Zhu et al., SIGCOMM 2015), as Mellanox's NICs run it: marks are gathered over an interval and cause one
// cut, and the rate recovers by a timer alone.
#include <cmath>

#include "absl/hash/hash.h"
#include "engine/cluster/network/packet/rate_controller.h"

namespace orrery::cluster::packet {
namespace {

Picos Interval(double microseconds) {
  return std::llround(std::clamp(microseconds * kMicrosecond, static_cast<double>(kPicosPerNano), 0x1p55));
}

class Dcqcn final : public RateController {
 public:
  explicit Dcqcn(const ControlledPath& path)
      : RateController(path),
        alpha_interval_(Interval(path.tuning.alpha_interval_us)),
        cut_interval_(Interval(path.tuning.cut_interval_us)),
        rise_interval_(Interval(path.tuning.rise_interval_us)),
        target_(path.line_rate) {}

  void OnAck(const Feedback& feedback) override {
    if (!feedback.marked) return;
    if (first_mark_ == kForever) {
      first_mark_ = feedback.now;
      next_alpha_ = feedback.now + alpha_interval_;
    } else {
      UpdateAlpha(feedback.now);
      marked_ = true;
    }
    if (next_cut_ == kForever) next_cut_ = feedback.now + cut_interval_ - (feedback.now - first_mark_) % cut_interval_;
  }

  void CatchUp(Picos now) override {
    while (std::min(next_cut_, next_rise_) <= now) {
      if (next_cut_ <= next_rise_) {
        Cut();
      } else {
        Rise();
      }
    }
  }

  Picos timer_period() const override {
    return std::min(next_cut_, next_rise_) == kForever ? 0 : std::max(cut_interval_, rise_interval_);
  }

  std::optional<size_t> Fingerprint(uint32_t /*first*/) const override {
    return timer_period() == 0 ? std::optional(absl::HashOf(rate())) : std::nullopt;
  }

  // At rest there are no marks, and alpha must go on falling through the jump.
  void Skip(Picos time, uint32_t /*packets*/) override {
    if (timer_period() == 0) return;
    for (Picos* timer : {&first_mark_, &next_alpha_, &next_cut_, &next_rise_}) *timer = Delayed(*timer, time);
  }

 private:
  // Alpha is the moving share of intervals that saw a mark.
  void UpdateAlpha(Picos now) {
    if (now < next_alpha_) return;
    const int64_t quiet_intervals = (now - next_alpha_) / alpha_interval_;
    const double keep = 1 - tuning().gain;
    alpha_ = (keep * alpha_ + (marked_ ? tuning().gain : 0)) * Power(keep, quiet_intervals);
    marked_ = false;
    next_alpha_ += (quiet_intervals + 1) * alpha_interval_;
  }

  void Cut() {
    UpdateAlpha(next_cut_);
    // Cuts in a row keep the rate from before the first as their target.
    if (tuning().clamps_target || rises_ > 0) target_ = rate();
    SetRate(rate() * (1 - alpha_ / 2));
    rises_ = 0;
    next_rise_ = next_cut_ + rise_interval_;
    next_cut_ = kForever;
  }

  // Fast recovery, one additive increase, then hyper increase.
  void Rise() {
    if (rises_ >= tuning().fast_recoveries) {
      target_ = Bounded(target_ + BytesPerPico(rises_ == tuning().fast_recoveries ? tuning().step : tuning().big_step));
    }
    const double before = rate();
    SetRate((before + target_) / 2);
    const bool settled = rate() == before && rises_ > tuning().fast_recoveries;
    next_rise_ = settled ? kForever : next_rise_ + rise_interval_;
    ++rises_;
  }

  Picos alpha_interval_;
  Picos cut_interval_;
  Picos rise_interval_;

  double target_;
  double alpha_ = 1;
  bool marked_ = false;
  uint64_t rises_ = 0;
  Picos first_mark_ = kForever;
  Picos next_alpha_ = kForever;
  Picos next_cut_ = kForever;
  Picos next_rise_ = kForever;
};

}  // namespace

std::unique_ptr<RateController> MakeDcqcn(const ControlledPath& path) { return std::make_unique<Dcqcn>(path); }

}  // namespace orrery::cluster::packet
