// Sets the rate of one queue pair from what its acknowledgements tell. Rates are in bytes a ps.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "engine/cluster/config/transport.h"
#include "engine/cluster/network/packet/telemetry.h"
#include "engine/core/random.h"

namespace orrery::cluster::packet {

// What a controller knows before its first packet.
struct ControlledPath {
  const RateTuning& tuning;
  double line_rate = 0;
  Picos round_trip = 0;  // unloaded
  Bytes window = 0;      // the bytes that fill it
  Random random;         // a stream of its own
};

struct Feedback {
  Picos now = 0;
  uint32_t acknowledged = 0;  // packets so far
  uint32_t sent = 0;
  bool marked = false;
  const Telemetry* telemetry = nullptr;  // there for the schemes that need it
};

inline double BytesPerPico(double bits_per_second) { return bits_per_second / 8e12; }

// By squaring, because the last digit of std::pow differs between libraries.
inline double Power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// Not thread-safe.
class RateController {
 public:
  explicit RateController(const ControlledPath& path) : path_(path), rate_(path.line_rate) {}
  virtual ~RateController() = default;

  virtual void OnAck(const Feedback& feedback) = 0;

  // Applies the timers that have run out. Called before the rate is used, which spares an event for each.
  virtual void CatchUp(Picos /*now*/) {}

  // How long it may keep its rate before a timer changes it; 0 if none is running.
  virtual Picos timer_period() const { return 0; }

  // A hash of all in it that changes while no packet is marked, with packets counted from `first`. Nothing if that
  // never repeats exactly.
  virtual std::optional<size_t> Fingerprint(uint32_t /*first*/) const { return std::nullopt; }

  // Carries on after a jump over a steady state, as if that time had not passed and those packets had not been sent.
  virtual void Skip(Picos time, uint32_t packets) = 0;

  double rate() const { return rate_; }
  double line_rate() const { return path_.line_rate; }

 protected:
  const ControlledPath& path() const { return path_; }
  const RateTuning& tuning() const { return path_.tuning; }
  Random& random() { return path_.random; }

  double Bounded(double rate) const { return std::min(std::max(rate, BytesPerPico(tuning().least_rate)), line_rate()); }
  void SetRate(double rate) { rate_ = Bounded(rate); }

 private:
  ControlledPath path_;
  double rate_;
};

// Tells when a round trip has passed: a packet that was sent after the last one ended has been acknowledged.
class RoundTrips {
 public:
  bool begun() const { return end_ > 0; }
  bool Ends(const Feedback& feedback) const { return feedback.acknowledged > end_; }
  void Begin(const Feedback& feedback) { end_ = feedback.sent; }
  uint32_t PacketsLeft(uint32_t first) const { return end_ - first; }
  void Skip(uint32_t packets) { end_ += begun() ? packets : 0; }

 private:
  uint32_t end_ = 0;
};

// Null for RateControl::kNone: such a sender is held back only by its window and by PFC.
std::unique_ptr<RateController> MakeRateController(RateControl control, const ControlledPath& path);

std::unique_ptr<RateController> MakeDcqcn(const ControlledPath& path);
std::unique_ptr<RateController> MakeDctcp(const ControlledPath& path);
std::unique_ptr<RateController> MakeHpcc(const ControlledPath& path);
std::unique_ptr<RateController> MakePint(const ControlledPath& path);
std::unique_ptr<RateController> MakeTimely(const ControlledPath& path);

}  // namespace orrery::cluster::packet
