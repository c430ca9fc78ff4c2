// Rebuilds a GPU trace's dependencies by walking through it in the order of the host. docs/traces.md has the rules.
// Every edge leads from something launched earlier, so the graph has no cycle.
#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "engine/core/statistics.h"
#include "engine/trace/draft.h"
#include "engine/trace/gradients.h"
#include "engine/trace/stream_waits.h"

namespace orrery::trace {
namespace {

using cluster::OpKind;

constexpr Nanos kJitter = 5'000;        // an activity that is later than this waited for something
constexpr Nanos kSlowLaunch = 20'000;   // up to here, a late start is still the launch's doing
constexpr Nanos kSlowWakeUp = 200'000;  // a blocked call returns this soon after what it waited for
constexpr size_t kFullQueue = 512;      // launches stall only behind at least this many activities
constexpr Nanos kLongAgo = INT64_MIN / 2;

class GpuBuilder {
 public:
  explicit GpuBuilder(const RankInput& input)
      : input_(input),
        trace_(input.trace),
        draft_(input),
        waits_(trace_),
        buckets_(FindGradientBuckets(trace_, input.steps)),
        streams_(trace_.stream_count),
        launched_(trace_.activities.size()),
        op_of_(trace_.activities.size(), kNone) {
    for (uint32_t i = 0; i < trace_.communications.size(); ++i)
      communications_of_[trace_.communications[i].activity].push_back(i);
    for (const SyncRecord& record : trace_.syncs) sync_of_[record.correlation] = &record;
    for (const Call& call : trace_.calls) {
      if (!trace_.syncs.empty()) time_of_call_[call.correlation] = call.start;
    }
  }

  RankGraph Build() && {
    OrderLaunches();
    MeasureDelays();
    StartSteps();
    for (const Moment& moment : Moments()) {
      switch (moment.kind) {
        case Moment::kStepEnd:
          EndStep(moment.index);
          break;
        case Moment::kWait:
          waits_.Waited(static_cast<StreamWaits::Kind>(moment.index));
          break;
        case Moment::kLaunch:
          Place(moment.index);
          break;
        case Moment::kGradients: {
          const uint32_t kernel = LastWork(moment.time, -kLongAgo);
          draft_.MarkGradients(buckets_[moment.index].bytes, kernel == kNone ? kNone : op_of_[kernel]);
          break;
        }
        case Moment::kReturn:
          Return(moment.index);
          break;
      }
    }
    AddLeftovers();
    return std::move(draft_).Finish();
  }

 private:
  struct Stream {
    std::vector<uint32_t> placed;   // activities
    std::vector<uint32_t> awaited;  // by its next activity, as cuda_sync records say
    Nanos busy_until = kLongAgo;
    StreamId id = 0;  // 0 until it is used
  };
  struct Moment {
    enum Kind : uint8_t { kWait, kLaunch, kReturn, kGradients, kStepEnd };
    Nanos time;
    Kind kind;
    uint32_t index;
  };

  const Activity& At(uint32_t activity) const { return trace_.activities[activity]; }
  bool InSteps(uint32_t activity) const { return StepOf(input_.steps, launched_[activity]).has_value(); }

  // Gives each activity a time of launch that agrees with the order on its stream.
  void OrderLaunches() {
    int64_t first_correlation = trace_.calls.empty() ? INT64_MIN : INT64_MAX;
    for (const Call& call : trace_.calls) first_correlation = std::min(first_correlation, call.correlation);
    std::vector<Nanos> bound(streams_.size(), INT64_MAX);
    for (size_t i = launched_.size(); i-- > 0;) {
      const Activity& activity = At(i);
      launched_[i] = activity.launch != kNone                   ? trace_.calls[activity.launch].start
                     : activity.correlation < first_correlation ? kLongAgo
                                                                : std::min(activity.start, bound[activity.stream]);
      if (launched_[i] != kLongAgo) bound[activity.stream] = launched_[i];
    }
    bound.assign(streams_.size(), kLongAgo);
    for (size_t i = 0; i < launched_.size(); ++i) {
      launched_[i] = bound[At(i).stream] = std::max(launched_[i], bound[At(i).stream]);
    }
  }

  void MeasureDelays() {
    std::vector<double> launch_delays;
    std::vector<double> gaps;
    std::vector<Nanos> free_at(streams_.size(), kLongAgo);
    for (const Activity& activity : trace_.activities) {
      const Nanos free = std::exchange(free_at[activity.stream], activity.end);
      if (activity.launch == kNone) continue;
      const Call& launch = trace_.calls[activity.launch];
      if (free < launch.start) launch_delays.push_back(static_cast<double>(activity.start - launch.start));
      if (free > launch.end + kSlowLaunch) gaps.push_back(static_cast<double>(activity.start - free));
    }
    launch_delay_ = std::clamp<Nanos>(std::llround(Median(launch_delays)), 0, kSlowLaunch);
    gap_ = std::clamp<Nanos>(std::llround(Median(gaps)), 0, launch_delay_);
  }

