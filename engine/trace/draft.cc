#include "engine/trace/draft.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "base/trace_kinds.h"

namespace orrery::trace {

using cluster::DelayKind;
using cluster::OpKind;
using cluster::StepMark;

Draft::Draft(const RankInput& input)
    : input_(input), graph_{.rank = *input.trace.rank, .file = input.trace.file}, host_time_(input.steps[0].start) {
  std::set<Nanos> backward_ends = {INT64_MIN};
  for (const HostSpan& span : input.trace.spans) {
    if (span.kind == Landmark::kBackward || span.kind == Landmark::kAccumulate) backward_ends.insert(span.end);
  }
  for (const HostSpan& span : input.trace.spans) {
    // With a closure, as in Lightning, Optimizer.step runs both passes first.
    if (span.kind == Landmark::kOptimizer)
      optimizer_.Add({std::max(span.start, *std::prev(backward_ends.upper_bound(span.end))), span.end});
  }
  for (const std::string& name : input.trace.names) names_optimizer_.push_back(IsOptimizerKernel(name));
}

cluster::Subject Draft::SubjectOf(NameId name, Nanos time) const {
  const bool optimizes = names_optimizer_[name] || optimizer_.Within({time, time + 1}) > 0;
  return optimizes ? cluster::Subject::kParameters : cluster::Subject::kUnknown;
}

void Draft::MarkGradients(Bytes bytes, OpIndex after) {
  Add({.bytes = bytes, .subject = cluster::Subject::kParameters}, "gradients are ready", {&after, 1});
}

OpIndex Draft::Add(Op op, std::string_view name, std::span<const OpIndex> after) {
  auto named = name_ids_.find(name);
  if (named == name_ids_.end()) {
    named = name_ids_.emplace(name, graph_.names.size()).first;
    graph_.names.emplace_back(name);
  }
  const auto index = static_cast<OpIndex>(graph_.ops.size());
  op.id = index;
  op.name = named->second;
  op.duration = std::min(op.duration, cluster::kLongestOp);
  graph_.ops.push_back(op);
  for (const OpIndex before : after) {
    if (before != kNone) graph_.dependencies.push_back({before, index});
  }
  return index;
}

void Draft::AddGap(Interval gap, StreamId stream, std::vector<OpIndex>& after) {
  if (gap.length() <= 0) return;
  if (gap.length() > kLongestUsualDelay) unexplained_.push_back(gap);
  after = {Add({.duration = gap.length(), .kind = OpKind::kDelay, .stream = stream}, "gap", after)};
}

OpIndex Draft::AddCommunication(uint32_t communication, StreamId stream, std::vector<OpIndex> after) {
  const Communication& one = input_.trace.communications[communication];
  const Exchange* exchange = input_.ExchangeOf(communication);
  Op wait{.duration = one.length(), .kind = OpKind::kDelay, .stream = stream, .delay = DelayKind::kPeerWait};
  if (exchange == nullptr) {
    if (one.subject == cluster::Subject::kTokens) wait.subject = one.subject;
    return Add(wait, one.KindName(), after);
  }
  wait.duration = exchange->shortest - exchange->transfer;
  if (wait.duration > 0) after = {Add(wait, "wait for other ranks", after)};

  // A group's collectives start in order, even from different streams.
  OpIndex& gate = last_gate_.try_emplace(exchange->group, kNone).first->second;
  after.push_back(gate);
  gate = Add({}, "ready", after);
  const uint32_t role = exchange - input_.matching.exchanges.data();
  return Add({.role = role,
              .kind = OpKind::kCollective,
              .collective = exchange->kind,
              .stream = stream,
              .subject = one.transfer == Transfer::kCollective ? one.subject : cluster::Subject::kMessage},
             one.KindName(), {&gate, 1});
}

std::vector<OpIndex> Draft::StartSteps(std::span<const Nanos> busy_until) {
  if (input_.start_offset > 0) {
    const Op offset{.duration = input_.start_offset, .kind = OpKind::kDelay, .stream = cluster::kHostStream};
    host_after_ = {Add(offset, "late start", host_after_)};
  }
  graph_.start = host_time_;
  std::vector<OpIndex> left_over;
  for (const Nanos end : busy_until) {
    const Op rest{.duration = std::max(end, host_time_) - host_time_, .kind = OpKind::kDelay};
    left_over.push_back(rest.duration > 0 ? Add(rest, "the step before", host_after_) : kNone);
    graph_.start = std::max(graph_.start, end);
  }
  const bool waits = graph_.start > host_time_;
  last_mark_ = Add({.mark = StepMark::kStart}, "start of the steps", waits ? left_over : host_after_);
  host_after_ = {waits ? Add({}, "resume", host_after_) : last_mark_};
  return left_over;
}

void Draft::EndStep(std::vector<OpIndex> after) {
  after.push_back(last_mark_);
  last_mark_ = Add({.mark = StepMark::kEnd}, "end of a step", after);
}

void Draft::HostWorksUntil(Nanos time, Op op, std::string_view name) {
  if (time <= host_time_) return;
  op.duration = time - std::exchange(host_time_, time);
  host_after_ = {Add(op, name, host_after_)};
}

void Draft::HostWaitsFor(OpIndex awaited, Nanos time) {
  if (awaited != kNone) host_after_.push_back(awaited);
  host_time_ = std::max(host_time_, time);
}

OpIndex Draft::Host() {
  if (host_after_.size() > 1) host_after_ = {Add({}, "resume", host_after_)};
  return host_after_[0];
}

RankGraph Draft::Finish() && {
  std::ranges::sort(unexplained_, {}, &Interval::start);
  Coverage coverage;
  for (const Interval& time : unexplained_) coverage.Add(time);
  graph_.unexplained = coverage.Within({INT64_MIN, INT64_MAX});
  return std::move(graph_);
}

}  // namespace orrery::trace
