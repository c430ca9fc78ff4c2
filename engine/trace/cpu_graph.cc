// Rebuilds the dependencies of a trace without a GPU. Operators are the compute, and run in the host's own chain.
// gloo's threads run the collectives, and the trace shows a wait for one only as a pause that ends with it.
#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "engine/trace/draft.h"
#include "engine/trace/gradients.h"

namespace orrery::trace {
namespace {

using cluster::OpKind;

class CpuBuilder {
 public:
  explicit CpuBuilder(const RankInput& input)
      : input_(input), trace_(input.trace), draft_(input), buckets_(FindGradientBuckets(trace_, input.steps)) {
    for (const HostSpan& span : trace_.spans) {
      const bool backward = span.kind == Landmark::kBackward || span.kind == Landmark::kAccumulate;
      if (backward) backward_.push_back(&span);
      if (span.kind == Landmark::kOptimizer) deadlines_.push_back(span.start);
      if (span.kind == Landmark::kWaitTensor) tensor_waits_.push_back(&span);
    }
    for (const Step& step : input.steps) deadlines_.push_back(step.end);
    std::ranges::sort(deadlines_);
    FindOutermostOperators();
    CutOutWaits();
  }

  RankGraph Build() && {
    draft_.StartSteps();
    std::vector<OpIndex> op_of(trace_.communications.size(), kNone);
    for (const Moment& moment : Moments()) {
      WorkUntil(moment.from);
      if (moment.kind == Moment::kIssue) {
        op_of[moment.index] = Issue(moment.index);
      } else if (moment.kind == Moment::kWait) {
        draft_.HostWaitsFor(op_of[moment.index], std::min(DoneAt(moment.index), moment.time));
      } else if (moment.kind == Moment::kGradients) {
        draft_.MarkGradients(buckets_[moment.index].bytes, draft_.Host());
      } else {
        draft_.EndStep({draft_.Host()});
      }
    }
    return std::move(draft_).Finish();
  }

 private:
  struct Moment {
    enum Kind : uint8_t { kIssue, kWait, kGradients, kStepEnd };
    Nanos time;
    Kind kind;
    uint32_t index;
    Nanos from;  // the host works up to here; for a wait, that is before `time`
  };
  struct Lane {
    StreamId stream;
    OpIndex last = kNone;
    Nanos free_at = INT64_MIN;
  };

  // What gloo's own threads compute is part of their collectives.
  void FindOutermostOperators() {
    std::set<uint32_t> gloo_threads;
    for (const Communication& one : trace_.communications) {
      if (one.issue && !one.on_calling_thread) gloo_threads.insert(one.lane);
    }
    for (const Operator& op : trace_.operators) {
      if (gloo_threads.contains(op.thread)) continue;
      if (!operators_.empty() && op.start < operators_.back().end) {
        operators_.back().end = std::max(operators_.back().end, op.end);
      } else {
        operators_.push_back(op);
      }
    }
  }

  // A DTensor waits for its collective inside the first operator that reads it.
  void CutOutWaits() {
    std::vector<Operator> pieces;
    auto wait = tensor_waits_.begin();
    for (Operator op : operators_) {
      for (; wait != tensor_waits_.end() && (*wait)->start < op.end; ++wait) {
        if ((*wait)->thread != op.thread || (*wait)->start < op.start) continue;
        pieces.push_back({{op.start, (*wait)->start}, op.name, op.thread});
        op.start = std::min((*wait)->end, op.end);
      }
      pieces.push_back(op);
    }
    operators_ = std::move(pieces);
  }

  static Nanos IssuedAt(const Communication& one) { return std::min(one.issue.value_or(one).end, one.start); }

  Nanos TransferEnd(const Exchange& exchange) const {
    return exchange.last_start + exchange.shortest - input_.matching.clock_shift[input_.index];
  }

  // A send or a receive ends in the trace only when its caller asks, which can be long after it is done.
  Nanos DoneAt(uint32_t index) const {
    const Communication& one = trace_.communications[index];
    const Exchange* exchange = input_.ExchangeOf(index);
    return one.on_calling_thread && exchange != nullptr ? std::min(one.end, TransferEnd(*exchange)) : one.end;
  }

  Nanos DeadlineAfter(Nanos time) const {
    const auto found = std::ranges::lower_bound(deadlines_, time);
    return found == deadlines_.end() ? time : *found;
  }

  // The end of the backward pass, if DDP started this collective during one: it waits for none before that.
  std::optional<Nanos> EndOfBackward(const Communication& one) const {
    const auto last_before = [&](Nanos time) {
      return std::ranges::upper_bound(backward_, time, {}, &HostSpan::start);
    };
    const auto around = last_before(one.issue.value_or(one).start);
    if (around == backward_.begin() || around[-1]->kind != Landmark::kAccumulate ||
        !around[-1]->Contains(IssuedAt(one))) {
      return std::nullopt;
    }
    return last_before(DeadlineAfter(IssuedAt(one)))[-1]->end;
  }