  // With several steps, the first is not timed, and what is left of the one before would hide how fast the host is.
  void StartSteps() {
    std::vector<Nanos> busy_until(input_.steps.size() == 1 ? streams_.size() : 0, kLongAgo);
    for (uint32_t i = 0; i < launched_.size(); ++i) {
      if (launched_[i] >= input_.steps[0].start) continue;
      streams_[At(i).stream].placed.push_back(i);
      if (!busy_until.empty()) busy_until[At(i).stream] = At(i).end;
    }
    const std::vector<OpIndex> left_over = draft_.StartSteps(busy_until);
    for (size_t i = 0; i < left_over.size(); ++i) {
      if (left_over[i] != kNone) op_of_[streams_[i].placed.back()] = left_over[i];
    }
  }

  StreamId IdOf(const Activity& activity) {
    StreamId& id = streams_[activity.stream].id;
    if (id != 0) return id;
    const StreamId usual =
        activity.kind == ActivityKind::kCommunication ? cluster::kCommStream : cluster::kComputeStream;
    const bool taken = std::ranges::any_of(streams_, [&](const Stream& stream) { return stream.id == usual; });
    return id = !taken ? usual : next_id_ < cluster::kNoStream ? next_id_++ : cluster::kNoStream;
  }

  // Kernels that no step launched run last, by themselves, so that no compute is lost. Left in the queue, they would
  // hide how fast the host is.
  void AddLeftovers() {
    std::vector<OpIndex> last(streams_.size(), draft_.last_mark());
    for (uint32_t i = 0; i < launched_.size(); ++i) {
      const Activity& activity = At(i);
      if (InSteps(i) || activity.kind != ActivityKind::kCompute) continue;
      const Op op{
          .duration = std::max<Nanos>(activity.length(), 1), .kind = OpKind::kCompute, .stream = IdOf(activity)};
      last[activity.stream] = draft_.Add(op, trace_.names[activity.name], {&last[activity.stream], 1});
    }
  }

  std::vector<Moment> Moments() {
    std::vector<Moment> moments;
    std::set<uint32_t> launching_threads;
    own_activity_.assign(trace_.calls.size(), kNone);
    for (uint32_t i = 0; i < launched_.size(); ++i) {
      if (!InSteps(i)) continue;
      moments.push_back({launched_[i], Moment::kLaunch, i});
      if (At(i).launch == kNone) continue;
      own_activity_[At(i).launch] = i;
      launching_threads.insert(trace_.calls[At(i).launch].thread);
    }
    for (uint32_t i = 0; i < trace_.calls.size(); ++i) {
      const Call& call = trace_.calls[i];
      if (!launching_threads.contains(call.thread) || !StepOf(input_.steps, call.start)) continue;
      moments.push_back({std::min(call.end, input_.steps.back().end), Moment::kReturn, i});
    }
    for (const StreamWaits::Wait& wait : StreamWaits::Find(trace_, input_.steps)) {
      moments.push_back({wait.time, Moment::kWait, static_cast<uint32_t>(wait.kind)});
    }
    for (uint32_t i = 0; i < buckets_.size(); ++i) moments.push_back({buckets_[i].ready, Moment::kGradients, i});
    for (uint32_t i = 0; i < input_.steps.size(); ++i) {
      const bool last = i + 1 == input_.steps.size();
      moments.push_back({last ? input_.steps[i].end : input_.steps[i + 1].start - 1, Moment::kStepEnd, i});
    }
    std::ranges::sort(moments, {},
                      [](const Moment& moment) { return std::tuple(moment.time, moment.kind, moment.index); });
    return moments;
  }

  // Of the activities placed on a stream, the last for which `key` is at most `time`.
  template <typename Key>
  uint32_t Last(const Stream& stream, Nanos time, Key key) const {
    const auto after = std::ranges::upper_bound(stream.placed, time, {}, key);
    return after == stream.placed.begin() ? kNone : after[-1];
  }

  uint32_t LastLaunched(const Stream& stream, Nanos time) const {
    return Last(stream, time, [&](uint32_t activity) { return launched_[activity]; });
  }

  // The placed activity that ends last within `window`.
  uint32_t LastToEnd(Interval window) const {
    uint32_t latest = kNone;
    for (const Stream& stream : streams_) {
      const uint32_t found = Last(stream, window.end, [&](uint32_t activity) { return At(activity).end; });
      if (found == kNone || !window.Contains(At(found).end)) continue;
      latest = found;
      window.start = At(found).end;
    }
    return latest;
  }

