#include <cmath>

#include "engine/cluster/nccl/streams.h"
#include "engine/cluster/traffic/run.h"

namespace orrery::cluster {
namespace {

// Runs one of NCCL's plans. No slice gets far before the last member has joined, so all streams start then. The call
// ends a tail after the slowest of them.
class StreamRun final : public Run, private nccl::StreamVisitor {
 public:
  StreamRun(const Plan& plan, uint32_t owner, RunContext& context)
      : Run(plan, owner, context), timing_(plan.nccl->timing) {}

 private:
  // A stream is done when its last acknowledgement is back, which is part of the tail.
  double round_trip_ns() const { return 2 * timing_.load.longest_path_ns; }

  void Begin(uint32_t /*member*/) override {
    if (!all_joined()) return;
    VisitStreams(*plan().nccl->communicator, plan().nccl->function, timing_.choice.algorithm, *this);
    StartTimer(RoundNanos(timing_.pace_ns + round_trip_ns()), 0, 0);
  }

  void Stream(Rank source, Rank destination, double share) override {
    // Nothing holds back the many senders of a gather but the network.
    const double pace_ns = plan().nccl->function == nccl::Function::kGather ? 0 : timing_.pace_ns;
    Run::Stream(source, destination, std::llround(std::min(share * timing_.wire_bytes, 0x1p60)), pace_ns);
  }

  void OnEvent(const Event& /*event*/) override {
    if (!still()) return;
    if (!std::exchange(in_tail_, true)) return StartTimer(RoundNanos(timing_.tail_ns - round_trip_ns()), 0, 0);
    for (uint32_t member = 0; member < plan().members.size(); ++member) Finish(member);
  }

  const nccl::Timing& timing_;
  bool in_tail_ = false;
};

}  // namespace

std::unique_ptr<Run> MakeStreamRun(const Plan& plan, uint32_t owner, RunContext& context) {
  return std::make_unique<StreamRun>(plan, owner, context);
}

}  // namespace orrery::cluster
