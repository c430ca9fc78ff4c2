// HPCC (Li et al., SIGCOMM 2019): every switch reports its port's queue and bytes sent, and the sender steers the
// busiest port to just under full.
#include <utility>

#include "engine/cluster/network/packet/hpcc_law.h"

namespace orrery::cluster::packet {
namespace {

class Hpcc final : public RateController {
 public:
  using RateController::RateController;

  void OnAck(const Feedback& feedback) override {
    const std::vector<PortReport>& reports = feedback.telemetry->ports;
    const bool round_ends = rounds_.Ends(feedback);
    if (round_ends) rounds_.Begin(feedback);
    if (last_.size() != reports.size()) {
      last_ = reports;
      loops_.assign(tuning().rate_per_hop ? reports.size() : 1, {.law = {rate()}});
    } else if (!reports.empty() && (round_ends || tuning().fast_reaction)) {
      React(reports, round_ends);
    }
  }

  void Skip(Picos time, uint32_t packets) override {
    rounds_.Skip(packets);
    for (PortReport& report : last_) report.time += time;
  }

 private:
  struct Reading {
    double utilization = -1;  // negative if there is none
    Picos span = 0;
  };
  // For the whole path, or for one hop.
  struct Loop {
    HpccLaw law;
    double utilization = 1;
    Reading reading;
  };

  Reading Read(const PortReport& before, const PortReport& now) const {
    const Picos span = now.time - before.time;
    const double sending = static_cast<double>(now.sent_bytes - before.sent_bytes) / static_cast<double>(span);
    const double standing = static_cast<double>(std::min(now.queued_bytes, before.queued_bytes));
    return {(sending + standing * line_rate() / static_cast<double>(path().window)) / now.bytes_per_ps, span};
  }

  void React(const std::vector<PortReport>& reports, bool round_ends) {
    bool any = false;
    for (size_t hop = 0; hop < reports.size(); ++hop) {
      if (reports[hop].time <= last_[hop].time) continue;
      if (tuning().samples_feedback && !round_ends && reports[hop].queued_bytes == 0) continue;
      const Reading reading = Read(last_[hop], reports[hop]);
      Reading& busiest = loops_[tuning().rate_per_hop ? hop : 0].reading;
      if (reading.utilization > busiest.utilization) busiest = reading;
      last_[hop] = reports[hop];
      any = true;
    }
    if (!any) return;
    double least = line_rate();
    for (Loop& loop : loops_) least = std::min(least, Steer(loop, round_ends));
    SetRate(least);
  }

  double Steer(Loop& loop, bool round_ends) const {
    const Reading reading = std::exchange(loop.reading, {});
    if (reading.utilization < 0) return loop.law.reference;
    const double weight = std::min(1.0, static_cast<double>(reading.span) / static_cast<double>(path().round_trip));
    loop.utilization += weight * (reading.utilization - loop.utilization);
    HpccLaw next = loop.law.After(loop.utilization, tuning());
    next.reference = Bounded(next.reference);
    if (round_ends) loop.law = next;
    return next.reference;
  }

  RoundTrips rounds_;
  std::vector<PortReport> last_;
  std::vector<Loop> loops_;
};

}  // namespace

std::unique_ptr<RateController> MakeHpcc(const ControlledPath& path) { return std::make_unique<Hpcc>(path); }

}  // namespace orrery::cluster::packet