  // The work other than communication that was launched last before `launch`, among that which was done by `done`.
  uint32_t LastWork(Nanos launch, Nanos done) const {
    uint32_t latest = kNone;
    for (const Stream& stream : streams_) {
      const uint32_t found = LastLaunched(stream, launch);
      if (found == kNone || At(found).kind == ActivityKind::kCommunication || At(found).end > done + kRounding)
        continue;
      if (latest == kNone || launched_[found] > launched_[latest]) latest = found;
    }
    return latest;
  }

  // The activities that one is known to follow, whether or not it had to wait for them.
  std::vector<uint32_t> KnownPredecessors(uint32_t index) {
    const Activity& activity = At(index);
    Stream& stream = streams_[activity.stream];
    std::vector<uint32_t> before = std::exchange(stream.awaited, {});
    if (!stream.placed.empty()) before.push_back(stream.placed.back());
    if (activity.kind == ActivityKind::kCommunication) {
      before.push_back(LastWork(launched_[index], activity.start));
    } else {
      for (const uint32_t kernel : waits_.Before(activity)) before.push_back(kernel);
    }
    std::erase(before, kNone);
    return before;
  }

  void Place(uint32_t index) {
    const Activity& activity = At(index);
    const Call* launch = activity.launch == kNone ? nullptr : &trace_.calls[activity.launch];
    std::vector<OpIndex> after;
    Nanos ready = streams_[activity.stream].busy_until;
    const auto follow = [&](uint32_t before) {
      after.push_back(op_of_[before]);
      ready = std::max(ready, At(before).end);
      // One collective behind another is no wait for its result.
      if (At(before).kind == ActivityKind::kCommunication && activity.kind != At(before).kind) waits_.Settled(before);
    };
    for (const uint32_t before : KnownPredecessors(index)) follow(before);
    const Nanos arrival = launch != nullptr ? launch->start + launch_delay_ - gap_ : kLongAgo;
    if (const Nanos expected = std::max(arrival, ready); activity.start > expected + gap_ + kJitter) {
      const uint32_t felt =
          LastToEnd({std::max(expected + 1, activity.start - Draft::kLongestUsualDelay), activity.start + kRounding});
      if (felt != kNone) follow(felt);
    }
    if (launch != nullptr) {
      // The time that an idle stream waits for a launch is the host's, and shrinks to nothing once there is a queue.
      const bool launch_bound = ready <= arrival && activity.start <= std::max(launch->end, arrival) + kSlowLaunch;
      draft_.HostWorksUntil(launch_bound ? activity.start - gap_ : std::min(arrival, activity.start - gap_));
    }
    after.push_back(draft_.Host());
    const StreamId stream = IdOf(activity);
    draft_.AddGap({std::max(ready, draft_.host_time()), activity.start}, stream, after);
    op_of_[index] = AddActivity(index, stream, std::move(after));
    streams_[activity.stream].placed.push_back(index);
    step_has_work_ = true;
  }

  OpIndex AddActivity(uint32_t index, StreamId stream, std::vector<OpIndex> after) {
    const Activity& activity = At(index);
    // Kernels of one stream overlap in a CUDA graph, and where one is let in early. Each counts for what it adds.
    const Nanos busy_until = streams_[activity.stream].busy_until;
    streams_[activity.stream].busy_until = std::max(busy_until, activity.end);
    if (activity.kind == ActivityKind::kCommunication) {
      const std::vector<uint32_t>& parts = communications_of_.at(index);
      waits_.Issued(parts[0]);
      if (parts.size() == 1) return draft_.AddCommunication(parts[0], stream, std::move(after));
      std::vector<OpIndex> all;
      all.reserve(parts.size());
      for (const uint32_t part : parts) all.push_back(draft_.AddCommunication(part, cluster::kNoStream, after));
      return draft_.Add({}, "end of a batch", all);
    }
    const Nanos length = activity.end - std::max(activity.start, std::min(busy_until, activity.end));
    Op op{.duration = std::max<Nanos>(length, 1), .kind = OpKind::kCompute, .stream = stream};
    if (activity.kind == ActivityKind::kCompute) op.subject = draft_.SubjectOf(activity.name, launched_[index]);
    if (activity.kind == ActivityKind::kMemory) {
      op.kind = OpKind::kDelay;
      op.delay = cluster::DelayKind::kCopy;
    }
    return draft_.Add(op, trace_.names[activity.name], after);
  }

  // A copy to or from pageable memory holds up its caller, as does any that is not asynchronous.
  bool BlocksCaller(const Call& call, const Activity& copy) const {
    const std::string& name = trace_.names[copy.name];
    if (copy.start > call.end || copy.end > call.end + kSlowWakeUp) return false;
    if (absl::StrContains(name, "DtoH") &&
        (absl::StrContains(name, "Pageable") || !absl::StrContains(trace_.names[call.name], "Async"))) {
      return true;
    }
    return call.length() > Draft::kLongestUsualDelay && (absl::StrContains(name, "Pageable") || copy.end <= call.end);
  }

