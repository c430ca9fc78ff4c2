// Tells from readings of a group's counters whether it has settled or repeats, and for how long that can be trusted.
//
// The last four windows between readings are compared: each flow's rate, its rate control's setting, its time in
// queues, and the group's marks and pauses. Their differences may be noise, but are taken for a drift that goes on
// unseen while time is skipped. Skipping ends before that drift could have changed a figure by 1%, and so its mean by
// half of that. The windows double as readings pile up, so that cycles of any length average out. Not thread-safe.
#pragma once

#include <vector>

#include "engine/cluster/network/packet/packet.h"

namespace orrery::cluster::packet {

// Counters since some earlier time.
struct Reading {
  struct Flow {
    double acknowledged = 0;
    double heard_at = 0;  // when that last grew
    double acks = 0;
    double rate_sum = 0;  // of its controller, over those
    double queued_byte_ps = 0;
  };
  struct Link {
    double mark_chances = 0;
    double pauses = 0;
    double paused_ns = 0;
  };

  Picos time = 0;
  std::vector<Flow> flows;
  std::vector<Link> links;
};

// What a flow's readings are measured against.
struct FlowScale {
  double packet_bytes = 0;
  double packets_per_ack = 1;
  double round_trip = 0;
  double jitter = 0;  // a packet's time on each of its links, by which its waits differ in any state
};

class SteadyState {
 public:
  // `reacts_to_marks` makes rare marks a reason not to skip.
  SteadyState(std::vector<FlowScale> flows, Picos window, bool reacts_to_marks)
      : flows_(std::move(flows)), window_(window), reacts_to_marks_(reacts_to_marks) {}

  // How long after a reading the next is due, not counting jumps.
  Picos window() const { return window_; }

  void Add(Reading reading);

  // How much more time may be skipped now; 0 unless the group is steady.
  Picos Allowance() const;

  // The two ends of the windows that were compared. Only if there is an allowance.
  const Reading& first() const { return readings_[readings_.size() - 1 - kWindows]; }
  const Reading& last() const { return readings_.back(); }

  // Takes a reading from the end of a jump that began at the last one.
  void Jumped(const Reading& after);

 private:
  static constexpr size_t kWindows = 4;

  // The largest share by which a figure differs between the windows; infinite if they hold too little to tell.
  double Unrest() const;
  double UnrestOfFlow(size_t index) const;
  double UnrestOfLinks() const;

  std::vector<FlowScale> flows_;
  Picos window_;
  bool reacts_to_marks_;
  std::vector<Reading> readings_;
  Picos skipped_ = 0;
};

}  // namespace orrery::cluster::packet
