#include "engine/trace/sends.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/trace/timeline.h"

namespace orrery::trace {
namespace {

constexpr Nanos kStartUp = 10'000;  // of a send between GPUs

class SendMeter {
 public:
  SendMeter(const Run& run, const Matching& matching) : run_(run), matching_(matching) {
    for (const Exchange& exchange : matching.exchanges) {
      for (const Exchange::Member member : exchange.members) {
        if (At(member).activity == kNone) continue;
        Kernel& kernel = kernels_[{member.trace, At(member).activity}];
        ++kernel.parts;
        kernel.largest = std::max(kernel.largest, exchange.size.value_or(0));
        kernel.last_start = std::max(kernel.last_start, exchange.last_start);
      }
    }
  }

  // Sets the transfer, and returns whether that is more than an upper bound.
  bool Measure(Exchange& exchange) {
    return At(exchange.members[0]).activity == kNone ? ByReceiver(exchange) : ByKernels(exchange);
  }

 private:
  struct Kernel {
    int parts = 0;
    Bytes largest = 0;
    Nanos last_start = INT64_MIN;
  };

  const Communication& At(Exchange::Member member) const {
    return run_.traces[member.trace].communications[member.communication];
  }

  bool ByKernels(Exchange& exchange) const {
    bool batched = false;
    bool ends_a_kernel = false;
    Nanos end = INT64_MAX;
    Bytes largest = cluster::kLargestOpBytes;
    for (const Exchange::Member member : exchange.members) {
      const Kernel& kernel = kernels_.at({member.trace, At(member).activity});
      largest = std::min(largest, kernel.largest);
      batched |= kernel.parts > 1;
      ends_a_kernel |= kernel.last_start == exchange.last_start;
      end = std::min(end, At(member).end + matching_.clock_shift[member.trace]);
    }
    if (batched && end > exchange.last_start)
      exchange.transfer = exchange.shortest = std::min(exchange.shortest, end - exchange.last_start);
    if (exchange.size && *exchange.size < largest) {
      // Both its kernels last as long as a larger message does.
      const double share = static_cast<double>(*exchange.size) / static_cast<double>(largest);
      const Nanos start_up = std::min(exchange.transfer, kStartUp);
      exchange.transfer = exchange.shortest =
          start_up + std::llround(share * static_cast<double>(exchange.transfer - start_up));
    }
    return ends_a_kernel;
  }

  bool ByReceiver(Exchange& exchange) {
    const Exchange::Member receiver = exchange.members[At(exchange.members[0]).transfer == Transfer::kSend ? 1 : 0];
    const Communication& receive = At(receiver);
    const Nanos start = std::max(receive.start, exchange.last_start - matching_.clock_shift[receiver.trace]);
    if (start >= receive.end) return true;
    exchange.transfer = exchange.shortest = receive.end - start;
    const Timeline& timeline = timelines_.try_emplace(receiver.trace, run_.traces[receiver.trace]).first->second;
    return timeline.Within({start, receive.end}).compute < exchange.transfer / 2;
  }

  const Run& run_;
  const Matching& matching_;
  std::map<std::pair<uint32_t, uint32_t>, Kernel> kernels_;  // by trace and activity
  std::map<uint32_t, Timeline> timelines_;
};

}  // namespace

void MeasureSends(const Run& run, Matching& matching) {
  if (std::ranges::none_of(matching.groups, &TracedGroup::is_pair)) return;
  SendMeter meter(run, matching);
  std::map<std::optional<Bytes>, Nanos> quickest;
  std::vector<Exchange*> unmeasured;
  for (Exchange& exchange : matching.exchanges) {
    if (!matching.groups[exchange.group].is_pair) continue;
    if (!meter.Measure(exchange)) unmeasured.push_back(&exchange);
    Nanos& least = quickest.try_emplace(exchange.size, exchange.transfer).first->second;
    least = std::min(least, exchange.transfer);
  }
  for (Exchange* exchange : unmeasured) exchange->transfer = exchange->shortest = quickest.at(exchange->size);
}

}  // namespace orrery::trace