  bool QueueIsFull(const Call& call) const {
    size_t queued = 0;
    for (const Stream& stream : streams_) {
      queued += stream.placed.end() -
                std::ranges::upper_bound(stream.placed, call.start, {}, [&](uint32_t i) { return At(i).end; });
    }
    return queued >= kFullQueue;
  }

  // The activities that a call waited for.
  std::vector<uint32_t> Awaited(uint32_t index) const {
    const Call& call = trace_.calls[index];
    const uint32_t own = own_activity_[index];
    const auto felt = [&] { return LastToEnd({std::max(call.start, call.end - kSlowWakeUp), call.end + kRounding}); };
    switch (call.kind) {
      case CallKind::kDeviceSync: {
        std::vector<uint32_t> all;
        all.reserve(streams_.size());
        for (const Stream& stream : streams_) all.push_back(LastLaunched(stream, call.start));
        return all;
      }
      case CallKind::kStreamSync:
      case CallKind::kEventSync:
        if (const uint32_t recorded = ByRecord(call); recorded != kNone) return {recorded};
        return {felt(), call.kind == CallKind::kStreamSync ? LastWork(call.start, call.end) : kNone};
      case CallKind::kCopy:
        if (own != kNone && op_of_[own] != kNone && BlocksCaller(call, At(own))) return {own};
        [[fallthrough]];
      case CallKind::kLaunch:
        return {call.length() > kSlowLaunch && QueueIsFull(call) ? felt() : kNone};
      case CallKind::kFree:
        return {call.length() > kSlowWakeUp ? felt() : kNone};
      default:
        return {};
    }
  }

  // What a cuda_sync record says that a call waits for.
  uint32_t ByRecord(const Call& call) const {
    const auto found = sync_of_.find(call.correlation);
    if (found == sync_of_.end()) return kNone;
    const SyncRecord& record = *found->second;
    if (call.kind == CallKind::kStreamSync) {
      return record.stream == kNone ? kNone : LastLaunched(streams_[record.stream], call.start);
    }
    const auto recorded_at = time_of_call_.find(record.awaited_record);
    if (record.awaited_stream == kNone || recorded_at == time_of_call_.end()) return kNone;
    return LastLaunched(streams_[record.awaited_stream], recorded_at->second);
  }

  void Return(uint32_t index) {
    const Call& call = trace_.calls[index];
    if (call.kind == CallKind::kStreamWait) {
      const uint32_t awaited = ByRecord(call);
      const uint32_t stream = awaited == kNone ? kNone : sync_of_.at(call.correlation)->stream;
      if (stream != kNone) streams_[stream].awaited.push_back(awaited);
      return;
    }
    for (const uint32_t awaited : Awaited(index)) {
      if (awaited == kNone || At(awaited).end > call.end + kSlowWakeUp) continue;
      draft_.HostWorksUntil(call.start);
      draft_.HostWaitsFor(op_of_[awaited], At(awaited).end);
    }
  }

  void EndStep(uint32_t step) {
    std::vector<OpIndex> after;
    for (const Stream& stream : streams_) {
      if (!stream.placed.empty()) after.push_back(op_of_[stream.placed.back()]);
    }
    if (input_.steps.size() == 1 || !std::exchange(step_has_work_, false)) {
      draft_.HostWorksUntil(input_.steps[step].end);
      after.push_back(draft_.Host());
    }
    draft_.EndStep(std::move(after));
    waits_.Forget(input_.steps[step].start);
  }

  const RankInput& input_;
  const Trace& trace_;
  Draft draft_;
  StreamWaits waits_;
  std::vector<GradientBucket> buckets_;
  std::vector<Stream> streams_;
  StreamId next_id_ = cluster::kCommStream + 1;
  bool step_has_work_ = false;

  std::vector<Nanos> launched_;         // by activity
  std::vector<OpIndex> op_of_;          // by activity; kNone outside the steps
  std::vector<uint32_t> own_activity_;  // by call
  absl::flat_hash_map<uint32_t, std::vector<uint32_t>> communications_of_;
  absl::flat_hash_map<int64_t, const SyncRecord*> sync_of_;
  absl::flat_hash_map<int64_t, Nanos> time_of_call_;

  Nanos launch_delay_ = 0;  // from a launch to its activity, on an idle stream
  Nanos gap_ = 0;           // between the activities of a busy one
};

}  // namespace

RankGraph BuildGpuGraph(const RankInput& input) { return GpuBuilder(input).Build(); }

}  // namespace orrery::trace
