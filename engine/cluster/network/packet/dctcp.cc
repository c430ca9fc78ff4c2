// DCTCP (Alizadeh et al., SIGCOMM 2010), on a rate instead of a window and without slow start, as RDMA starts at line
// rate: at most one cut in a round trip, in proportion to the share of marked packets.
#include "engine/cluster/network/packet/rate_controller.h"

namespace orrery::cluster::packet {
namespace {

class Dctcp final : public RateController {
 public:
  using RateController::RateController;

  void OnAck(const Feedback& feedback) override {
    ++acks_;
    marks_ += feedback.marked ? 1 : 0;
    const bool round_ends = rounds_.Ends(feedback);
    if (round_ends) {
      if (rounds_.begun()) alpha_ += tuning().gain * (marks_ / acks_ - alpha_);
      if (marks_ > 0) quiet_ = {.since = feedback.acknowledged};
      quiet_.rounds += marks_ > 0 ? 0 : 1;
      quiet_.packets = feedback.acknowledged - quiet_.since;
      marks_ = acks_ = 0;
      rounds_.Begin(feedback);
    }
    if (!recovery_.Ends(feedback)) return;
    if (feedback.marked) {
      SetRate(rate() * (1 - alpha_ / 2));
      recovery_.Begin(feedback);
    } else if (round_ends) {
      SetRate(rate() + BytesPerPico(tuning().dctcp_step));
    }
  }

  void Skip(Picos /*time*/, uint32_t packets) override {
    rounds_.Skip(packets);
    recovery_.Skip(packets);
    quiet_.since += packets;
    // Under steady marks alpha has settled. Without any it goes on falling, which shows in no rate.
    constexpr uint32_t kRoundsOfSilence = 16;
    if (quiet_.rounds < kRoundsOfSilence) return;
    alpha_ *= Power(1 - tuning().gain, int64_t{packets} * quiet_.rounds / quiet_.packets);
  }

 private:
  // The rounds since the last mark.
  struct Quiet {
    uint32_t since = 0;
    uint32_t packets = 0;
    uint32_t rounds = 0;
  };

  RoundTrips rounds_;
  RoundTrips recovery_;
  Quiet quiet_;
  double acks_ = 0;
  double marks_ = 0;
  double alpha_ = 1;
};

}  // namespace

std::unique_ptr<RateController> MakeDctcp(const ControlledPath& path) { return std::make_unique<Dctcp>(path); }

}  // namespace orrery::cluster::packet
