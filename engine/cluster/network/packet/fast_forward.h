// Watches one group of flows while nothing joins or leaves it, and jumps over its steady state.
//
// A jump takes the group's links out of the simulation with all their packets in place. When it ends, as planned or
// because a message joins, every time moves on by its length and every counter by its rate, and the same packets go on
// under later numbers. Not thread-safe.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/cluster/network/packet/recurrence.h"
#include "engine/cluster/network/packet/steady_state.h"

namespace orrery::cluster::packet {

enum class Evidence : uint8_t {
  kExactPeriod,   // only that: a jump of whole periods changes no time at all
  kSettledRates,  // or else these, with which a jump may move a message's end by a few packets
};

// The ticks up to `now` must have run.
class FastForward {
 public:
  // How long a flow with this round trip is left to settle.
  static Picos WindowFor(Picos round_trip) { return 32 * round_trip; }

  FastForward(const Parts& parts, Evidence evidence, std::span<const uint32_t> pairs, std::vector<LinkId> links);

  FastForward(const FastForward&) = delete;
  FastForward& operator=(const FastForward&) = delete;

  // Looks at the group, and begins a jump if it may. Returns when to call again, or to Land() if it is jumping.
  Picos Review(Picos now);

  bool jumping() const { return jumped_at_ != kForever; }

  // Ends the jump, and appends what the queues did during it. The group may be left up to a period in the past.
  // Returns when to call Review() again.
  Picos Land(Picos now, std::vector<QueueHistory::Stretch>& queues);

 private:
  SteadyState NewState() const;
  Reading Read(Picos now) const;
  double RateOf(size_t flow) const;
  // These return how long a jump may be, or 0.
  Picos ReviewPeriod(Picos now);
  Picos ReviewRates(Picos now);
  Picos LongestJump(Picos now, Picos allowance) const;
  Picos InGrains(Picos time) const;
  void Lift(Picos now);

  uint32_t AdvanceFlow(size_t flow, Picos time);
  void CountBytes(const Routes& routes, uint32_t packets, uint32_t acks);
  void CountCongestion(size_t index, Picos time);

  Parts parts_;
  std::vector<uint32_t> pairs_;
  std::vector<LinkId> links_;
  Recurrence recurrence_;
  std::optional<SteadyState> state_;  // only if settled rates are enough
  Reading period_start_;
  Picos next_look_ = 0;
  Picos next_reading_ = 0;
  std::vector<std::vector<double>> first_waits_;  // by flow and hop, when the watch began

  // A jump goes on as the group went between these two, for whole such periods if it is exact, else for whole grains.
  Reading first_;
  Reading last_;
  double grain_ = 1;
  bool is_exact_ = false;
  Picos jumped_at_ = kForever;
  std::vector<Picos> turns_;  // of the links, at that time
};

}  // namespace orrery::cluster::packet
