#include "engine/trace/gradients.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "engine/trace/steps.h"
#include "engine/trace/timeline.h"

namespace orrery::trace {
namespace {

// DistributedDataParallel's defaults.
constexpr Bytes kFirstBucket = kMiB;
constexpr Bytes kBucket = 25 * kMiB;

// When the host worked outside the autograd engine, ascending. One such time lies between any two backward passes.
std::vector<Nanos> TimesOutsideBackward(const Trace& trace) {
  Coverage backward;
  for (const HostSpan& span : trace.spans) {
    if (span.kind == Landmark::kBackward || span.kind == Landmark::kAccumulate) backward.Add(span);
  }
  std::vector<Nanos> times;
  const auto add = [&](Nanos time) {
    if (backward.Within({time, time + 1}) == 0) times.push_back(time);
  };
  for (const Operator& op : trace.operators) add(op.start);
  for (const Call& call : trace.calls) {
    if (call.kind == CallKind::kLaunch) add(call.start);
  }
  for (const Communication& one : trace.communications) add(one.issue.value_or(one).start);
  std::ranges::sort(times);
  return times;
}

// The sends and receives, in the order in which they were issued.
std::vector<const Communication*> MessagesOf(const Trace& trace) {
  std::vector<const Communication*> messages;
  for (const Communication& one : trace.communications) {
    if (one.transfer == Transfer::kSend || one.transfer == Transfer::kReceive) messages.push_back(&one);
  }
  return messages;
}

// Whether the rank's next message is a send of the gradient's size.
bool IsSentBack(const std::vector<const Communication*>& messages, const Gradient& gradient) {
  const auto issued = [](const Communication* one) { return one->issue.value_or(*one).start; };
  const auto next = std::ranges::lower_bound(messages, gradient.start, {}, issued);
  return next != messages.end() && (*next)->transfer == Transfer::kSend && (*next)->facts.input_bytes == gradient.bytes;
}

}  // namespace

std::vector<GradientBucket> FindGradientBuckets(const Trace& trace, const std::vector<Step>& steps) {
  const auto has_size = [](const Gradient& gradient) { return gradient.bytes.has_value(); };
  if (trace.gradients.empty() || trace.has_dtensors || !std::ranges::all_of(trace.gradients, has_size) ||
      std::ranges::count(trace.spans, Landmark::kBackward, &HostSpan::kind) == 0 ||
      std::ranges::count(trace.communications, cluster::Subject::kParameters, &Communication::subject) > 0) {
    return {};
  }
  // An update ends with the optimizer, or without one with the step.
  std::vector<Nanos> updates;
  for (const HostSpan& span : trace.spans) {
    if (span.kind == Landmark::kOptimizer) updates.push_back(span.end);
  }
  if (updates.empty()) std::ranges::transform(steps, std::back_inserter(updates), &Step::end);
  std::ranges::sort(updates);
  const std::vector<Nanos> outside = TimesOutsideBackward(trace);
  std::map<size_t, std::map<size_t, std::vector<Gradient>>> passes;  // by update
  for (const Gradient& gradient : trace.gradients) {
    const size_t update = std::ranges::upper_bound(updates, gradient.start) - updates.begin();
    if (update < updates.size() && StepOf(steps, gradient.start))
      passes[update][std::ranges::upper_bound(outside, gradient.start) - outside.begin()].push_back(gradient);
  }
  const std::vector<const Communication*> messages = MessagesOf(trace);
  std::vector<GradientBucket> buckets;
  for (const auto& [update, of_update] : passes) {
    std::vector<Gradient> last = of_update.rbegin()->second;
    for (const auto& [place, pass] : of_update) {
      if (!std::ranges::equal(pass, last, {}, &Gradient::bytes, &Gradient::bytes)) return {};
    }
    // The input of a pipeline's stage accumulates a gradient too, which is sent back and not reduced.
    const auto of_input = std::find_if(last.rbegin(), last.rend(),
                                       [&](const Gradient& gradient) { return IsSentBack(messages, gradient); });
    if (of_input != last.rend()) last.erase(std::prev(of_input.base()));
    Bytes room = kFirstBucket;
    Bytes held = 0;
    for (const Gradient& gradient : last) {
      held += *gradient.bytes;
      if (held < room && &gradient != &last.back()) continue;
      buckets.push_back({gradient.end, std::min(held, cluster::kLargestOpBytes)});
      room = kBucket;
      held = 0;
    }
  }
  return buckets;
}

}  // namespace orrery::trace