  // When the host began to wait for a collective, and when it went on.
  Interval WaitFor(const Communication& one) {
    const bool tagged = !one.facts.group.empty();
    const bool blocking = one.facts.blocking.value_or(false) || one.on_calling_thread ||
                          (one.issue && one.end <= one.issue->end && (tagged || !one.facts.blocking));
    std::optional<Nanos> earliest = blocking ? IssuedAt(one) : EndOfBackward(one);
    while (!earliest && next_tensor_wait_ < tensor_waits_.size()) {
      const HostSpan& wait = *tensor_waits_[next_tensor_wait_++];
      if (wait.end >= one.end) earliest = std::max(wait.start, IssuedAt(one));
    }
    if (earliest && *earliest >= one.end) return {*earliest, *earliest};
    const auto next = std::ranges::upper_bound(operators_, one.end, {}, &Operator::start);
    const Nanos pause_start =
        std::max(next == operators_.begin() ? INT64_MIN : next[-1].end, earliest.value_or(IssuedAt(one)));
    if (earliest || one.end - pause_start > Draft::kLongestUsualDelay)
      return {pause_start, std::max(pause_start, one.end)};
    return {DeadlineAfter(one.end), DeadlineAfter(one.end)};
  }

  std::vector<Moment> Moments() {
    std::vector<Moment> moments;
    for (uint32_t i = 0; i < trace_.communications.size(); ++i) {
      const Communication& one = trace_.communications[i];
      if (!StepOf(input_.steps, one.issue.value_or(one).start)) continue;
      // Issues keep their order, which the ranks have been matched by.
      const Nanos issued = std::max(IssuedAt(one), last_issue_);
      last_issue_ = issued;
      moments.push_back({issued, Moment::kIssue, i, issued});
      const Exchange* exchange = input_.ExchangeOf(i);
      const bool buffered = one.transfer == Transfer::kSend && exchange != nullptr && one.end < TransferEnd(*exchange);
      if (buffered) continue;
      const Interval wait = WaitFor(one);
      if (wait.end <= input_.steps.back().end)
        moments.push_back({std::max(wait.end, issued), Moment::kWait, i, wait.start});
    }
    for (uint32_t i = 0; i < buckets_.size(); ++i)
      moments.push_back({buckets_[i].ready, Moment::kGradients, i, buckets_[i].ready});
    for (uint32_t i = 0; i < input_.steps.size(); ++i) {
      moments.push_back({input_.steps[i].end, Moment::kStepEnd, i, input_.steps[i].end});
    }
    std::ranges::sort(moments, {},
                      [](const Moment& moment) { return std::tuple(moment.time, moment.kind, moment.index); });
    return moments;
  }

  void WorkUntil(Nanos time) {
    for (; next_operator_ < operators_.size() && operators_[next_operator_].start < time; ++next_operator_) {
      const Operator& op = operators_[next_operator_];
      draft_.HostWorksUntil(op.start);
      draft_.HostWorksUntil(
          std::min(op.end, time),
          {.kind = OpKind::kCompute, .stream = cluster::kComputeStream, .subject = draft_.SubjectOf(op.name, op.start)},
          trace_.names[op.name]);
      if (op.end > time) return;
    }
    draft_.HostWorksUntil(time);
  }

  OpIndex Issue(uint32_t index) {
    const Communication& one = trace_.communications[index];
    const Exchange* exchange = input_.ExchangeOf(index);
    std::vector<OpIndex> after = {draft_.Host()};
    if (one.on_calling_thread) return draft_.AddCommunication(index, cluster::kNoStream, std::move(after));

    const auto stream =
        static_cast<StreamId>(std::min<size_t>(cluster::kCommStream + lanes_.size(), cluster::kNoStream));
    Lane& lane = lanes_.try_emplace(one.lane, Lane{stream}).first->second;
    after.push_back(lane.last);
    draft_.AddGap({std::max(draft_.host_time(), lane.free_at), one.start}, lane.stream, after);
    lane.last = draft_.AddCommunication(index, lane.stream, std::move(after));
    lane.free_at = one.end;
    if (const Interval tail{exchange != nullptr ? TransferEnd(*exchange) : one.end, one.end}; tail.length() > 0) {
      after = {lane.last};
      draft_.AddGap(tail, lane.stream, after);
      lane.last = after[0];
    }
    return lane.last;
  }

  const RankInput& input_;
  const Trace& trace_;
  Draft draft_;
  std::vector<GradientBucket> buckets_;
  std::vector<Operator> operators_;  // disjoint
  size_t next_operator_ = 0;
  std::vector<const HostSpan*> backward_;
  std::vector<const HostSpan*> tensor_waits_;
  size_t next_tensor_wait_ = 0;
  std::vector<Nanos> deadlines_;  // where results are needed at the latest
  Nanos last_issue_ = INT64_MIN;
  std::map<uint32_t, Lane> lanes_;
};

}  // namespace

RankGraph BuildCpuGraph(const RankInput& input) { return CpuBuilder(input).Build(); }

}  // namespace orrery::trace
